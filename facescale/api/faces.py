"""Open faces, and write them as a stack or as image files."""

from typing import TYPE_CHECKING, Any, Unpack

from facescale.api import checking as checked
from facescale.api.reading import ReadOptions, opened, reading
from facescale.api.running import Options, running
from facescale.api.written import Written
from facescale.kernels.arrays import Size
from facescale.pipelines.export import export_images
from facescale.pipelines.ingest import ingest as write_stack
from facescale.sources.images import parse_size
from facescale.sources.opening import open_source
from facescale.store.location import Location, Where
from facescale.store.record import described, open_record

if TYPE_CHECKING:
    import xarray


def open_faces(faces: Any, size: Size | str | None = None, **options: Unpack[ReadOptions]) -> "xarray.Dataset":
    """Any source as a lazy Dataset: `image` (face, y, x), with the coordinates `id` and `label`."""
    from facescale.sources.datasets import to_dataset

    checked.check_known(options, ReadOptions)
    return to_dataset(open_source(faces, parse_size(size), reading(options)))


def ingest(
    faces: Any,
    stack: Where,
    *,
    size: Size | str | None = None,
    overwrite: bool = False,
    **options: Unpack[Options],
) -> Written:
    """Decode faces once onto one grey grid, as a stack that is read many times faster."""
    return _write(write_stack, "stack", faces, Location.of(stack), size, overwrite, options)


def export(
    faces: Any,
    out: Where,
    *,
    size: Size | str | None = None,
    overwrite: bool = False,
    **options: Unpack[Options],
) -> Written:
    """Write faces as a folder of PNG files named after their ids, or as a stack if `out` ends in `.zarr`."""
    target = Location.of(out)
    write, kind = (write_stack, "stack") if target.suffix == ".zarr" else (export_images, "images")
    return _write(write, kind, faces, target, size, overwrite, options)


def _write(
    write: Any, kind: str, faces: Any, target: Location, size: Any, overwrite: bool, options: Options
) -> Written:
    with running(options) as runner:
        source = opened(faces, parse_size(size), options, runner, target)
        write(source, target, overwrite, runner)
    return Written(described(target, open_record(target, kind)), **source.report)
