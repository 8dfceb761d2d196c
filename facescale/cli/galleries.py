"""The commands that keep galleries, identify against them, and score the result."""

from dataclasses import dataclass
from typing import Annotated, Literal

from cyclopts import Group, Parameter

from facescale.cli import reports
from facescale.cli.app import app, call
from facescale.cli.reading import READ, Mask, Read
from facescale.cli.running import RUN, Overwrite, Run

Faces = Annotated[str, Parameter(help="Any source of faces, or embeddings: a 2-D array, an .npz file or Parquet.")]
Gallery = Annotated[str, Parameter(help="The gallery, such as gallery.zarr.")]
Fpir = Annotated[float | None, Parameter(help="The share of strangers that may be matched. The default is 0.01.")]
Threshold = Annotated[
    float | None, Parameter(help="The largest distance that is a match. With cosine, it is 1 − similarity.")
]


@Parameter(name="*", group=Group("Reading embeddings", sort_key=1.5))
@dataclass(frozen=True)
class Embedding:
    embedder: str | None = None
    """The name of what made the vectors. A gallery records it, and refuses a different one."""
    vector_column: str | None = None
    """The Parquet column of vectors. The default is vector."""
    id_column: str | None = None
    """The Parquet column of ids. The default is id."""
    label_column: str | None = None
    """The Parquet column of labels. The default is label."""


EMBEDDING = Embedding()


@app.command(sort_key=3)
def enroll(
    faces: Faces,
    gallery: Gallery,
    /,
    *,
    model: str | None = None,
    metric: Literal["cosine", "l2"] | None = None,
    id_prefix: str = "",
    replace: bool = False,
    read: Read = READ,
    embedding: Embedding = EMBEDDING,
    run: Run = RUN,
) -> None:
    """Create a gallery of known faces, or add to one.

    Args:
        model: The model for a new gallery of images, which keeps its own copy.
        metric: How a new gallery of embeddings compares them. The default is cosine.
        id_prefix: Text to put before each id, to tell these faces from earlier ones.
        replace: Let a new face replace a different one under the same id.
    """
    call("enroll", locals(), reports.enrolled)


@app.command(sort_key=4)
def identify(
    faces: Faces,
    gallery: Gallery,
    out: Annotated[str, Parameter(name="MATCHES")],
    /,
    *,
    top: int = 1,
    fpir: Fpir = None,
    threshold: Threshold = None,
    strangers: str | None = None,
    mask: Mask = None,
    exclude_self: bool = False,
    overwrite: Overwrite = False,
    read: Read = READ,
    embedding: Embedding = EMBEDDING,
    run: Run = RUN,
) -> None:
    """Find each face's closest people in a gallery.

    Args:
        out: Where to write the matches: one CSV file if it ends in .csv, or else Parquet.
        top: How many people to list for each face. The default is 1.
        strangers: Faces of people who are known not to be enrolled, to set the threshold from.
        exclude_self: Keep a face from matching the enrolled face that has its own id.
    """
    call("identify", locals(), reports.identified)


@app.command(sort_key=5)
def evaluate(
    matches: str,
    /,
    *,
    report: str | None = None,
    faces: list[str] | None = None,
    overwrite: Overwrite = False,
    read: Read = READ,
    run: Run = RUN,
) -> None:
    """Score matches against their probes' labels.

    Args:
        matches: What identify wrote.
        report: An HTML file to write, with the scores, curves and histograms.
        faces: A source of the probes or of the enrolled faces, so that the report shows the worst cases. It can be
            given again.
    """
    call("evaluate", locals(), result=reports.evaluated)


@app.command(sort_key=6)
def remove(
    gallery: Gallery,
    labels: Annotated[list[str] | None, Parameter(name="LABEL")] = None,
    /,
    *,
    id: list[str] | None = None,
    from_: str | None = None,
    missing_ok: bool = False,
    run: Run = RUN,
) -> None:
    """Erase people or single faces from every file of a gallery. All or nothing.

    Args:
        labels: The people to erase.
        id: One face to erase. It can be given again.
        from_: A file with a label on each line, or a table with a label or an id column.
        missing_ok: Go on although some of those named are not in the gallery.
    """
    call("remove", locals(), reports.removed)


@app.command(sort_key=7)
def duplicates(
    gallery: Gallery,
    out: Annotated[str, Parameter(name="PAIRS")],
    /,
    *,
    fpir: Fpir = None,
    threshold: Threshold = None,
    overwrite: Overwrite = False,
    run: Run = RUN,
) -> None:
    """Find pairs of labels that are probably one person.

    Args:
        out: Where to write the pairs, closest first: one CSV file if it ends in .csv, or else Parquet.
    """
    call("duplicates", locals(), reports.paired)
