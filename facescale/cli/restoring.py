"""The commands that upscale and fill faces."""

from collections.abc import Iterator
from typing import Annotated, Literal

from cyclopts import Parameter

from facescale.cli.app import app, call
from facescale.cli.messages import Summary, count, grid
from facescale.cli.reading import READ, Faces, Read, Size, found
from facescale.cli.running import RUN, Overwrite, Run

Prior = Annotated[str, Parameter(help="The prior, from train-prior.")]
Out = Annotated[str, Parameter(help="The folder of PNG files to write. If it ends in .zarr, a grey stack instead.")]
Uncertainty = Annotated[
    str | None, Parameter(help="Also write each pixel's standard deviation in grey levels, to this folder or stack.")
]


@app.command(sort_key=12)
def train_prior(
    faces: Faces,
    out: Annotated[str, Parameter(name="PRIOR")],
    /,
    *,
    size: Size = None,
    method: Literal["tuned", "paper"] = "tuned",
    patch: int = 16,
    overlap: int | None = None,
    blend: Annotated[bool, Parameter(negative="--no-blend")] = True,
    classes: int | None = None,
    seed: int = 0,
    overwrite: Overwrite = False,
    read: Read = READ,
    run: Run = RUN,
) -> None:
    """Learn a prior for upscaling and filling, from sharp and aligned faces.

    Args:
        out: Where to write the prior, such as prior.zarr.
        method: tuned, the default, is the more accurate. paper is as published, and faster.
        patch: The side of a patch in pixels. The default is 16.
        overlap: How many pixels neighbouring patches share. The default is half a patch.
        blend: Whether overlaps are blended, as they are by default, or each pixel comes from one patch.
        classes: How many classes each patch of a tuned prior has. The default follows from the faces, up to 48.
        seed: The seed of the sampling.
    """
    call("train_prior", locals(), _trained)


@app.command(sort_key=13)
def upscale(
    faces: Faces,
    prior: Prior,
    out: Out,
    /,
    *,
    measurement: Literal["block", "point", "bicubic", "lanczos"] = "block",
    noise: float | None = None,
    size: Size = None,
    uncertainty: Uncertainty = None,
    overwrite: Overwrite = False,
    read: Read = READ,
    run: Run = RUN,
) -> None:
    """Estimate faces on the prior's grid from small ones. The factor follows from the two sizes.

    Args:
        measurement: How the faces were reduced. The default, the block average, also serves if you do not know.
        noise: The small faces' noise in grey levels. By default a tuned prior finds it for each face.
        size: Centre-crop and resize the small faces to this WIDTHxHEIGHT first, if their sizes differ.
    """
    call("upscale", locals(), _restored)


@app.command(sort_key=14)
def fill(
    faces: Faces,
    prior: Prior,
    out: Out,
    /,
    *,
    mask: str,
    uncertainty: Uncertainty = None,
    overwrite: Overwrite = False,
    read: Read = READ,
    run: Run = RUN,
) -> None:
    """Estimate the missing pixels of faces, and keep the visible ones.

    Args:
        mask: An image of the prior's size, white where faces are visible and black where they are missing.
    """
    call("fill", locals(), _restored)


def _trained(summary: Summary) -> Iterator[str]:
    yield from found(summary)
    yield (
        f"Wrote a {summary['options']['method']} prior to {summary['path']}: "
        f"{count(summary['patches'], 'patch', 'patches')} of {grid(summary)}, trained on {summary['faces']:,} faces."
    )


def _restored(summary: Summary) -> Iterator[str]:
    yield from found(summary)
    yield f"Wrote {count(summary['faces'], 'face')} of {grid(summary)} to {summary['path']}."
    yield "They are estimates, and no evidence of anyone's identity."
