"""Run a graph on a cluster whose workers come and go."""

import asyncio
import concurrent.futures
import contextlib
import time
import uuid
from collections import defaultdict
from collections.abc import Callable
from typing import Any

import dask.config
from dask.task_spec import TaskRef
from dask.tokenize import normalize_token
from distributed import Client, KilledWorker
from distributed.comm import CommClosedError

from facescale.errors import FacescaleError
from facescale.runtime.checks import no_worker, worker_wait
from facescale.runtime.graph import Graph

_MORE_LIVES = 6  # Dask gives a task up once four workers have died with it, though pre-emption is not its fault
_SHORTEST_PAUSE, _LONGEST_PAUSE = 0.002, 0.25  # seconds between fetching batches of results


class _Tasks(dict[Any, Any]):
    """Dask names a graph by pickling and hashing each task, which takes ten times as long as sending them."""


normalize_token.register(_Tasks, lambda tasks: uuid.uuid4().hex)


def on_cluster(client: Client, graph: Graph, keys: list[Any], advance: Callable[[int], None]) -> list[Any]:
    work, wanted = dict.fromkeys(keys, 0), set(keys)
    for key, amount in graph.work.items():
        work[key if key in wanted else graph.add(_ticked, TaskRef(key)).key] = amount
    with dask.config.set({"distributed.admin.large-graph-warning-threshold": "1 TB"}):
        futures = dict(zip(work, client.get(_Tasks(graph.tasks), list(work), sync=False), strict=True))
    collect = _collect(client, futures, lambda key: advance(work[key]))
    collecting = asyncio.run_coroutine_threadsafe(collect, client.loop.asyncio_loop)  # type: ignore[union-attr]
    try:
        last_worker = time.monotonic()
        while not concurrent.futures.wait([collecting], timeout=1).done:
            if _has_workers(client):
                last_worker = time.monotonic()
            elif time.monotonic() - last_worker > worker_wait():
                raise no_worker()
        results = collecting.result()
        return [results[key] for key in keys]
    finally:
        collecting.cancel()
        if futures and client.status == "running":
            with contextlib.suppress(OSError):
                client.cancel(list(futures.values()))


def _ticked(result: object) -> None:
    """Reports that a task is done, without keeping its result alive."""


def _lost() -> FacescaleError:
    return FacescaleError("The scheduler has gone, or cancelled the work. Run the same command again to go on.")


def _has_workers(client: Client) -> bool:
    try:
        return client.status == "running" and bool(client.nthreads())
    except (OSError, AttributeError) as error:  # a client that has lost its scheduler has None in its place
        raise _lost() from error


async def _collect(client: Client, futures: dict[Any, Any], done: Callable[[Any], None]) -> dict[Any, Any]:
    """Each result is fetched and let go as soon as it is ready, or else a lost worker's work would all be redone."""
    results, start = {}, time.monotonic()
    deaths: dict[Any, set[str]] = defaultdict(set)
    while futures:
        # Looking now and then takes far less memory than `as_completed`, which keeps coroutines for each future.
        await asyncio.sleep(min(_LONGEST_PAUSE, _SHORTEST_PAUSE + (time.monotonic() - start) / 50))
        batch = [future for future in futures.values() if future.status not in ("pending", "lost")]
        try:
            if failed := next((future for future in batch if future.status in ("error", "cancelled")), None):
                await failed
            values = await client.gather(batch, asynchronous=True) if batch else []
        except KilledWorker as error:
            deaths[error.task].add(error.last_worker.address)
            if len(deaths[error.task]) > _MORE_LIVES:
                raise FacescaleError(
                    "Workers died repeatedly on one task, most likely from lack of memory. "
                    "Give each worker more memory and run the same command again."
                ) from error
            # `Client.retry` raises KeyError when the task that died is not one of the results.
            scheduler: Any = client.scheduler
            await scheduler.retry(keys=[future.key for future in batch if future.status == "error"])
            await asyncio.sleep(_LONGEST_PAUSE)  # for the scheduler's word that they are pending again
            continue
        except (concurrent.futures.CancelledError, CommClosedError) as error:
            raise _lost() from error
        for future, value in zip(batch, values, strict=True):
            results[future.key] = value
            futures.pop(future.key).release()
            done(future.key)
    return results
