"""Open faces, and write them as a stack or as image files."""

from typing import Any, Unpack

lazy import xarray

from facescale.api import checking as checked
from facescale.api.reading import ReadOptions, opened
from facescale.api.running import Options, running
from facescale.api.written import Written
from facescale.kernels.arrays import Size
from facescale.pipelines.export import export_images
from facescale.pipelines.ingest import ingest as write_stack
from facescale.runtime.runner import Runner
from facescale.sources.faces import Faces
from facescale.sources.images import parse_size
from facescale.store.location import Location, Where
from facescale.store.output import Output
from facescale.store.record import described, open_record, stage_of

_WRITERS = {"stack": write_stack, "images": export_images}


def open_faces(faces: Any, size: Size | str | None = None, **options: Unpack[ReadOptions]) -> xarray.Dataset:
    """Any source as a lazy Dataset: `image` (face, y, x), with the coordinates `id` and `label`.

    A selection of it is a source too, and is read as fast.

    >>> faces = fs.open_faces("photos", size=(24, 28))
    >>> faces["image"].shape[1:]
    (28, 24)
    >>> fs.ingest(faces.isel(face=slice(3)), "three.zarr", quiet=True)["faces"]
    3
    """
    from facescale.sources.datasets import to_dataset

    checked.check_known(options, ReadOptions)
    with running({}) as runner:
        return to_dataset(opened(faces, parse_size(size), options, runner))


def ingest(
    faces: Any,
    stack: Where,
    *,
    size: Size | str | None = None,
    overwrite: bool = False,
    **options: Unpack[Options],
) -> Written:
    """Decode faces once onto one grey grid, as a stack that is read many times faster.

    >>> fs.ingest("photos", "photos-24x28.zarr", size="24x28", quiet=True)["size"]
    [24, 28]
    """
    return _write("stack", faces, Location.of(stack), size, overwrite, options)


def export(
    faces: Any,
    out: Where,
    *,
    size: Size | str | None = None,
    overwrite: bool = False,
    **options: Unpack[Options],
) -> Written:
    """Write faces as a folder of PNG files named after their ids, or as a stack if `out` ends in `.zarr`.

    >>> fs.export(images[:2], "two-faces", quiet=True)["faces"]
    2
    """
    target = Location.of(out)
    return _write(kind_at(target), faces, target, size, overwrite, options)


def _write(kind: str, faces: Any, target: Location, size: Any, overwrite: bool, options: Options) -> Written:
    with running(options) as runner:
        if options.get("skip_bad") and not stage_of(target).exists():  # refuse before any face is decoded
            Output(target, kind, overwrite).claim(None, [])
        source = opened(faces, parse_size(size), options, runner, target)
        _WRITERS[kind](source, target, overwrite, runner)
    return Written(described(target, open_record(target, kind)), **source.report)


def delivered(faces: Faces, target: Location | None, overwrite: bool, runner: Runner, title: str) -> Any:
    """Faces that are made from others: written to `target`, or else as a lazy Dataset."""
    if target is None:
        return as_dataset(faces)
    _WRITERS[kind_at(target)](faces, target, overwrite, runner, title)
    return Written(described(target, open_record(target, kind_at(target))), **faces.report)


def kind_at(target: Location) -> str:
    return "stack" if target.suffix == ".zarr" else "images"


def as_dataset(faces: Faces) -> Any:
    from facescale.sources.datasets import to_dataset

    return to_dataset(faces).assign_attrs(faces.marks)
