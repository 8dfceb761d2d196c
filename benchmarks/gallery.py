"""Galleries at scale, on embeddings of 80 dimensions.

python -m benchmarks.gallery FOLDER BENCHMARK

memory       ten million enrolled, searched by two workers of 1 GiB each
calibration  the measured FPIR, with and without people enrolled twice
changes      2,000 enrolments of one face, and the search after them
"""

import functools
import re
import shutil
import sys
import time
from pathlib import Path

import dask.array
import numpy as np
import pandas as pd
from distributed import Client, LocalCluster

import facescale as fs
from benchmarks import datasets

DIMENSIONS = 80


def timed(function, *arguments, **options):
    start = time.perf_counter()
    return function(*arguments, **options), time.perf_counter() - start


def _use(dask_worker):
    # `getrusage` would report the peak of the process that started this one.
    peak = re.search(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[1]
    spilled = sum(value for key, value in dask_worker.data.cumulative_metrics.items() if "disk-write" in key)
    return int(peak) // 1024, spilled


def memory(folder, count=10_000_000):
    vectors = dask.array.random.default_rng(0).standard_normal((count, DIMENSIONS), 100_000, dtype=np.float32)
    rows = np.arange(0, count, count // 10_000)
    np.save(folder / "probes.npy", vectors[rows].compute() + 0.3)
    cluster = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "threads_per_worker": 1, "memory_limit": "1GiB"}
    with LocalCluster(n_workers=2, **cluster) as workers, Client(workers) as client:
        gallery, seconds = timed(fs.enroll, vectors, folder / "gallery", quiet=True)
        print(f"Enrolled {len(gallery):,} in {seconds:.1f} s")
        client.restart()
        _, seconds = timed(fs.identify, folder / "probes.npy", gallery, folder / "matches", top=10, quiet=True)
        print(f"Identified {len(rows):,} in {seconds:.1f} s; peak MiB and spills: {[*client.run(_use).values()]}")
    assert pd.read_parquet(folder / "matches").query("rank == 1")["match"].astype(int).tolist() == rows.tolist()
    print(f"Enrolled one more in {timed(fs.enroll, np.ones((1, DIMENSIONS)), gallery, id_prefix='new')[1]:.2f} s")
    print(f"Removed one in {timed(fs.remove, gallery, '5', quiet=True)[1]:.2f} s")


def _gaussian(count, twice, random):
    people = random.standard_normal((count + 50_000, DIMENSIONS), np.float32)
    people[count - twice : count] = people[:twice]
    return np.split(people + 0.5 * random.standard_normal(people.shape, np.float32), [count])


@functools.cache
def _lfwcrop():
    """Each photo, and a noisy copy, by a model of the people who have over 25 photos. Those are left out."""
    images, labels = datasets.load("lfwcrop")
    people = np.unique(labels, return_inverse=True)[1]
    taught = np.bincount(people)[people] > 25
    model, rows = fs.train(images[taught], labels=labels[taught], quiet=True), np.flatnonzero(~taught)
    again = (images[rows] * 0.9 + np.random.default_rng(0).integers(0, 20, images[rows].shape)).astype(np.uint8)
    return model.encode(images[rows]), model.encode(again), people[rows]


def _faces(count, twice, random):
    vectors, again, people = _lfwcrop()
    order = random.permutation(len(people))
    rows = random.permutation(order[np.unique(people[order], return_index=True)[1]])[: count - twice]
    return np.r_[vectors[rows], again[rows[:twice]]], vectors[~np.isin(people, people[rows])]


def calibration(folder):
    for draw, count, seeds in ((_gaussian, 1000, 20), (_gaussian, 100_000, 3), (_faces, 1000, 20)):
        for twice in (0, count // 20):
            rates, found, seconds = [], [], []
            for seed in range(seeds):
                enrolled, strangers = draw(count, twice, np.random.default_rng(seed))
                gallery, took = timed(fs.enroll, enrolled, folder / "gallery", quiet=True)
                nearest = gallery.search(strangers)[0]
                rates.append([100 * np.mean(nearest <= gallery.threshold(fpir)) for fpir in (0.01, 0.001)])
                pairs = fs.duplicates(gallery, quiet=True)[["label_a", "label_b"]].astype(int) if twice else None
                found.append(0 if pairs is None else (pairs["label_b"] - pairs["label_a"] == count - twice).sum())
                seconds.append(took)
                shutil.rmtree(folder / "gallery")
            cells = [f"{np.median(r):.2f}% ({min(r):.2f} to {max(r):.2f})" for r in zip(*rates, strict=True)]
            cells += [f"{min(found):,}", f"{np.median(seconds):.1f} s"]
            print(f"| {draw.__name__[1:]} | {count:,} | {twice:,} | {' | '.join(cells)} |", flush=True)


def changes(folder):
    enrolled, probes = np.split(np.random.default_rng(0).standard_normal((112_000, DIMENSIONS), np.float32), [102_000])
    whole = fs.enroll(enrolled, folder / "whole", quiet=True)
    fs.enroll(enrolled[:100_000], folder / "grown", quiet=True)
    times = [timed(fs.enroll, enrolled[[n]], folder / "grown", id_prefix=f"{n}/")[1] for n in range(100_000, 102_000)]
    print(f"One enrolment: {np.mean(times[:200]):.3f} s at first, and {np.mean(times[-200:]):.3f} s at last")
    for gallery in (whole, fs.load(folder / "grown")):
        assert np.array_equal(gallery.search(probes)[1], whole.search(probes)[1])
        seconds = np.median([timed(fs.load(gallery).search, probes)[1] for _ in range(5)])
        print(f"Opening and searching {gallery.summary()['segments']} segments: {seconds:.3f} s")


if __name__ == "__main__":
    root = Path(sys.argv[1]) / sys.argv[2]
    root.mkdir(parents=True)
    try:
        {"memory": memory, "calibration": calibration, "changes": changes}[sys.argv[2]](root)
    finally:
        shutil.rmtree(root)
