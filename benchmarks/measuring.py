"""Time jobs side by side."""

import compileall
import os
import statistics
import subprocess
import sys
import sysconfig
import time
from pathlib import Path

import threadpoolctl

ROOT = Path(__file__).parent.parent

# The child of a large process starts with that process's peak memory, so a small one stands between.
_PEAK = """
import resource, subprocess, sys, time
start = time.perf_counter()
subprocess.run(sys.argv[1:], check=True)
print(time.perf_counter() - start, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)
"""


def prepare():
    """Compile both sides' bytecode, and say what they run on."""
    import facescale
    from facescale.kernels.processor import instruction_set

    for folder in (ROOT / "benchmarks", Path(facescale.__file__).parent, sysconfig.get_path("purelib")):
        compileall.compile_dir(folder, quiet=2, workers=0)
    kernels = sorted({pool.get("architecture") or "" for pool in threadpoolctl.threadpool_info()} - {""})
    print(f"{os.cpu_count()} cores; BLAS kernels: {', '.join(kernels)}; integer kernels: {instruction_set()}")


def call(function):
    """A job that times a call in this process."""

    def job():
        start = time.perf_counter()
        function()
        return time.perf_counter() - start, None

    return job


def command(*arguments, prefix=(), cwd=ROOT, printed=lambda text: None):
    """A job that times a whole Python command, and finds its peak memory in bytes."""

    def job():
        line = [sys.executable, "-c", _PEAK, *prefix, sys.executable, *map(str, arguments)]
        *lines, last = subprocess.run(line, check=True, stdout=subprocess.PIPE, cwd=cwd, text=True).stdout.splitlines()
        printed("\n".join(lines))
        seconds, peak = last.split()
        return float(seconds), int(peak) * (1 if sys.platform == "darwin" else 1024)

    return job


def cached(folder, job):
    """A job that first reads all of its input, since a virtual machine may drop idle pages from its cache."""

    def warm():
        buffer = bytearray(1 << 24)
        for path in filter(Path.is_file, folder.rglob("*")):
            with path.open("rb", buffering=0) as file:
                while file.readinto(buffer):
                    pass
        return job()

    return warm


def compare(title, ours, peer, check=lambda: None, runs=5, warm=True):
    """Print the medians of alternating runs, after one of each if `warm`. `check` follows every pair."""
    timings = []
    for _ in range(warm + runs):
        timings.append((ours(), peer()))
        check()
    seconds = [statistics.median(pair[side][0] for pair in timings[warm:]) for side in (0, 1)]
    peaks = [max(pair[side][1] or 0 for pair in timings[warm:]) for side in (0, 1)]
    shown = [f"{s:.3f} s" + (f", {p / 2**20:,.0f} MiB" if p else "") for s, p in zip(seconds, peaks, strict=True)]
    print(f"| {title} | {shown[0]} | {shown[1]} | {seconds[1] / seconds[0]:.1f}× |", flush=True)
