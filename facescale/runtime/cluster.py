"""Start or join a Dask cluster, check its workers, and run a graph on it."""

import contextlib
import logging
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import dask.base
import dask.config
import dask.system
from dask.utils import parse_timedelta
from distributed import Client, KilledWorker, LocalCluster, as_completed

from facescale.errors import FacescaleError, InputError, MissingError
from facescale.runtime.graph import Graph
from facescale.version import __version__

_WORKER_WAIT = "10 minutes"  # a batch queue can be slow

_NO_HTTP: dict[str, list[str]] = {"distributed.scheduler.http.routes": [], "distributed.worker.http.routes": []}


@contextlib.contextmanager
def connect(workers: int | None, scheduler: str | None) -> Iterator[Client | None]:
    """The client that was asked for, or else the active one, or None. Only a client made here is closed."""
    with contextlib.ExitStack() as exits:
        if workers is not None:
            client = exits.enter_context(Client(exits.enter_context(_local(workers)), set_as_default=False))
        elif scheduler is not None:
            client = exits.enter_context(_join(scheduler))
        else:
            client = getattr(dask.base.get_scheduler(), "__self__", None)
        if isinstance(client, Client) and workers is None:
            _check_workers(client)
        yield client if isinstance(client, Client) else None


@contextlib.contextmanager
def _local(workers: int) -> Iterator[LocalCluster]:
    """Whoever reaches a scheduler can run code on it, so this one has loopback, its own keys and no pages."""
    with (
        dask.config.set(_NO_HTTP),
        LocalCluster(
            n_workers=workers,
            threads_per_worker=max(1, dask.system.CPU_COUNT // workers),
            host="127.0.0.1",
            security=True,
            dashboard_address="127.0.0.1:0",
            worker_dashboard_address="127.0.0.1:0",
            scheduler_kwargs={"dashboard": False},
            silence_logs=logging.CRITICAL,
        ) as cluster,
    ):
        yield cluster


def _join(scheduler: str) -> Client:
    patience = parse_timedelta(dask.config.get("distributed.comm.timeouts.connect"))
    file = Path(scheduler).expanduser()
    is_file = "://" not in scheduler and not scheduler.rpartition(":")[2].isdigit()
    if is_file and not _within(patience, file.is_file):
        raise MissingError(f"The scheduler file {file} did not appear in {patience:g} s. Is the scheduler running?")
    try:
        where: dict[str, Any] = {"scheduler_file": str(file)} if is_file else {"address": scheduler}
        return Client(**where, set_as_default=False, timeout=patience)
    except (OSError, TimeoutError) as error:
        raise FacescaleError(
            f"The scheduler at {scheduler} did not answer in {patience:g} s. "
            "Check that it runs, and that the address and the TLS keys are right."
        ) from error
    except (ValueError, TypeError, RuntimeError) as error:
        raise InputError(f"Cannot join the scheduler at {scheduler}: {error}") from error


def _within(seconds: float, ready: Callable[[], object]) -> bool:
    deadline = time.monotonic() + seconds
    while not ready():
        if time.monotonic() > deadline:
            return False
        time.sleep(0.05)
    return True


def _check_workers(client: Client) -> None:
    def installed() -> str | None:  # nested, so that it is sent whole to a worker that lacks facescale
        try:
            from facescale.version import __version__
        except ImportError:
            return None
        return __version__

    # An adaptive cluster starts workers only once there is a task for them.
    probe = client.submit(installed, pure=False)
    patience = parse_timedelta(dask.config.get("facescale.worker-wait", _WORKER_WAIT))
    if not _within(patience, probe.done):
        probe.cancel()
        raise FacescaleError(
            f"No worker of the scheduler took a task in {patience:g} s. "
            "Start workers, or wait longer by setting DASK_FACESCALE__WORKER_WAIT."
        )
    for worker, version in client.run(installed, on_error="ignore").items():
        if version != __version__:
            has = f"facescale {version}" if version else "no facescale"
            raise FacescaleError(f"The worker {worker} has {has}. Install facescale {__version__} on every worker.")


def _ticked(result: object) -> None:
    """Reports that a task is done, without keeping its result alive."""


def on_cluster(client: Client, graph: Graph, keys: list[Any], advance: Callable[[int], None]) -> list[Any]:
    from dask.task_spec import TaskRef

    work, wanted = dict.fromkeys(keys, 0), set(keys)
    for key, amount in graph.work.items():
        work[key if key in wanted else graph.add(_ticked, TaskRef(key)).key] = amount
    with dask.config.set({"distributed.admin.large-graph-warning-threshold": "1 TB"}):
        futures = dict(zip(work, client.get(graph.tasks, list(work), sync=False), strict=True))
    try:
        for future in as_completed(futures.values(), loop=client.loop):
            if future.status != "finished":
                future.result()
            advance(work[future.key])
        return list(client.gather([futures[key] for key in keys]))
    except KilledWorker as error:
        raise FacescaleError(
            "Workers died repeatedly on one task, most likely from lack of memory. "
            "Give each worker more memory and run the same command again."
        ) from error
    finally:
        client.cancel(list(futures.values()))
