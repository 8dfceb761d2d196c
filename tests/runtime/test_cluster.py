import contextlib
import http.client
import socket

import dask
import psutil
import pytest
import threadpoolctl

import facescale as fs
from facescale.runtime import checks, cluster
from facescale.runtime.graph import Graph
from facescale.runtime.progress import status
from facescale.runtime.runner import Runner
from tests.cluster import Cluster, running_cluster


def test_local_workers_listen_on_loopback_with_tls_and_serve_no_pages():
    with cluster.local(1) as client:
        processes = [
            psutil.Process(),
            *(psutil.Process(pid) for pid in client.run(lambda: psutil.Process().pid).values()),
        ]
        hosts = {c.laddr.ip for process in processes for c in process.net_connections() if c.status == "LISTEN"}
        assert hosts == {"127.0.0.1"}
        assert client.scheduler.address.startswith("tls://")
        assert not client.cluster.scheduler.http_application.wildcard_router.rules[1:]
        assert client.run(lambda: dask.config.get("distributed.worker.http.routes")).popitem()[1] == []


def test_a_task_has_one_blas_thread_and_the_limit_is_lifted_afterwards(way):
    before = threadpoolctl.threadpool_info()
    graph = Graph()
    with Runner(**way) as runner:
        (pools,) = runner.compute(graph, [graph.add(threadpoolctl.threadpool_info)])
    assert {pool["num_threads"] for pool in pools if pool["user_api"] == "blas"} == {1}
    assert threadpoolctl.threadpool_info() == before


def test_a_workers_error_reaches_the_user_as_it_is(job, tmp_path, scheduler):
    (tmp_path / "bad.png").write_text("no image")
    with pytest.raises(fs.InputError, match=r"bad\.png"):
        fs.ingest(tmp_path, tmp_path / "stack", size="9x9", scheduler=scheduler)


def test_nothing_waits_for_ever(job, tmp_path):
    def identify(scheduler):
        fs.identify(job.stack, job.gallery, tmp_path / "matches", scheduler=scheduler)

    patience = dask.config.set({"facescale.worker-wait": "0.3 s"})
    with patience, running_cluster(tmp_path, workers=0) as file, pytest.raises(fs.FacescaleError, match="No worker"):
        identify(file)
    with dask.config.set({"distributed.comm.timeouts.connect": "0.5 s"}):
        with pytest.raises(fs.FacescaleError, match="did not answer"):
            identify(file)
        with pytest.raises(fs.MissingError, match="did not appear"):
            identify(tmp_path / "never.json")


def test_a_worker_with_another_version_is_named(job, tmp_path, scheduler, monkeypatch):
    monkeypatch.setattr(checks, "__version__", "99")
    with pytest.raises(fs.FacescaleError, match=f"has facescale {fs.__version__}. Install facescale 99"):
        fs.identify(job.stack, job.gallery, tmp_path / "matches", scheduler=scheduler)


def test_progress_gives_the_rate_and_the_time_left():
    assert status(2000, 130_000, "faces", 2.0) == "2,000 of 130,000 faces, 1,000/s, 0:02:08 left"


def test_a_worker_that_lacks_facescale_is_named(job, tmp_path):
    with Cluster(tmp_path) as real:
        real.worker("--preload", "import sys; sys.modules['facescale'] = None")
        with pytest.raises(fs.FacescaleError, match=r"worker tcp://127.0.0.1:\d+ has no facescale"):
            fs.identify(job.stack, job.gallery, tmp_path / "matches", scheduler=real.file)
    assert not list(tmp_path.glob("matches*"))


def test_a_late_worker_with_another_version_computes_nothing(monkeypatch):
    work = Graph()
    result = work.add(print)
    monkeypatch.setattr("facescale.runtime.graph.__version__", "99")
    with pytest.raises(fs.FacescaleError, match="has facescale 99"):
        Runner().compute(work, [result])


def test_a_place_that_workers_do_not_share_is_named_before_any_work(job, tmp_path, scheduler):
    own = f"memory://{tmp_path}"  # each process has its own
    stack = fs.ingest(job.stack, f"{own}/stack")
    with pytest.raises(fs.FacescaleError, match=r"cannot see memory://\S*/stack\."):
        fs.identify(stack, job.gallery, tmp_path / "matches", scheduler=scheduler)
    with pytest.raises(fs.FacescaleError, match=r"does not share the folder of the output memory://\S*/matches\."):
        fs.identify(job.stack, job.gallery, f"{own}/matches", scheduler=scheduler)
    assert not list(tmp_path.iterdir())


def test_pages_are_served_only_when_asked_for():
    def status(dashboard):
        with cluster.local(1, dashboard) as client:
            connection = http.client.HTTPConnection("127.0.0.1", client.cluster.scheduler.http_server.port)
            connection.request("GET", "/health")
            with contextlib.closing(connection):
                return connection.getresponse().status

    with socket.create_server(("127.0.0.1", 0)) as unused:
        port = unused.getsockname()[1]
    assert (status(None), status(port)) == (404, 200)
