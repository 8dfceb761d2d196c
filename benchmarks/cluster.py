"""Identify on a real scheduler and workers, each a process of its own.

python -m benchmarks.cluster FOLDER BENCHMARK [--blocks N] [--enrolled N]

scaling     two one-thread workers beside one; it also takes --runs N
scheduler   the processor time that each task costs
billion     the start of a job of a billion probes

A stack here is one block of drawn faces under many names, so that any number of probes fits on a disk.
"""

import argparse
import dataclasses
import os
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import psutil
import pyarrow.dataset

import facescale as fs
from benchmarks import measuring
from facescale.sources.synthetic import synthetic_faces
from facescale.store.location import Location
from facescale.store.names import names_table, to_text
from facescale.store.output import Output
from facescale.store.stack import BlockFiles, StoredBlock, publish_stack
from tests.cluster import Cluster, until

SIZE, BLOCK = (48, 56), 16384
BILLION = -(-(10**9) // BLOCK)  # blocks


def make_inputs(folder, blocks, length, enrolled):
    """Probe n of each block is a copy of enrolled face n, modulo the gallery, which is the answer."""
    faces, labels = synthetic_faces(range(100), 3, SIZE)
    model = fs.train(faces, labels=labels, method="bpim", components=80, pixels=160, restarts=1, quiet=True)
    images = np.resize(faces, (enrolled, *faces.shape[1:]))
    images ^= np.random.default_rng(0).integers(0, 64, images.shape, np.uint8)
    fs.enroll(images, folder / "gallery.zarr", model=model, quiet=True)
    rows = np.arange(length) % enrolled
    names, first = names_table(to_text(list(map(str, rows)))), BlockFiles.staged("block")
    StoredBlock.write(Location.of(folder), first, length, images[rows].reshape(length, -1).T, names)
    block, copies = StoredBlock.written(Location.of(folder), first, length), []
    output = Output(Location.of(folder / "probes.zarr"), "stack", False)
    with output.staging():
        for number in range(blocks):
            copies.append(dataclasses.replace(block, files=BlockFiles.staged(f"{number:032x}")))
            for name, link in zip(first, copies[-1].files, strict=True):
                Path(output.stage.path, link).symlink_to(folder / name)
        publish_stack(output, "repeated", SIZE, copies)
    return [folder / name for name in ("probes.zarr", "gallery.zarr", "matches")]


def check(matches, count):
    table = pyarrow.dataset.dataset(matches).to_table(["probe", "match"])
    assert len(table) == count
    assert table["probe"].equals(table["match"])
    shutil.rmtree(matches)


def started(folder, workers):
    cluster = Cluster(Path(tempfile.mkdtemp(dir=folder)))
    for _ in range(workers):
        cluster.worker()
    cluster.wait_for(workers)
    return cluster


def identifying(cluster, paths):
    line = [sys.executable, "-m", "facescale", "identify", *paths, "--scheduler", cluster.file, "--quiet"]
    return cluster.start(*line, cwd=measuring.ROOT, stderr=subprocess.DEVNULL)


def usage(client):
    """Wait for a process, and give its processor seconds and its peak memory in MiB."""
    peak = 0
    while not (ended := os.wait4(client.pid, os.WNOHANG))[0]:
        # Not `ru_maxrss`, which begins at the parent's.
        status = Path(f"/proc/{client.pid}/status").read_text().partition("VmHWM:")[2]
        peak = max(peak, int(status.split()[0]) if status else 0)
        time.sleep(0.02)
    return ended[2].ru_utime + ended[2].ru_stime, peak / 1024


def busy(process):
    return sum(psutil.Process(process.pid).cpu_times()[:2])


def scaling(folder, blocks=64, enrolled=100_000, runs=3):
    paths = make_inputs(folder, blocks, BLOCK, enrolled)
    outs, used = {2: folder / "two", 1: folder / "one"}, {}

    def job(workers):
        with started(folder, workers) as cluster:  # a cluster for each run, since an idle one uses the cores too
            family = [psutil.Process(), *psutil.Process().children()]
            start, before = time.perf_counter(), sum(map(busy, family))
            fs.identify(*paths[:2], outs[workers], scheduler=cluster.file, quiet=True)
            used[workers] = sum(map(busy, family)) - before
            return time.perf_counter() - start, None

    def check_both():
        for out in outs.values():
            check(out, blocks * BLOCK)

    print("| Job | Two workers | One worker | Ratio |")
    title = f"{blocks * BLOCK:,} probes, {enrolled:,} enrolled"
    measuring.compare(title, lambda: job(2), lambda: job(1), check_both, runs, warm=False)
    print(f"Processor time of all processes: {used[2]:.1f} s with two workers, and {used[1]:.1f} s with one.")


def scheduler(folder, blocks=10_000, enrolled=100):
    """A task costs the scheduler and the client the same whatever its size, so these have 32 probes each."""
    paths = make_inputs(folder, blocks, 32, enrolled)
    with started(folder, 2) as cluster:
        start, before = time.perf_counter(), busy(cluster.scheduler)
        client, peak = usage(identifying(cluster, paths))
        cost, seconds = (busy(cluster.scheduler) - before) / blocks, time.perf_counter() - start
    check(paths[2], blocks * 32)
    print(f"{blocks:,} tasks in {seconds:.1f} s. The client peaked at {peak:,.0f} MiB.")
    print(f"Processor time for each task: scheduler {cost * 1000:.2f} ms, client {client / blocks * 1000:.2f} ms.")
    print(f"One scheduler keeps {1 / cost:,.0f} threads busy for each second that a task takes.")


def billion(folder, blocks=BILLION, enrolled=1000):
    """Stopped once parts are being written. `scheduler --blocks 61036` runs as many tasks to the end."""
    paths = make_inputs(folder, blocks, BLOCK, enrolled)
    stage = folder / "matches.unfinished"
    with started(folder, 1) as cluster:
        start, client = time.perf_counter(), identifying(cluster, paths)
        until(lambda: len(list(stage.glob("[!.]*"))) > 1, 600)
        seconds, own = time.perf_counter() - start, busy(client)
        tasks = cluster.client.run_on_scheduler(lambda dask_scheduler: len(dask_scheduler.tasks))
        memory = psutil.Process(cluster.scheduler.pid).memory_info().rss / 2**20
        client.send_signal(signal.SIGINT)
        peak = usage(client)[1]
    assert tasks >= blocks // 64
    print(f"{blocks * BLOCK:,} probes in {tasks:,} tasks: the first part was written after {seconds:.1f} s.")
    print(f"The client had used {own:.1f} s of processor time, and peaked at {peak:,.0f} MiB.")
    print(f"The scheduler held {memory:,.0f} MiB.")


def main():
    benchmarks = {function.__name__: function for function in (scaling, scheduler, billion)}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("benchmark", choices=benchmarks)
    for size in ("--blocks", "--enrolled", "--runs"):
        parser.add_argument(size, type=int, default=argparse.SUPPRESS)
    sizes = vars(parser.parse_args())
    name = sizes.pop("benchmark")
    folder = sizes.pop("folder").resolve() / f"cluster-{name}"
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir(parents=True)
    os.environ["DASK_DISTRIBUTED__WORKER__PROFILE__ENABLED"] = "False"  # as in cluster/dask.yaml
    measuring.prepare()
    benchmarks[name](folder, **sizes)
    shutil.rmtree(folder)


if __name__ == "__main__":
    main()
