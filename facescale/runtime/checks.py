"""What is checked before work goes to a cluster. Every check has a time limit."""

import asyncio
import time
from collections.abc import Callable, Sequence
from typing import Any

import dask.config
from dask.utils import parse_timedelta

from facescale.errors import FacescaleError
from facescale.version import __version__

Check = Callable[[], str | None]
"""Runs on a worker, and says what is wrong there, to follow the words "The worker"."""

_WORKER_WAIT = "10 minutes"  # a batch queue can be slow
_SETTLING = 3.0  # seconds that a network file system may take to show a new file


def answer_wait() -> float:
    return float(parse_timedelta(dask.config.get("distributed.comm.timeouts.connect")))


def worker_wait() -> float:
    return float(parse_timedelta(dask.config.get("facescale.worker-wait", _WORKER_WAIT)))


def within(seconds: float, ready: Callable[[], object]) -> bool:
    deadline = time.monotonic() + seconds
    while not ready():
        if time.monotonic() > deadline:
            return False
        time.sleep(0.05)
    return True


def no_worker() -> FacescaleError:
    return FacescaleError(
        f"No worker joined the scheduler in {worker_wait():g} s. Start workers and run the same command again, "
        "or wait longer by setting DASK_FACESCALE__WORKER_WAIT."
    )


def wait_for_worker(client: Any) -> None:
    demand = client.submit(time.time, pure=False)  # an adaptive cluster starts workers only for a task
    try:
        if not within(worker_wait(), client.nthreads):
            raise no_worker()
    finally:
        demand.release()


def check_versions(client: Any) -> None:
    def installed() -> str | None:  # nested, so that it is sent whole to a process that lacks facescale
        try:
            from facescale.version import __version__
        except ImportError:
            return None
        return __version__

    found = {f"The worker {worker}": version for worker, version in _on_workers(client, installed).items()}
    found["The scheduler"] = client.run_on_scheduler(installed)  # it unpacks the graph
    for who, version in found.items():
        if version != __version__:
            has = f"facescale {version}" if version else "no facescale"
            raise FacescaleError(f"{who} has {has}. Install facescale {__version__} everywhere in the cluster.")


def check_workers(client: Any, checks: Sequence[Check]) -> None:
    for worker, problem in _on_workers(client, _first_problem, checks).items() if checks else ():
        if problem:
            raise FacescaleError(f"The worker {worker} {problem}")


async def _first_problem(checks: Sequence[Check]) -> str | None:
    def look() -> str | None:
        return next(filter(None, (check() for check in checks)), None)

    deadline = time.monotonic() + _SETTLING
    # On a thread, so that a stalled mount does not stall the worker.
    while (problem := await asyncio.to_thread(look)) and time.monotonic() < deadline:
        await asyncio.sleep(0.5)
    return problem


def _on_workers(client: Any, function: Callable[..., Any], *arguments: Any) -> dict[str, Any]:
    """Each worker's answer. One that dies meanwhile is left out, since its work goes to the others."""
    patience = 2 * answer_wait() + _SETTLING
    try:
        return dict(client.run(function, *arguments, on_error="ignore", callback_timeout=patience))
    except TimeoutError:
        raise FacescaleError(
            f"A worker did not answer a check in {patience:g} s. Look for a frozen worker, or one whose storage "
            "has stalled, and run the same command again."
        ) from None
