"""Real processes are killed, and the matches must be those of an undisturbed run."""

import contextlib
import errno
import os
import random
import shutil
import signal
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from types import SimpleNamespace
from unittest import mock

import dask
import numpy as np
import pandas as pd
import pytest

import facescale as fs
from facescale.kernels.encoding import Encoder
from facescale.runtime.graph import Graph
from facescale.runtime.runner import Runner
from facescale.store.location import Location
from facescale.store.model import ModelData
from tests.cluster import Cluster, Processes, until
from tests.support import stack_images

SLOW = Path(__file__).parents[1] / "slow.py"


@pytest.fixture(scope="module")
def long(job, tmp_path_factory):
    folder = tmp_path_factory.mktemp("long")
    noise = np.random.default_rng(0).integers(0, 8, (4000, *job.probes.shape[1:]), np.uint8)
    images = np.resize(job.probes, noise.shape) ^ noise
    np.save(folder / "probes.npy", images)
    stack = fs.ingest(images, folder / "probes.zarr")["path"]
    matches = pd.read_parquet(fs.identify(stack, job.gallery, folder / "matches", top=2))
    return SimpleNamespace(images=images, array=folder / "probes.npy", stack=stack, matches=matches)


def staged(out):
    """When each finished part of an output was written."""
    return {file.stat().st_mtime_ns for file in Path(f"{out}.unfinished").glob("[!.]*") if "UNF" not in file.name}


def kept(times, out):
    return len(times & {file.stat().st_mtime_ns for file in out.rglob("*")})


def test_matches_are_the_same_after_one_worker_is_killed_and_after_all_are_replaced(job, long, tmp_path):
    out = tmp_path / "matches"
    with ThreadPoolExecutor(1) as pool, Cluster(tmp_path) as cluster:
        workers = [cluster.worker("--preload", SLOW) for _ in range(2)]
        cluster.wait_for(2)
        running = pool.submit(fs.identify, long.stack, job.gallery, out, top=2, scheduler=cluster.file)
        until(lambda: len(staged(out)) >= 2)
        workers[0].kill()
        until(lambda: len(staged(out)) >= 9)
        workers[1].kill()
        cluster.wait_for(0)
        finished = staged(out)
        assert not running.done()
        cluster.worker()
        running.result(120)
    pd.testing.assert_frame_equal(pd.read_parquet(out), long.matches)
    assert kept(finished, out) >= len(finished) // 2  # the last few may not have been reported


def _die_until(folder, deaths):
    if len(list(folder.iterdir())) < deaths:
        (folder / str(os.getpid())).touch()
        os.kill(os.getpid(), signal.SIGKILL)
    return "survived"


def test_a_task_outlives_more_lost_workers_than_dask_allows_but_not_endlessly_many(tmp_path):
    def die(deaths):
        (folder := tmp_path / str(deaths)).mkdir()
        graph = Graph()
        return runner.compute(graph, [graph.add(str.upper, graph.add(_die_until, folder, deaths, work=1))])

    fatal = dask.config.set({"distributed.scheduler.allowed-failures": 0})
    with fatal, mock.patch("facescale.runtime.submitting._MORE_LIVES", 2), Runner(workers=1) as runner:
        assert die(2) == ["SURVIVED"]
        with pytest.raises(fs.FacescaleError, match="lack of memory"):
            die(99)


@pytest.mark.parametrize(("victim", "message"), [("worker", "No worker joined"), ("scheduler", "scheduler has gone")])
def test_a_job_that_loses_its_cluster_for_good_stops_and_can_be_resumed(job, long, tmp_path, victim, message):
    out = tmp_path / "matches"
    patience = dask.config.set({"facescale.worker-wait": "0.5 s", "distributed.comm.timeouts.connect": "3 s"})
    with ThreadPoolExecutor(1) as pool, Cluster(tmp_path) as cluster:
        worker = cluster.worker("--preload", SLOW)
        cluster.wait_for(1)
        cluster.client.close()
        with patience:
            running = pool.submit(fs.identify, long.stack, job.gallery, out, top=2, scheduler=cluster.file)
            until(lambda: staged(out))
            (worker if victim == "worker" else cluster.scheduler).kill()
            with pytest.raises(fs.FacescaleError, match=message):
                running.result(120)
    pd.testing.assert_frame_equal(pd.read_parquet(fs.identify(long.stack, job.gallery, out, top=2)), long.matches)


def test_matches_are_the_same_after_the_driver_is_killed_at_twenty_random_moments(job, long, tmp_path, scheduler):
    out, file = tmp_path / "out" / "matches", tmp_path / "job.toml"
    file.write_text(
        f"step = [{{run='identify', faces='{long.stack}', gallery='{job.gallery}', matches='{out}', top=2}}]"
    )
    moments, unfinished = random.Random(0), 0
    for way in [[]] * 16 + [["--scheduler", scheduler]] * 4:  # a cluster's workers write on after the driver has died
        shutil.rmtree(out.parent, ignore_errors=True)
        with Processes() as processes:
            processes.start(sys.executable, "-m", "facescale", "run", file, "--quiet", *way)
            # A moment is a number of files: the marker, the 16 parts, the record, the journal and the receipt.
            count = moments.randint(1, 20)
            until(lambda n=count: sum(len(files) for *_, files in os.walk(out.parent)) >= n or out.exists(), pause=0)
            time.sleep(moments.uniform(0, 0.002))
        found = None
        with contextlib.suppress(ValueError, OSError):
            found = pd.read_parquet(out)
        assert found is None or found.empty or found.equals(long.matches)
        unfinished += found is None
        fs.run(file)
        pd.testing.assert_frame_equal(pd.read_parquet(out), long.matches)
        assert way or not Path(f"{out}.unfinished").exists()
    assert unfinished


@pytest.mark.parametrize(
    ("verb", "stop", "way"),
    [("identify", signal.SIGINT, ["--workers", "1"]), ("identify", signal.SIGTERM, []), ("ingest", signal.SIGKILL, [])],
)
def test_a_stopped_command_goes_on_from_its_finished_parts(job, long, tmp_path, cli, verb, stop, way):
    out = tmp_path / "out"
    line = [verb, long.stack, job.gallery, out, "--top", "2"] if verb == "identify" else [verb, long.array, out]
    with Processes() as processes:
        slow = os.environ | {"DASK_DISTRIBUTED__WORKER__PRELOAD": repr([str(SLOW)]), "DASK_NUM_WORKERS": "1"}
        options = {"env": slow, "stderr": subprocess.PIPE, "text": True, "start_new_session": True}
        # A shell makes its background jobs ignore Ctrl-C, and they would pass that on.
        options["preexec_fn"] = lambda: signal.signal(signal.SIGINT, signal.SIG_DFL)
        process = processes.start(sys.executable, SLOW, *line, *way, "--quiet", **options)
        until(lambda: len(staged(out)) >= 6)
        os.killpg(process.pid, stop)  # as a terminal does
        said = process.communicate(timeout=120)[1]
    if stop != signal.SIGKILL:
        assert (process.returncode, said) == (130, "facescale: Interrupted. Run the same command again to go on.\n")
    finished = staged(out)
    assert not out.exists()
    assert cli(*line).status == 0
    assert kept(finished, out) >= 6
    if verb == "identify":
        pd.testing.assert_frame_equal(pd.read_parquet(out), long.matches)
    else:
        np.testing.assert_array_equal(stack_images(out), long.images)


def test_a_killed_upscale_goes_on_from_its_finished_parts(job, long, tmp_path, cli):
    prior, out = tmp_path / "prior", tmp_path / "out.zarr"
    fs.train_prior(job.training, prior, method="paper")
    np.save(tmp_path / "small.npy", long.images[:600, ::3, ::3])
    line = ["upscale", tmp_path / "small.npy", prior, out]
    with Processes() as processes:
        processes.start(sys.executable, SLOW, *line, "--quiet")
        until(lambda: len(staged(out)) >= 9)
    finished = staged(out)
    assert cli(*line).status == 0
    assert kept(finished, out) >= 3
    np.testing.assert_array_equal(stack_images(out), stack_images(fs.upscale(*line[1:3], tmp_path / "own.zarr")))


def test_a_full_disk_is_named_and_loses_no_finished_part(job, long, tmp_path, cli):
    out, writing = tmp_path / "matches", Location.writing

    @contextlib.contextmanager
    def filling(location, **options):
        with writing(location, **options) as file:
            if len(staged(out)) >= 5:
                raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
            yield file

    with mock.patch.object(Location, "writing", filling):
        result = cli("identify", long.stack, job.gallery, out, "--top", 2)
    assert result.status == 1
    assert f"No space left on device: '{out}.unfinished/" in result.err
    finished = staged(out)
    assert cli("identify", long.stack, job.gallery, out, "--top", 2).status == 0
    assert kept(finished, out) == len(finished) > 0
    pd.testing.assert_frame_equal(pd.read_parquet(out), long.matches)


def test_b_reaches_each_worker_once_in_a_step(job, long, tmp_path):
    def watch_encoders():
        def new(kind, *arguments, **options):
            Encoder.made.append(object.__new__(kind))
            return Encoder.made[-1]

        Encoder.made, Encoder.__new__ = [], new

    def copies(matrix):
        return sum(np.array_equal(encoder.weights, matrix) for encoder in Encoder.made)

    with Cluster(tmp_path) as cluster:
        for _ in range(2):
            cluster.worker("--preload", SLOW)
        cluster.wait_for(2)
        cluster.client.run(watch_encoders)
        fs.identify(long.stack, job.gallery, tmp_path / "matches", scheduler=cluster.file)
        made = cluster.client.run(copies, ModelData.open(Location.of(job.model)).encoder.weights)
    assert list(made.values()) == [1, 1]
