"""How the public functions open the faces that they are given."""

import contextlib
import sys
import uuid
import warnings
import weakref
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, TypedDict

from facescale.errors import FacescaleError
from facescale.kernels.arrays import Size
from facescale.pipelines.decoding import sifted, staged_files
from facescale.runtime.runner import Runner
from facescale.sources.faces import Faces
from facescale.sources.opening import Reading, open_source
from facescale.store.location import Location
from facescale.store.output import check_apart
from facescale.store.record import Record, find_record, stage_of
from facescale.store.skipped import record_skipped, skipped_table

_tidying: dict[tuple[str, str], Any] = {}  # by output and source: what runs when that job's runner is let go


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
    spool = None
    if stage and (runner.has_own_client or "distributed" in sys.modules):
        spool = stage / f"{uuid.uuid4().hex}.tar"
        weakref.finalize(runner, _delete, stage, [spool.name])
    source = open_source(faces, size, how, geometry, spool)
    if not (how.skip_bad and source.fallible):
        return source
    # A failed job lives as long as its traceback, and must not then delete what its rerun is using.
    if earlier := _tidying.pop((str(out), source.fingerprint), None):
        earlier.detach()
    sound = without_bad(source, runner, out, stage)
    if out and stage:
        key = str(out), source.fingerprint
        _tidying[key] = weakref.finalize(runner, _tidy, key, out, staged_files(source))
    return sound


def without_bad(source: Faces, runner: Runner, out: Location | None, stage: Location | None) -> Faces:
    table = None
    if out:
        check_apart(out, [source.origin])
        table = skipped_table(out)
    sound, skipped = sifted(source, stage, stage.written() if stage else (), runner)
    report: Record = {"skipped": len(skipped)}
    if table:
        record_skipped(table, str(source), [(name, fault.cause) for name, fault in skipped])
        report |= {"skipped_table": str(table)} if skipped else {}
    elif skipped:
        first = skipped[0][1]
        report["skipped_faces"] = {name: fault.cause for name, fault in skipped}
        warnings.warn(f"Skipped {len(skipped):,} of the faces, first {first.source}: {first.cause}.", stacklevel=4)
    return replace(sound, report=source.report | report)


def _tidy(key: tuple[str, str], out: Location, files: Sequence[str]) -> None:
    """Publishing an output empties its stage. A gallery is never published so, and its job's files go here."""
    del _tidying[key]
    with contextlib.suppress(FacescaleError, OSError):
        if stage_of(out).exists() and (find_record(out) or {}).get("kind") == "gallery":
            _delete(stage_of(out), files)


def _delete(stage: Location, files: Sequence[str]) -> None:
    with contextlib.suppress(FacescaleError, OSError):
        if present := set(files) & set(stage.entries()):
            stage.delete_files(sorted(present))
