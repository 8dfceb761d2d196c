"""How the public functions open the faces that they are given."""

import contextlib
import sys
import warnings
import weakref
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, TypedDict

from facescale.errors import FacescaleError
from facescale.kernels.arrays import Size
from facescale.pipelines.decoding import sifted, staged_files
from facescale.runtime.runner import Runner
from facescale.sources.archives import is_archive, spool_name
from facescale.sources.faces import Faces
from facescale.sources.opening import Reading, open_source
from facescale.store.location import Location
from facescale.store.output import check_apart
from facescale.store.record import Record, find_record, stage_of
from facescale.store.skipped import record_skipped, skipped_table


class ReadOptions(TypedDict, total=False):
    """How to read faces."""

    labels: Any
    """`"folder"`, `"filename"`, `"stem"`, `"none"` or the path of a table; for an array, a label for each face."""
    label_pattern: str | None
    """A regular expression whose first group finds the label in a face's path."""
    skip_bad: bool
    """Leave out the faces that cannot be read, and list them in a table beside the output."""
    align: str | None
    """Which of a manifest's marks place a face: `"five"`, `"three"`, `"eyes"`, `"box"` or `"none"`."""
    template: Any
    """Where the landmarks lie on the grid: two, three or five (x, y) pairs, in pixels."""
    margin: float | None
    """The share of a face box's width and height to add on each side."""
    axes: str | Sequence[str] | None
    """The names of an array's axes, such as `"y,x,face"`."""
    array: str | None
    """The name of the array of faces in an `.npz` file, a `.mat` file or a Zarr group."""
    white: float | None
    """The value of a white pixel in an array, or in an image of more than 8 bits."""


def reading(options: Mapping[str, Any]) -> Reading:
    return Reading(**{name: options[name] for name in ReadOptions.__annotations__ if name in options})


def opened(
    faces: Any,
    size: Size | None,
    options: Mapping[str, Any],
    runner: Runner,
    out: Location | None = None,
    geometry: Record | None = None,
) -> Faces:
    """Faces for a job that writes `out`, prepared as those that gave a model or a prior its `geometry`.

    Every part yields exactly its count of faces.
    """
    how = reading(options)
    # Claiming an output that is halfway into place empties its stage, so nothing can be kept there.
    stage = stage_of(out) if out and not (stage_of(out) / "journal.json").exists() else None
    shared = stage if runner.has_own_client or "distributed" in sys.modules else None
    source = open_source(faces, size, how, geometry, shared)
    kept = [spool_name(source.origin)] if shared and source.origin and is_archive(source.origin) else []
    if how.skip_bad and source.fallible:
        kept += staged_files(source)
        source = _without_bad(source, runner, out, stage)
    if out and stage and kept:
        weakref.finalize(runner, _tidy, out, kept)
    return source


def _without_bad(source: Faces, runner: Runner, out: Location | None, stage: Location | None) -> Faces:
    table = None
    if out:
        check_apart(out, [source.origin])
        table = skipped_table(out)
    sound, skipped = sifted(source, stage, set(stage.entries()) if stage else (), runner)
    report: Record = {"skipped": len(skipped)}
    if table:
        record_skipped(table, str(source), [(name, fault.cause) for name, fault in skipped])
        report |= {"skipped_table": str(table)} if skipped else {}
    elif skipped:
        first = skipped[0][1]
        report["skipped_faces"] = {name: fault.cause for name, fault in skipped}
        warnings.warn(f"Skipped {len(skipped):,} of the faces, first {first.source}: {first.cause}.", stacklevel=4)
    return replace(sound, report=source.report | report)


def _tidy(out: Location, files: list[str]) -> None:
    """Publishing an output empties its stage. A gallery is never published so, and its job's files go here."""
    with contextlib.suppress(FacescaleError, OSError):
        if stage_of(out).exists() and (find_record(out) or {}).get("kind") == "gallery":
            stage_of(out).delete_files(sorted(set(files) & set(stage_of(out).entries())))
