"""Training at scale, on LFWcrop's faces with random shifts, gain and noise.

python -m benchmarks.train FOLDER BENCHMARK

eigenfaces  160 of them from 50,000 faces of 74×90, beside scikit-learn and dask-ml
memory      the default command on 50,000 and 500,000 faces of 74×90, and on 50,000 of 160×200
"""

import shutil
import sys
import time
from pathlib import Path

import dask.array
import numpy as np
import scipy.linalg

import facescale as fs
from benchmarks import datasets, measuring

COMPONENTS = 160


def faces(count, size):
    images, labels = datasets.load("lfwcrop", size)
    rows = np.arange(count) % len(images)
    varied = dask.array.from_array(rows, 1000).map_blocks(
        lambda rows, block_id=None: datasets.varied(images, rows, block_id[0]),
        new_axis=[1, 2],
        chunks=(1000, *size[::-1]),
        meta=images[:0],
    )
    return varied, labels[rows]


def eigenfaces(folder):
    import dask_ml.decomposition
    from sklearn.decomposition import PCA

    images, labels = faces(50_000, (74, 90))
    images = images.compute()
    fs.ingest(images, folder / "faces.zarr", labels=labels, quiet=True)
    flat = images.reshape(len(images), -1).astype(np.float32)
    exact = scipy.linalg.eigvalsh(np.cov(flat.T))[::-1][:COMPONENTS]
    options = {"method": "pca", "components": COMPONENTS, "mirror": False, "quiet": True}
    lazy = dask.array.from_array(flat, (5000, -1))
    solvers = {
        "`fs.train`": lambda: fs.train(folder / "faces.zarr", **options).eigenvalues,
        "scikit-learn, `randomized`": lambda: PCA(COMPONENTS, svd_solver="randomized", random_state=0).fit(flat),
        "scikit-learn, `covariance_eigh`": lambda: PCA(COMPONENTS, svd_solver="covariance_eigh").fit(flat),
        "scikit-learn, `arpack`": lambda: PCA(COMPONENTS, svd_solver="arpack").fit(flat),
        "dask-ml, `randomized`": lambda: dask_ml.decomposition.PCA(COMPONENTS, svd_solver="randomized").fit(lazy),
    }
    results = {name: [] for name in solvers}
    for _ in range(3):
        for name, solve in solvers.items():
            start, found = time.perf_counter(), solve()
            error = np.abs(getattr(found, "explained_variance_", found) / exact - 1).max()
            results[name].append((time.perf_counter() - start, error))
    for name, runs in results.items():
        print("| {} | {:.1f} s | {:.0e} |".format(name, *np.median(runs, axis=0)))


def memory(folder):
    for count, size in ((50_000, (74, 90)), (500_000, (74, 90)), (50_000, (160, 200))):
        images, labels = faces(count, size)
        fs.ingest(images, folder / "faces.zarr", labels=labels, overwrite=True, quiet=True)
        line = "-m", "facescale", "train", folder / "faces.zarr", folder / "model.zarr", "--overwrite", "--quiet"
        seconds, peak = measuring.command(*line)()
        assert fs.error_ratio(images[:100], folder / "model.zarr", quiet=True).mean() < 1.3
        print(f"| {count:,} | {size[0]}×{size[1]} | {seconds:.0f} s | {peak / 2**30:.1f} GiB |", flush=True)


if __name__ == "__main__":
    root = Path(sys.argv[1]).resolve() / sys.argv[2]
    root.mkdir(parents=True)
    measuring.prepare()
    try:
        {"eigenfaces": eigenfaces, "memory": memory}[sys.argv[2]](root)
    finally:
        shutil.rmtree(root)
