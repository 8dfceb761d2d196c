"""What this machine can do at best, on all of its cores: read memory, and multiply in each type of number.

python -m benchmarks.limits
"""

import os
import time
from concurrent.futures import ThreadPoolExecutor

import numba
import numpy as np
import threadpoolctl

from benchmarks import measuring
from facescale.kernels.integer.instructions import PANEL, PANELS, PROBES, key_tile
from facescale.kernels.integer.layout import aligned
from facescale.kernels.processor import instruction_set

SIDE, WORDS, TILES = 3072, 96, 1_000_000


def rate(work, make):
    """The best of five runs, in billions a second. Each core runs a job from `make`, which does this much work."""
    jobs, seconds = [make() for _ in range(os.cpu_count())], []
    with threadpoolctl.threadpool_limits(1), ThreadPoolExecutor(len(jobs)) as pool:
        for _ in range(5):
            start = time.perf_counter()
            list(pool.map(lambda job: job(), jobs))
            seconds.append(time.perf_counter() - start)
    return len(jobs) * work / min(seconds) / 1e9


def products(dtype):
    left, right, out = np.ones((3, SIDE, SIDE), dtype)
    return lambda: np.matmul(left, right, out=out)


@numba.njit(nogil=True)
def _tiles(codes, terms, panels, heights, keys):
    for tile in range(TILES):
        key_tile(codes, PROBES * (tile & 1), terms, panels, heights, 0, keys)


def tiles():
    """The search's innermost loop, on operands that stay in the first-level cache."""
    words = [aligned(shape, np.int32) for shape in ((2 * PROBES, WORDS), (2, PROBES), (1, WORDS, PANEL))]
    floats = [aligned(shape, np.float32) for shape in ((1, PANEL), (PROBES, PANELS + 1, PANEL))]
    for array in (*words, *floats):
        array[:] = 0
    return lambda: _tiles(*words, *floats)


if __name__ == "__main__":
    measuring.prepare()
    print(f"Reading memory: {rate(1 << 30, lambda: np.ones(1 << 30, np.uint8).max):.0f} GB/s")
    for dtype in ("float64", "float32"):
        print(f"{dtype}: {rate(SIDE**3, lambda dtype=dtype: products(dtype)):.0f} billion multiply-adds a second")
    if instruction_set():
        print(f"int8: {rate(TILES * PROBES * PANEL * WORDS * 4, tiles):.0f} billion multiply-adds a second")
