"""The commands for faces and models. Their docstrings are the help."""

from typing import Annotated, Literal

from cyclopts import Parameter

from facescale.cli import reports
from facescale.cli.app import app, call
from facescale.cli.reading import READ, Faces, Mask, Read, Size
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
        folder: A new folder to keep the files in. The default is a temporary one.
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
    method: Literal["tuned", "bpim", "pca"] = "tuned",
    components: int | None = None,
    pixels: int | None = None,
    restarts: int | None = None,
    seed: int = 0,
    metric: Literal["cosine", "l2", "l1", "mahalanobis"] | None = None,
    mirror: Annotated[bool, Parameter(negative="--no-mirror")] = True,
    pixels_from: str | None = None,
    allowed: str | None = None,
    overwrite: Overwrite = False,
    read: Read = READ,
    run: Run = RUN,
) -> None:
    """Learn a model from faces.

    Args:
        out: Where to write the model, such as model.zarr.
        method: tuned, the default, is the most accurate. bpim and pca are as published, and pca reads every pixel.
        components: The length of a face's vector. The default is 128 if tuned, or else 80, as far as the faces allow.
        pixels: How many pixels the model reads. The default is three times the components if tuned, or else twice.
        restarts: How many times the search for pixels is run. The default is 2 if tuned, or else 8.
        seed: The seed of the restarts.
        metric: How vectors are compared. The default is cosine if tuned, where it is also learned, or else l2.
        mirror: Whether mirror images train too. They do by default.
        pixels_from: An earlier model, whose grid and pixels are used again.
        allowed: An image of the grid's size, white where pixels may be chosen.
    """
    call("train", locals(), reports.trained)


@app.command(sort_key=11)
def reconstruct(
    faces: Faces,
    model: str,
    out: str,
    /,
    *,
    mask: Mask = None,
    overwrite: Overwrite = False,
    read: Read = READ,
    run: Run = RUN,
) -> None:
    """Estimate whole faces from the pixels that a model reads.

    Args:
        model: The model.
        out: The folder of PNG files to write. If it ends in .zarr, a stack is written instead.
    """
    call("reconstruct", locals(), reports.written)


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
