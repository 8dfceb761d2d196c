"""`gallery.search` beside FAISS's flat index, for 10,000 probes.

python -m benchmarks.search FOLDER [--kinds K ...] [--dimensions D ...] [--enrolled N ...] [--tops T ...]

Set FACESCALE_KERNEL=blas to switch the vector kernel off.
"""

import argparse
import itertools
import shutil
from pathlib import Path

import faiss
import numpy as np
from scipy.spatial.distance import cdist

import facescale as fs
from benchmarks import datasets, measuring

PROBES = 10_000
METRICS = {"random": "cosine", "clustered": "cosine", "faces": "l2", "near-duplicates": "l2"}


def vectors(kind, count, dimensions):
    random = np.random.default_rng(0)
    if kind == "faces":  # eigenface coefficients of LFWcrop's faces, each with its own shift, gain and noise
        images = datasets.load("lfwcrop", (32, 32))[0]
        model = fs.train(images[:2000], method="pca", components=dimensions, quiet=True)
        rows = np.array_split(random.integers(0, len(images), count), 40)
        return np.concatenate([model.encode(datasets.varied(images, part, n)) for n, part in enumerate(rows)])
    result = random.standard_normal((count, dimensions), np.float32)
    if kind != "random":
        result *= {"clustered": 0.5, "near-duplicates": 0.01}[kind]
        result += random.standard_normal((100, dimensions), np.float32)[random.integers(0, 100, count)]
    if METRICS[kind] == "cosine":
        faiss.normalize_L2(result)
    return result


def compare(folder, kind, dimensions, count, tops):
    enrolled, probes = np.split(vectors(kind, count + PROBES, dimensions), [count])
    shutil.rmtree(folder / "gallery", ignore_errors=True)
    gallery = fs.enroll(enrolled, folder / "gallery", metric=METRICS[kind], quiet=True)
    index = (faiss.IndexFlatIP if METRICS[kind] == "cosine" else faiss.IndexFlatL2)(dimensions)
    index.add(enrolled)
    exact = [cdist(probes[:8], part, METRICS[kind].replace("l2", "euclidean")) for part in np.array_split(enrolled, 20)]
    expected, found = np.hstack(exact).argsort(axis=1), {}
    gallery.search(probes[:500])
    for top in tops:

        def check(top=top):
            assert np.array_equal(found["ours"][:8], expected[:, :top])
            # FAISS rounds to float32, which near-duplicates are beyond.
            assert kind == "near-duplicates" or np.mean(found["ours"] == found["peer"]) > 0.98

        ours = measuring.call(lambda top=top: found.update(ours=gallery.search(probes, top)[1]))
        peer = measuring.call(lambda top=top: found.update(peer=index.search(probes, top)[1]))
        measuring.compare(f"{kind} | {dimensions} | {count:,} | {top}", ours, peer, check, runs=3, warm=False)
    shutil.rmtree(folder / "gallery")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--kinds", nargs="+", choices=METRICS, default=["random", "clustered", "faces"])
    parser.add_argument("--dimensions", nargs="+", type=int, default=[80, 128, 512])
    parser.add_argument("--enrolled", nargs="+", type=int, default=[100_000])
    parser.add_argument("--tops", nargs="+", type=int, default=[1, 10])
    arguments = parser.parse_args()
    measuring.prepare()
    for case in itertools.product(arguments.kinds, arguments.dimensions, arguments.enrolled):
        compare(arguments.folder, *case, arguments.tops)


if __name__ == "__main__":
    main()
