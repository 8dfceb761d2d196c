"""The options for reading faces, and what a command says of the faces that it read."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Annotated

from cyclopts import Group, Parameter

from facescale.cli.messages import Summary, count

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


READ = Read()


def found(summary: Summary) -> Iterator[str]:
    census = summary.get("found", summary)
    if census.get("largest"):
        largest = f"{census['largest']['label']}, with {count(census['largest']['faces'], 'face')}"
        yield f"Found {count(census['people'], 'person', 'people')}. The largest group is {largest}."
    elif "largest" in census:
        yield "The faces have no labels. To give them some, see --labels."
    if summary.get("ignored"):
        yield f"Ignored {count(summary['ignored'], 'file')} that held no image."
