"""Where the public functions run their graphs."""

import os
from collections.abc import Mapping
from typing import Any, TypedDict

from facescale.api.checking import check_known, whole
from facescale.api.reading import ReadOptions
from facescale.runtime.runner import Runner


class RunOptions(TypedDict, total=False):
    """Where work runs. The default is the active `distributed.Client`, or else threads."""

    workers: int | None
    """Start this many local worker processes."""
    scheduler: str | os.PathLike[str] | None
    """Join the Dask cluster with this address or scheduler file."""
    quiet: bool
    """Show no progress."""


class Options(ReadOptions, RunOptions, total=False):
    pass


def running(options: Mapping[str, Any], known: type = Options) -> Runner:
    check_known(options, known)
    workers, scheduler = options.get("workers"), options.get("scheduler")
    return Runner(whole("workers", workers, 1, 1024), scheduler, options.get("quiet", False))
