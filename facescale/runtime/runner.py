"""Run graphs on threads, on local worker processes or on a cluster."""

import contextlib
import os
import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import dask.config
import dask.system
import dask.threaded

from facescale.errors import InputError
from facescale.runtime import checks
from facescale.runtime.graph import Graph, Ref, one_blas_thread
from facescale.runtime.progress import progress
lazy from facescale.runtime.tls import contain_broken_pipes


@dataclass
class Cluster:
    """A cluster that is started or joined when it is first needed, so that a wrong call is refused at once."""

    workers: int | None = None
    scheduler: str | os.PathLike[str] | None = None
    dashboard: int | None = None
    slurm: tuple[Mapping[str, Any], Path] | None = None  # dask-jobqueue's options, and a folder for the keys
    _client: Any = None
    _exits: contextlib.ExitStack = field(default_factory=contextlib.ExitStack)

    def __post_init__(self) -> None:
        if self.workers is not None and self.scheduler is not None:
            raise InputError("--workers starts workers here, and --scheduler joins a cluster. Give only one.")
        if self.dashboard is not None and self.workers is None:
            raise InputError("--dashboard shows the workers that facescale starts. Give --workers too.")

    @property
    def asked_for(self) -> bool:
        return self.workers is not None or self.scheduler is not None

    def client(self) -> Any:
        """The client that was asked for, or else the active one, or None for threads."""
        if self._client is None and (self.asked_for or "distributed" in sys.modules):
            contain_broken_pipes()
            client = self._connect()
            if client is not None:
                checks.wait_for_worker(client)
                checks.check_versions(client)
                if client.scheduler.address.startswith("tls:"):
                    client.run_on_scheduler(contain_broken_pipes)
            self._client = client
        return self._client

    def _connect(self) -> Any:
        from facescale.runtime import cluster

        if self.workers is not None and self.slurm:
            from facescale.runtime.slurm import slurm

            return self._exits.enter_context(slurm(self.workers, *self.slurm, self.dashboard))
        if self.workers is not None:
            return self._exits.enter_context(cluster.local(self.workers, self.dashboard))
        if self.scheduler is not None:
            return self._exits.enter_context(cluster.join(os.fspath(self.scheduler)))
        return cluster.active()

    def close(self) -> None:
        """Close only what was opened here."""
        self._exits.close()


@dataclass
class Runner:
    """Where a job's graphs run. A `Cluster` given as the scheduler is borrowed, and stays open."""

    workers: int | None = None
    scheduler: str | os.PathLike[str] | Cluster | None = None
    quiet: bool = False
    dashboard: int | None = None
    survey: Callable[[list[Any]], Sequence[checks.Check]] = lambda tasks: ()  # what these tasks need of a worker

    def __post_init__(self) -> None:
        scheduler = self.scheduler
        self.cluster = scheduler if isinstance(scheduler, Cluster) else Cluster(self.workers, scheduler, self.dashboard)

    @property
    def has_own_client(self) -> bool:
        return self.cluster.asked_for

    def __enter__(self) -> Runner:
        return self

    def __exit__(self, *error: object) -> None:
        if self.cluster is not self.scheduler:
            self.cluster.close()

    def compute(self, graph: Graph, results: Sequence[Ref], title: str = "", unit: str = "faces") -> list[Any]:
        keys = [result.key for result in results]
        client = self.cluster.client() if keys else None
        with progress(title, sum(graph.work.values()), unit, self.quiet or not title) as advance:
            if client is None:
                return _on_threads(graph, keys, advance)
            from facescale.runtime.submitting import on_cluster

            needs = self.survey(graph.sample())
            checks.check_workers(client, needs)
            try:
                return on_cluster(client, graph, keys, advance)
            except Exception:
                if client.status == "running":  # a worker that came late may be the cause
                    with contextlib.suppress(OSError):
                        checks.check_versions(client)
                        checks.check_workers(client, needs)
                raise


def thread_count() -> int:
    return int(dask.config.get("num_workers", None) or dask.system.CPU_COUNT)


@contextlib.contextmanager
def _pool() -> Iterator[ThreadPoolExecutor]:
    # Leaving waits for the running tasks, so none writes after an error has been reported.
    with one_blas_thread(), ThreadPoolExecutor(thread_count()) as pool:
        yield pool


def _on_threads(graph: Graph, keys: list[Any], advance: Callable[[int], None]) -> list[Any]:
    def finished(key: Any, *state: Any) -> None:
        if key in graph.work:
            advance(graph.work[key])

    with _pool() as pool:
        return list(dask.threaded.get(graph.tasks, keys, pool=pool, callbacks=[(None, None, None, finished, None)]))


def map_here(function: Callable[[Any], Any], items: Sequence[Any]) -> list[Any]:
    """Apply a function on this process's threads, for data that is already in its memory."""
    if len(items) < 2:
        with one_blas_thread():
            return [function(item) for item in items]
    graph = Graph()
    return _on_threads(graph, [graph.add(function, item).key for item in items], lambda work: None)
