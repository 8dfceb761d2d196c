"""One function for each command of identification. Their docstrings are the help."""

from typing import Annotated, Literal

from cyclopts import Parameter

from facescale.cli import reports
from facescale.cli.app import app, call
from facescale.cli.reading import READ, Faces, Read, Size
from facescale.cli.running import RUN, Overwrite, Run


@app.command(sort_key=0)
def demo(
    folder: Annotated[str | None, Parameter(name="DIR")] = None,
    /,
    *,
    overwrite: Overwrite = False,
    run: Run = RUN,
) -> None:
    """Run the whole job on synthetic faces, offline.

    Args:
        folder: A new folder to keep the files in. Without it, nothing is kept.
    """
    call("demo", locals(), result=reports.demonstrated)


@app.command(sort_key=1)
def ingest(
    faces: Faces,
    stack: str,
    /,
    *,
    size: Size = None,
    overwrite: Overwrite = False,
    read: Read = READ,
    run: Run = RUN,
) -> None:
    """Decode faces once into a stack, which is read many times faster.

    Args:
        stack: Where to write the stack, such as faces.zarr.
    """
    call("ingest", locals(), reports.written)


@app.command(sort_key=2)
def train(
    faces: Faces,
    out: Annotated[str, Parameter(name="MODEL")],
    /,
    *,
    size: Size = None,
    method: Literal["bpim", "pca"] = "bpim",
    components: int | None = None,
    pixels: int | None = None,
    restarts: int = 8,
    seed: int = 0,
    metric: Literal["cosine", "l2", "l1", "mahalanobis"] | None = None,
    mirror: Annotated[bool, Parameter(negative="--no-mirror")] = True,
    overwrite: Overwrite = False,
    read: Read = READ,
    run: Run = RUN,
) -> None:
    """Learn a model from faces.

    Args:
        out: Where to write the model, such as model.zarr.
        method: bpim reads only the best pixels, and pca reads them all.
        components: The length of a face's vector. The default is 80, or as many as the faces allow.
        pixels: How many pixels the model reads. The default is twice the components.
        restarts: How many times the search for pixels is run. The default is 8.
        seed: The seed of the restarts.
        metric: How vectors are compared. The default is l2.
        mirror: Whether mirror images train too. They do by default.
    """
    call("train", locals(), reports.trained)


@app.command(sort_key=3)
def enroll(
    faces: Faces,
    gallery: str,
    /,
    *,
    model: str | None = None,
    id_prefix: str = "",
    replace: bool = False,
    read: Read = READ,
    run: Run = RUN,
) -> None:
    """Create a gallery of known faces, or add to one.

    Args:
        gallery: The gallery, such as gallery.zarr.
        model: The model for a new gallery, which keeps its own copy.
        id_prefix: Text to put before each id, to tell these faces from earlier ones.
        replace: Let a new face replace a different one under the same id.
    """
    call("enroll", locals(), reports.enrolled)


@app.command(sort_key=4)
def identify(
    faces: Faces,
    gallery: str,
    out: Annotated[str, Parameter(name="MATCHES")],
    /,
    *,
    top: int = 1,
    threshold: float | None = None,
    exclude_self: bool = False,
    overwrite: Overwrite = False,
    read: Read = READ,
    run: Run = RUN,
) -> None:
    """Find each face's closest people in a gallery.

    Args:
        gallery: The gallery to search.
        out: Where to write the matches: one CSV file if it ends in .csv, or else Parquet.
        top: How many people to list for each face. The default is 1.
        threshold: The largest distance that is a match.
        exclude_self: Keep a face from matching the enrolled face that has its own id.
    """
    call("identify", locals(), reports.identified)


@app.command(sort_key=20)
def export(
    faces: Faces,
    out: str,
    /,
    *,
    size: Size = None,
    overwrite: Overwrite = False,
    read: Read = READ,
    run: Run = RUN,
) -> None:
    """Write faces as PNG files named after their ids.

    Args:
        out: The folder to write. If it ends in .zarr, a stack is written instead.
    """
    call("export", locals(), reports.written)


@app.command(sort_key=21)
def inspect(path: str, /, *, verify: bool = False, read: Read = READ, run: Run = RUN) -> None:
    """Describe a stack, a model, a gallery, matches or a source of faces.

    Args:
        path: What to describe.
        verify: Read all of it, and check every checksum.
    """
    call("inspect", locals(), result=reports.fields)
