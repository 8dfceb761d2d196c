"""Options that several commands share."""

from dataclasses import dataclass
from typing import Annotated

from cyclopts import Group, Parameter

Overwrite = Annotated[bool, Parameter(help="Replace an earlier output of the same kind.")]
Size = Annotated[str | None, Parameter(help="The grid, as WIDTHxHEIGHT. Faces are centre-cropped and resized to it.")]
Faces = Annotated[str, Parameter(help="A folder of images, an image, an array or a stack. A path or a URL.")]


@Parameter(name="*", group=Group("Reading faces", sort_key=1))
@dataclass(frozen=True)
class Read:
    labels: str | None = None
    """Where labels come from: folder, filename, stem or none. The default follows from the folder's shape."""
    label_pattern: str | None = None
    """A regular expression whose first group finds the label in an image's path."""
    white: float | None = None
    """The value of a white pixel in an array, where it is not 1 or 255."""


@Parameter(name="*", group=Group("Running", sort_key=2))
@dataclass(frozen=True)
class Run:
    workers: int | None = None
    """Start this many local worker processes. The default is threads in this process."""
    scheduler: str | None = None
    """Join the Dask cluster with this address or scheduler file."""
    json: bool = False
    """Print one JSON object on standard output."""
    quiet: bool = False
    """Show no progress or messages."""
    debug: bool = False
    """Show the traceback of an error."""


READ, RUN = Read(), Run()
