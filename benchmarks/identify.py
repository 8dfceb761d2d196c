"""Identify stacked probes of 74×90, beside the usual pipeline.

python -m benchmarks.identify FOLDER [--probes N] [--enrolled N] [--method NAME] [--ways call command] [--runs N]

FOLDER keeps the inputs between runs. A million probes take 13 GB.
"""

import argparse
import shutil
from pathlib import Path

import dask.array
import numpy as np
import pandas as pd
import xarray as xr
import zarr
from sklearn.decomposition import PCA

import facescale as fs
from benchmarks import datasets, measuring, peers

SIZE = (74, 90)
PEOPLE, CHUNK = 1000, 4096
SETTINGS = {"bpim": {"method": "bpim", "components": 80, "pixels": 160}, "default": {}}


def people():
    """LFWcrop's faces: one each for the people to enrol, and 1,000 of other people to train on."""
    images, labels = datasets.load("lfwcrop", SIZE)
    names, firsts = np.unique(labels, return_index=True)
    training = np.flatnonzero(np.isin(labels, names[PEOPLE:]))[:1000]
    return images[firsts[:PEOPLE]], names[:PEOPLE], images[training], labels[training]


def make_probes(folder, count):
    faces, names, *_ = people()
    rows = np.random.default_rng(0).integers(0, PEOPLE, count)
    array = zarr.create_array(
        folder / "usual.zarr",
        shape=(count, *faces.shape[1:]),
        chunks=(CHUNK, *faces.shape[1:]),
        dtype="u1",
        overwrite=True,
    )
    for start in range(0, count, CHUNK):
        array[start : start + CHUNK] = datasets.varied(faces, rows[start : start + CHUNK], start)
    table = pd.DataFrame(
        {"id": [f"day-{row % 365:03}/frame-{row:08}.jpg" for row in range(count)], "label": names[rows]}
    )
    table.to_parquet(folder / "usual.names")
    coordinates = {name: ("face", table[name].to_numpy()) for name in table}
    fs.ingest(xr.DataArray(dask.array.from_zarr(array), coordinates, ("face", "y", "x")), folder / "probes.zarr")


def make_galleries(folder, count, settings):
    faces, names, training, training_labels = people()
    rows = np.arange(count) % PEOPLE
    images = np.concatenate([datasets.varied(faces, part, (1, n)) for n, part in enumerate(np.array_split(rows, 50))])
    labels = np.array([name if row < PEOPLE else f"{name}-{row}" for row, name in enumerate(names[rows])])
    ids = np.char.add(labels, "/badge.jpg")
    shutil.rmtree(folder / "gallery.zarr", ignore_errors=True)
    model = fs.train(training, labels=training_labels, quiet=True, **settings)
    named = xr.DataArray(images, {"id": ("face", ids), "label": ("face", labels)}, ("face", "y", "x"))
    fs.enroll(named, folder / "gallery.zarr", model=model, quiet=True)
    pca = PCA(80, svd_solver="full").fit(training.reshape(len(training), -1).astype(np.float32))
    vectors = np.concatenate(
        [pca.transform(part.reshape(len(part), -1).astype(np.float32)) for part in np.array_split(images, 50)]
    )
    np.savez(folder / "usual.npz", mean=pca.mean_, eigenfaces=pca.components_, vectors=vectors, labels=labels, ids=ids)


def checker(folder, count):
    """Compare both sides' last rows with a float64 brute force, and clear the way for the next run."""
    from scipy.spatial.distance import cdist

    images, gallery = zarr.open_array(folder / "usual.zarr")[-500:], fs.load(folder / "gallery.zarr")
    metric = "cosine" if gallery.model.metric == "cosine" else "euclidean"
    ours = gallery.ids[cdist(gallery.model.encode(images), gallery.vectors, metric).argmin(axis=1)]
    peer = np.load(folder / "usual.npz")
    vectors = (images.reshape(len(images), -1) - peer["mean"].astype(float)) @ peer["eigenfaces"].T
    theirs = peer["ids"][cdist(vectors, peer["vectors"]).argmin(axis=1)]

    def check():
        for name, expected, share in (("ours", ours, 1), ("usual", theirs, 0.99)):  # FAISS rounds to float32
            found = pd.read_parquet(folder / f"{name}.parquet", columns=["match"])["match"]
            assert len(found) == count
            assert np.mean(found[-len(expected) :].to_numpy() == expected) >= share
            shutil.rmtree(folder / f"{name}.parquet")

    return check


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--probes", type=int, default=1_000_000)
    parser.add_argument("--enrolled", type=int, default=PEOPLE)
    parser.add_argument("--method", choices=SETTINGS, default="bpim")
    parser.add_argument("--runs", type=int, default=3)
    parser.add_argument("--ways", nargs="+", choices=["call", "command"], default=["call", "command"])
    arguments = parser.parse_args()
    folder = arguments.folder.resolve() / str(arguments.probes)
    measuring.prepare()
    if not (folder / "probes.zarr").exists():
        make_probes(folder, arguments.probes)
    make_galleries(folder, arguments.enrolled, SETTINGS[arguments.method])
    ours = [folder / name for name in ("probes.zarr", "gallery.zarr", "ours.parquet")]
    peer = [folder / name for name in ("usual.zarr", "usual.npz", "usual.parquet")]
    for out in (ours[-1], peer[-1]):
        shutil.rmtree(out, ignore_errors=True)
    check = checker(folder, arguments.probes)
    ways = {
        "call": (measuring.call(lambda: fs.identify(*ours, quiet=True)), measuring.call(lambda: peers.identify(*peer))),
        "command": (
            measuring.command("-m", "facescale", "identify", *ours, "--quiet"),
            measuring.command("-m", "benchmarks.peers", "identify", *peer),
        ),
    }
    for way in arguments.ways:
        jobs = map(measuring.cached, (ours[0], peer[0]), ways[way], strict=True)
        measuring.compare(way, *jobs, check, arguments.runs, warm=way == "call")


if __name__ == "__main__":
    main()
