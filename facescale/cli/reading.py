"""The options for reading faces, and what a command says of the faces that it read."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Annotated, Literal

from cyclopts import Group, Parameter

from facescale.cli.messages import Summary, count

Size = Annotated[str | None, Parameter(help="The grid, as WIDTHxHEIGHT. Faces are centre-cropped and resized to it.")]
Mask = Annotated[str | None, Parameter(help="An image of the grid's size: white is visible, and black is missing.")]
Faces = Annotated[
    str,
    Parameter(help="A folder, an image, a quoted glob, an archive, a manifest, an array or a stack. A path or a URL."),
]


@Parameter(name="*", group=Group("Reading faces", sort_key=1))
@dataclass(frozen=True)
class Read:
    labels: str | None = None
    """Where labels come from: folder, filename, stem, none or a table's path. The default follows from the tree."""
    label_pattern: str | None = None
    """A regular expression whose first group finds the label in an image's path."""
    skip_bad: bool = False
    """Leave out the faces that cannot be read, and list them in a table beside the output."""
    align: Literal["five", "three", "eyes", "box", "none"] | None = None
    """Which of a manifest's marks place a face. The default is the model's way, or else the most landmarks."""
    template: str | None = None
    """Where the eyes, and then any nose and mouth corners, lie on the grid, such as "25,41 49,41"."""
    margin: float | None = None
    """The share of a face box's width and height to add on each side."""
    axes: str | None = None
    """The names of an array's axes, such as y,x,face."""
    array: str | None = None
    """The name of the array of faces in an .npz file, a .mat file or a Zarr group."""
    white: float | None = None
    """The value of a white pixel, in an array or a deep image whose values do not show it."""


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
    if summary.get("skipped"):
        listed = f" They are listed in {summary['skipped_table']}." if "skipped_table" in summary else ""
        yield f"Skipped {count(summary['skipped'], 'face')} that could not be read.{listed}"
