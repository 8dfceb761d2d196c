"""Each verb as it is usually done without facescale. Like a user's script, each imports only what it needs.

python -m benchmarks.peers VERB INPUT ... OUT [NAME=VALUE ...]

Faces are a face-major Zarr array with a Parquet table of names, or a folder. A gallery is an `.npz` file.
`workers=N` runs the Dask graphs on N local processes.
"""

import contextlib
import sys
from pathlib import Path

import numpy as np


def _images(faces):
    """The faces as a Dask array."""
    import dask.array

    if Path(faces).suffix == ".zarr":
        import zarr

        return dask.array.from_zarr(zarr.open_array(faces, mode="r"))
    from PIL import Image

    def read(paths):
        return np.stack([np.asarray(Image.open(path).convert("L")) for path in paths])

    paths = sorted(Path(faces).glob("*/*"))
    shape, runs = read(paths[:1]).shape[1:], [paths[start : start + 512] for start in range(0, len(paths), 512)]
    return dask.array.concatenate(
        [dask.array.from_delayed(dask.delayed(read)(tuple(map(str, run))), (len(run), *shape), "u1") for run in runs]
    )


def _names(faces):
    import pyarrow as pa
    from pyarrow import parquet

    if Path(faces).suffix == ".zarr":
        return parquet.read_table(Path(faces).with_suffix(".names"))
    paths = sorted(Path(faces).glob("*/*"))
    return pa.table({"id": [f"{p.parent.name}/{p.name}" for p in paths], "label": [p.parent.name for p in paths]})


def _each(images, function, names=None):
    """Call `function(block, start)` for each block, with its own names if there are any."""
    import dask
    import threadpoolctl

    function, tasks, start = dask.delayed(function), [], 0
    for block, length in zip(images.to_delayed().ravel(), images.chunks[0], strict=True):
        # A slice would take the whole table to a worker.
        own = [] if names is None else [names.take(np.arange(start, start + length))]
        tasks.append(function(block, start, *own))
        start += length
    with threadpoolctl.threadpool_limits(1):  # the blocks run side by side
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
    offset = mean @ basis.T
    return lambda block: block.reshape(len(block), -1).astype(np.float32) @ basis.T - offset


def _index(vectors):
    import faiss

    index = faiss.IndexFlatL2(vectors.shape[1])
    index.add(vectors)
    return index


def ingest(faces, out):
    if Path(faces).suffix == ".zarr":
        images = _images(faces)
        _stored(images, np.asarray, out, images.shape[1:])
        return
    from PIL import Image

    from benchmarks import pillow_pool

    pillow_pool.ingest(faces, out, size=Image.open(next(Path(faces).glob("*/*"))).size)


def train(faces, out, method="tuned"):
    images = _images(faces).compute()
    if method == "pca":
        from sklearn.decomposition import PCA

        np.save(out, PCA(80).fit(images.reshape(len(images), -1).astype(np.float32)).components_)
        return
    import cv2

    model = cv2.face.EigenFaceRecognizer_create(80)
    model.train(list(images), _names(faces)["label"].combine_chunks().dictionary_encode().indices.to_numpy())
    np.save(out, model.getEigenVectors())


def enroll(faces, model, out):
    from pyarrow import parquet

    project = _projector(model)
    Path(out).mkdir()
    np.save(Path(out, "vectors"), np.concatenate(_each(_images(faces), lambda block, _: project(block))))
    parquet.write_table(_names(faces), Path(out, "names.parquet"))


def identify(faces, gallery, out, top=1, mask=None):
    """The usual pipeline: projection on 80 eigenfaces, block by block, then FAISS flat and Parquet."""
    import faiss
    import pyarrow as pa
    from pyarrow import csv, parquet

    project, top = _projector(gallery, mask), int(top)
    with np.load(gallery) as stored:
        index, labels, ids = _index(stored["vectors"]), pa.array(stored["labels"]), pa.array(stored["ids"])
    Path(out).mkdir()

    def match(block, start, names):
        faiss.omp_set_num_threads(1)
        squares, rows = (result.ravel() for result in index.search(project(block), top))
        own = names.take(np.arange(len(block)).repeat(top)) if top > 1 else names
        columns = {"label": labels.take(rows), "match": ids.take(rows), "distance": np.sqrt(squares)}
        write = csv.write_csv if str(out).endswith(".csv") else parquet.write_table
        write(pa.table({"probe": own["id"], "probe_label": own["label"], **columns}), Path(out, f"{start:09}"))

    _each(_images(faces), match, _names(faces))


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
    images, project, stored = _images(faces), _projector(model), dict(np.load(model))

    def estimate(block):
        return np.rint(project(block) @ stored["eigenfaces"] + stored["mean"]).clip(0, 255).reshape(block.shape)

    _stored(images, estimate, out, images.shape[1:])


def train_prior(faces, out, method="paper"):
    from benchmarks import patch_loop

    np.save(out, sum(_each(_images(faces), lambda block, _: patch_loop.moments(block))))


def upscale(faces, moments, out):
    from benchmarks import patch_loop

    images = _images(faces)
    shape = tuple(patch_loop.FACTOR * side for side in images.shape[1:])
    _stored(images, patch_loop.upscaler(np.load(moments), shape), out, shape)


def bicubic(faces, out):
    from benchmarks import patch_loop

    images = _images(faces)
    _stored(images, patch_loop.bicubic, out, tuple(patch_loop.FACTOR * side for side in images.shape[1:]))


def fill(faces, mask, out):
    import cv2

    hole = np.uint8(cv2.imread(str(mask), cv2.IMREAD_GRAYSCALE) == 0)
    _stored(
        _images(faces), lambda b: np.stack([cv2.inpaint(f, hole, 3, cv2.INPAINT_TELEA) for f in b]), out, hole.shape
    )


def export(faces, out):
    from PIL import Image

    Path(out).mkdir()
    _each(_images(faces), lambda b, n: [Image.fromarray(face).save(f"{out}/{n + i}.png") for i, face in enumerate(b)])


def inspect(faces, out):
    """Read all of it, as `--verify` does."""
    Path(out).write_text(str(sum(_each(_images(faces), lambda block, _: len(block)))))


def _main(verb, *arguments):
    named = dict(argument.split("=", 1) for argument in arguments if "=" in argument)
    with contextlib.ExitStack() as exits:
        if workers := named.pop("workers", None):
            from distributed import Client

            local = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "silence_logs": 50}
            exits.enter_context(Client(n_workers=int(workers), threads_per_worker=1, **local))
        globals()[verb](*(argument for argument in arguments if "=" not in argument), **named)


if __name__ == "__main__":
    _main(*sys.argv[1:])
