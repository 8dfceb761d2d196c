"""Where the public functions run their graphs."""

import os
from collections.abc import Mapping
from typing import Any, TypedDict

from facescale.api.checking import check_known, whole
from facescale.api.reading import ReadOptions
from facescale.runtime.runner import Runner
from facescale.store.sharing import sightings

MOST_WORKERS, LAST_PORT = 1024, 65535


class RunOptions(TypedDict, total=False):
    """Where work runs. The default is the active `distributed.Client`, or else threads."""

    workers: int | None
    """Start this many local worker processes."""
    scheduler: str | os.PathLike[str] | None
    """Join the Dask cluster with this address or scheduler file."""
    dashboard: int | None
    """Serve Dask's dashboard of those workers on this port of 127.0.0.1."""
    quiet: bool
    """Show no progress."""


class Options(ReadOptions, RunOptions, total=False):
    pass


def running(options: Mapping[str, Any], known: type = Options) -> Runner:
    check_known(options, known)
    workers = whole("workers", options.get("workers"), 1, MOST_WORKERS)
    dashboard = whole("dashboard", options.get("dashboard"), 1, LAST_PORT)
    return Runner(workers, options.get("scheduler"), options.get("quiet", False), dashboard, sightings)
