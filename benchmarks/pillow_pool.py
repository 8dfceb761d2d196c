"""The peer for ingest: Pillow in a process pool, each process writing whole chunks of a default Zarr array.

python -m benchmarks.pillow_pool FOLDER ARRAY [draft]
"""

import multiprocessing
import os
import sys

import numpy as np
import zarr
from PIL import Image

SIZE = (74, 90)


def face(path, draft, size):
    with Image.open(path) as image:
        if draft:
            image.draft("L", size)
        grey = image.convert("L")
    if grey.size != size:
        scale = min(grey.width / size[0], grey.height / size[1])
        width, height = round(size[0] * scale), round(size[1] * scale)
        left, top = (grey.width - width) // 2, (grey.height - height) // 2
        grey = grey.resize(size, Image.LANCZOS, (left, top, left + width, top + height))
    return np.asarray(grey)


def write(array, start, paths, draft, size):
    array[start : start + len(paths)] = np.stack([face(path, draft, size) for path in paths])


def ingest(folder, out, draft=False, size=SIZE):
    paths = sorted(f"{parent}/{name}" for parent, _, names in os.walk(folder) for name in names)
    chunk = max(1, min(1024, len(paths) // (8 * os.cpu_count())))
    array = zarr.create_array(out, shape=(len(paths), *size[::-1]), chunks=(chunk, *size[::-1]), dtype="u1")
    starts = range(0, len(paths), chunk)
    with multiprocessing.get_context("fork").Pool() as pool:
        pool.starmap(write, [(array, at, paths[at : at + chunk], draft, size) for at in starts], 1)


if __name__ == "__main__":
    ingest(*sys.argv[1:])
