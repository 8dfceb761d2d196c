"""Start a Dask cluster on this machine, or join one."""

import contextlib
import logging
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import dask.base
import dask.config
import dask.system
from distributed import Client, LocalCluster

from facescale.errors import FacescaleError, InputError, MissingError
from facescale.runtime.checks import answer_wait, within

WORKER_SETTINGS: dict[str, Any] = {
    "distributed.worker.http.routes": [],  # logs and metrics, which are served even without a dashboard
    "distributed.worker.memory.pause": False,  # a worker paused by its share of a gallery would never go on
    "distributed.worker.profile.enabled": False,
}
"""For the workers that facescale starts."""

# A terminal sends Ctrl-C to the workers too, and each would print a traceback. The command closes them.
_DEAF = "import signal; signal.signal(signal.SIGINT, signal.SIG_IGN)"


@contextlib.contextmanager
def scheduler_options(dashboard: int | None) -> Iterator[dict[str, Any]]:
    """For a scheduler made inside the block. It always opens an HTTP port, so that is on loopback and empty."""
    with dask.config.set({} if dashboard else {"distributed.scheduler.http.routes": []}):
        yield {"dashboard": bool(dashboard), "dashboard_address": f"127.0.0.1:{dashboard or 0}"}


@contextlib.contextmanager
def local(workers: int, dashboard: int | None = None) -> Iterator[Client]:
    """Whoever reaches a scheduler can run code on it, so this one has loopback and its own keys."""
    with contextlib.ExitStack() as exits:
        exits.enter_context(dask.config.set(WORKER_SETTINGS))
        options = exits.enter_context(scheduler_options(dashboard))
        try:
            cluster = LocalCluster(
                n_workers=workers,
                threads_per_worker=max(1, dask.system.CPU_COUNT // workers),
                host="127.0.0.1",
                security=True,
                dashboard_address=options["dashboard_address"],
                worker_dashboard_address="127.0.0.1:0",
                scheduler_kwargs=options,
                preload=[*dask.config.get("distributed.worker.preload"), _DEAF],
                silence_logs=logging.CRITICAL,
            )
        except RuntimeError as error:
            raise FacescaleError(
                "The workers did not start. A script that starts workers must call facescale under "
                '`if __name__ == "__main__":`.'
            ) from error
        yield exits.enter_context(Client(exits.enter_context(cluster), set_as_default=False))


def active() -> Client | None:
    client = getattr(dask.base.get_scheduler(), "__self__", None)
    return client if isinstance(client, Client) else None


def is_file(scheduler: str) -> bool:
    """Whether this names a scheduler file rather than an address."""
    return "://" not in scheduler and not scheduler.rpartition(":")[2].isdigit()


def join(scheduler: str) -> Client:
    patience, file = answer_wait(), Path(scheduler).expanduser()
    if is_file(scheduler) and not within(patience, file.is_file):
        raise MissingError(f"The scheduler file {file} did not appear in {patience:g} s. Is the scheduler running?")
    try:
        where: dict[str, Any] = {"scheduler_file": str(file)} if is_file(scheduler) else {"address": scheduler}
        return Client(**where, set_as_default=False, timeout=patience)
    except (OSError, TimeoutError) as error:
        raise FacescaleError(
            f"The scheduler at {scheduler} did not answer in {patience:g} s. "
            "Check that it runs, and that the address and the TLS keys are right."
        ) from error
    except (ValueError, TypeError, RuntimeError) as error:
        raise InputError(f"Cannot join the scheduler at {scheduler}: {error}") from error
