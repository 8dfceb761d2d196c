"""A plain Dask graph, built task by task."""

import contextlib
import ctypes
import functools
import platform
import sys
import threading
import uuid
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

from dask.task_spec import DataNode, List, Task, TaskRef

from facescale.errors import FacescaleError
from facescale.version import __version__
lazy from facescale.runtime.tls import contain_broken_pipes

Ref = Any
"""Stands for a task's result among the arguments of later tasks."""

_SAMPLE = 4
_TRIM_THRESHOLD, _MMAP_THRESHOLD = -1, -3  # as malloc.h numbers them


class Graph:
    """Tasks under names that no other graph has, so a changed file can never meet a stale result."""

    def __init__(self, layer: Mapping[Any, Any] | None = None) -> None:
        self.tasks: dict[Any, Any] = dict(layer or {})
        self.work: dict[Any, int] = {}
        self._token = uuid.uuid4().hex

    def add(self, function: Callable[..., Any], *arguments: Any, work: int = 0) -> Ref:
        """Add a call, which counts as `work` units of progress. Results may be among `arguments`, or in lists."""
        key = self._key(function.__name__.strip("_"))
        arguments = tuple(List(*item) if isinstance(item, list) and item else item for item in arguments)
        self.tasks[key] = Task(key, _run, __version__, function, *arguments)
        if work:
            self.work[key] = work
        return TaskRef(key)

    def share(self, value: object) -> Ref:
        """Add a value as one key. It reaches each worker once, and outlives the loss of them all."""
        key = self._key("shared")
        self.tasks[key] = DataNode(key, value)
        return TaskRef(key)

    def reduce(self, function: Callable[[Any, Any], Any], results: Sequence[Ref]) -> Ref:
        """Combine results in a fixed tree, so that few are alive at once and rounding repeats."""
        if len(results) == 1:
            return results[0]
        middle = len(results) // 2
        return self.add(function, self.reduce(function, results[:middle]), self.reduce(function, results[middle:]))

    def sample(self) -> list[Any]:
        """A few tasks of each kind: the first ones and the last."""
        kinds: dict[Any, list[Any]] = {}
        for key, task in self.tasks.items():
            if isinstance(key, tuple) and str(key[0]).endswith(self._token):
                kinds.setdefault(key[0], [])[_SAMPLE:] = [task]
        return [task for tasks in kinds.values() for task in tasks]

    def _key(self, name: str) -> tuple[str, int]:
        return f"{name}-{self._token}", len(self.tasks)


def _run(version: str, function: Callable[..., Any], *arguments: Any) -> Any:
    if version != __version__:  # a worker may join after the others were checked
        raise FacescaleError(f"A worker has facescale {__version__}. Install facescale {version} on every worker.")
    _keep_freed_memory()
    if "distributed" in sys.modules:
        contain_broken_pipes()
    with one_blas_thread():
        return function(*arguments)


@functools.cache
def _keep_freed_memory() -> None:
    """Have glibc reuse freed blocks, which spares a page fault for each 4 KiB.

    These are the limits that it would reach by itself, were it not for the setting that Dask gives its workers.
    """
    if platform.libc_ver()[0] == "glibc":
        mallopt = ctypes.CDLL(None).mallopt
        mallopt(_MMAP_THRESHOLD, 32 << 20)
        mallopt(_TRIM_THRESHOLD, 64 << 20)


_lock = threading.Lock()
_users = 0
_earlier: dict[str, tuple[Any, int]] = {}  # each limited library, with the threads that it had


@functools.lru_cache(1)
def _libraries(modules: int) -> list[Any]:
    """Any module may bring a BLAS of its own, as SciPy's do, so the search is repeated when more are loaded."""
    from threadpoolctl import ThreadpoolController

    return list(ThreadpoolController().select(user_api="blas").lib_controllers)


def _set_threads(counts: list[tuple[Any, int]]) -> None:
    """threadpoolctl heeds only the thread that last set a limit, while that thread lives. So this one ends at once."""
    if counts:
        setter = threading.Thread(target=lambda: [library.set_num_threads(count) for library, count in counts])
        setter.start()
        setter.join()


@contextlib.contextmanager
def one_blas_thread() -> Iterator[None]:
    """Tasks run side by side, and BLAS rounds differently with more threads. The last one out restores it."""
    global _users
    with _lock:
        wide = [library for library in _libraries(len(sys.modules)) if library.num_threads > 1]
        for library in wide:
            _earlier.setdefault(library.filepath, (library, library.num_threads))
        _set_threads([(library, 1) for library in wide])
        # A BLAS built on OpenMP has a limit for each thread.
        own = [(library, library.num_threads) for library in wide if library.num_threads > 1]
        for library, _ in own:
            library.set_num_threads(1)
        _users += 1
    try:
        yield
    finally:
        with _lock:
            for library, count in own:
                library.set_num_threads(count)
            _users -= 1
            if not _users:
                _set_threads(list(_earlier.values()))
                _earlier.clear()
