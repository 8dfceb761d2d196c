"""Run graphs on threads, on local worker processes or on a cluster."""

import contextlib
import os
import sys
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from typing import Any

import dask.config
import dask.system
import dask.threaded

from facescale.errors import InputError
from facescale.runtime.graph import Graph, Ref, one_blas_thread
from facescale.runtime.progress import progress


@dataclass
class Runner:
    """Where a job's graphs run. Workers start with the first graph, so a wrong call is refused at once."""

    workers: int | None = None
    scheduler: str | os.PathLike[str] | None = None
    quiet: bool = False
    _client: Any = None
    _exits: contextlib.ExitStack = field(default_factory=contextlib.ExitStack)

    def __post_init__(self) -> None:
        if self.workers is not None and self.scheduler is not None:
            raise InputError("--workers starts workers here, and --scheduler joins a cluster. Give only one.")

    @property
    def has_own_client(self) -> bool:
        return self.workers is not None or self.scheduler is not None

    def __enter__(self) -> "Runner":
        return self

    def __exit__(self, *error: object) -> None:
        self._exits.close()

    def compute(self, graph: Graph, results: Sequence[Ref], title: str = "", unit: str = "faces") -> list[Any]:
        client = self._connected()
        keys = [result.key for result in results]
        with progress(title, sum(graph.work.values()), unit, self.quiet or not title) as advance:
            if client is None:
                return _on_threads(graph, keys, advance)
            from facescale.runtime.cluster import on_cluster

            return on_cluster(client, graph, keys, advance)

    def _connected(self) -> Any:
        if self._client is None and (self.has_own_client or "distributed" in sys.modules):
            from facescale.runtime.cluster import connect

            self._client = self._exits.enter_context(
                connect(self.workers, None if self.scheduler is None else os.fspath(self.scheduler))
            )
        return self._client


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
