"""The options for where a command runs and what it prints."""

from dataclasses import dataclass
from typing import Annotated

from cyclopts import Group, Parameter

Overwrite = Annotated[bool, Parameter(help="Replace an earlier output of the same kind.")]


@Parameter(name="*", group=Group("Running", sort_key=2))
@dataclass(frozen=True)
class Run:
    workers: int | None = None
    """Start this many local worker processes. The default is threads in this process."""
    scheduler: str | None = None
    """Join the Dask cluster with this address or scheduler file."""
    dashboard: int | None = None
    """With --workers, serve Dask's dashboard on this port of 127.0.0.1."""
    json: bool = False
    """Print one JSON object on standard output."""
    quiet: bool = False
    """Show no progress or messages."""
    debug: bool = False
    """Show the traceback of an error."""


RUN = Run()
