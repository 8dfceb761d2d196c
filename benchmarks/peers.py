"""Each verb as it is usually done without facescale. Like a user's script, each imports only what it needs.

python -m benchmarks.peers VERB INPUT ... OUT [NAME=VALUE ...]

Faces are a face-major Zarr array with a Parquet table of names, or a folder. A gallery is an `.npz` file.
"""

import sys
from pathlib import Path

import numpy as np


def _blocks(faces):
    """The faces as a Dask array, and their names."""
    import dask.array
    import pyarrow as pa
    import zarr
    from pyarrow import parquet

    if Path(faces).suffix == ".zarr":
        return dask.array.from_zarr(zarr.open_array(faces, mode="r")), parquet.read_table(
            Path(faces).with_suffix(".names")
        )
    from PIL import Image

    def read(paths):
        return np.stack([np.asarray(Image.open(path).convert("L")) for path in paths])

    paths = sorted(Path(faces).glob("*/*"))
    shape, runs = read(paths[:1]).shape[1:], [paths[start : start + 512] for start in range(0, len(paths), 512)]
    images = [
        dask.array.from_delayed(dask.delayed(read, traverse=False)(run), (len(run), *shape), "u1") for run in runs
    ]
    names = {"id": [str(path.relative_to(faces)) for path in paths], "label": [path.parent.name for path in paths]}
    return dask.array.concatenate(images), pa.table(names)


def _each(images, function):
    import dask
    import threadpoolctl

    starts = np.cumsum([0, *images.chunks[0]]).tolist()
    tasks = [
        dask.delayed(function)(block, start) for block, start in zip(images.to_delayed().ravel(), starts, strict=False)
    ]
    with threadpoolctl.threadpool_limits(1):
        return dask.compute(*tasks)


def _stored(images, function, out, shape):
    import zarr

    array = zarr.create_array(out, shape=(len(images), *shape), chunks=(images.chunksize[0], *shape), dtype="u1")
    _each(images, lambda block, start: array.__setitem__(slice(start, start + len(block)), function(block)))


def _projector(gallery, mask=None):
    with np.load(gallery) as stored:
        mean, basis = stored["mean"], stored["eigenfaces"]
    if mask:
        from PIL import Image

        basis = np.linalg.pinv((basis * (np.asarray(Image.open(mask)).ravel() > 0)).T).astype(np.float32)
    return lambda block: block.reshape(len(block), -1).astype(np.float32) @ basis.T - mean @ basis.T


def _index(vectors):
    import faiss

    index = faiss.IndexFlatL2(vectors.shape[1])
    index.add(vectors)
    return index


def ingest(faces, out):
    from benchmarks import pillow_pool

    pillow_pool.ingest(faces, out)


def train(faces, out):
    import cv2

    images, names = _blocks(faces)
    model = cv2.face.EigenFaceRecognizer_create(80)
    model.train(list(images.compute()), names["label"].combine_chunks().dictionary_encode().indices.to_numpy())
    np.save(out, model.getEigenVectors())


def enroll(faces, model, out):
    from pyarrow import parquet

    (images, names), project = _blocks(faces), _projector(model)
    Path(out).mkdir()
    np.save(Path(out, "vectors"), np.concatenate(_each(images, lambda block, _: project(block))))
    parquet.write_table(names, Path(out, "names.parquet"))


def identify(faces, gallery, out, top=1, mask=None):
    """The usual pipeline, with options."""
    import faiss
    import pyarrow as pa
    from pyarrow import csv, parquet

    (images, names), project, top = _blocks(faces), _projector(gallery, mask), int(top)
    with np.load(gallery) as stored:
        index, labels, ids = _index(stored["vectors"]), pa.array(stored["labels"]), pa.array(stored["ids"])
    Path(out).mkdir()

    def match(block, start):
        faiss.omp_set_num_threads(1)
        squares, rows = (result.ravel() for result in index.search(project(block), top))
        own = names.take(np.arange(start, start + len(block)).repeat(top))
        columns = {"label": labels.take(rows), "match": ids.take(rows), "distance": np.sqrt(squares)}
        write = csv.write_csv if str(out).endswith(".csv") else parquet.write_table
        write(pa.table({"probe": own["id"], "probe_label": own["label"], **columns}), Path(out, f"{start:09}"))

    _each(images, match)


def evaluate(matches, out):
    import pandas as pd

    table = pd.read_parquet(matches)
    first, right = table["rank"] == 1, table["label"] == table["probe_label"]
    known = first & table["probe_enrolled"]
    scores = {"cmc": (table["rank"][right].value_counts().sort_index().cumsum() / known.sum()).tolist()}
    limits = table["distance"][first & ~known].quantile(np.geomspace(1e-4, 1, 96))
    scores["dir"] = np.sort(table["distance"][known & right]).searchsorted(limits).tolist()
    Path(out).write_text(str(scores))


def duplicates(gallery, out):
    with np.load(gallery) as stored:
        squares, rows = _index(vectors := stored["vectors"]).search(vectors, 2)
        close = np.flatnonzero(squares[:, 1] <= np.quantile(squares[:, 1], 0.01))
        np.savetxt(out, stored["labels"][np.c_[close, rows[close, 1]]], "%s")


def remove(gallery, out):
    with np.load(gallery) as stored:
        kept = stored["labels"] != stored["labels"][0]
        np.savez(out, **{name: array[kept] if len(array) == len(kept) else array for name, array in stored.items()})


def reconstruct(faces, model, out):
    images, project, stored = _blocks(faces)[0], _projector(model), dict(np.load(model))

    def estimate(block):
        return np.rint(project(block) @ stored["eigenfaces"] + stored["mean"]).clip(0, 255).reshape(block.shape)

    _stored(images, estimate, out, images.shape[1:])


def fill(faces, mask, out):
    import cv2

    images, hole = _blocks(faces)[0], np.uint8(cv2.imread(str(mask), cv2.IMREAD_GRAYSCALE) == 0)
    _stored(
        images,
        lambda block: np.stack([cv2.inpaint(face, hole, 3, cv2.INPAINT_TELEA) for face in block]),
        out,
        hole.shape,
    )


def export(faces, out):
    from PIL import Image

    Path(out).mkdir()
    _each(
        _blocks(faces)[0], lambda block, n: [Image.fromarray(f).save(f"{out}/{n + i}.png") for i, f in enumerate(block)]
    )


def inspect(faces, out):
    """Read all of it, as `--verify` does."""
    Path(out).write_text(str(sum(_each(_blocks(faces)[0], lambda block, _: len(block)))))


if __name__ == "__main__":
    named = dict(argument.split("=", 1) for argument in sys.argv if "=" in argument)
    globals()[sys.argv[1]](*(argument for argument in sys.argv[2:] if "=" not in argument), **named)
