"""Tell what kind of source some faces are, and open it."""

import math
import numbers
import os
import sys
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from facescale.errors import InputError
from facescale.kernels.arrays import Size
from facescale.sources import archives, array_files, folders, manifests, tables
from facescale.sources.arrays import ArraySource
from facescale.sources.axes import axes_of
from facescale.sources.faces import Faces
from facescale.sources.files import open_listing
from facescale.sources.geometry import ALIGNMENTS, Framing, check_alike, parse_template
from facescale.sources.labels import RULES, path_labels, text_column
from facescale.sources.listing import Listing
from facescale.sources.selection import renamed
from facescale.sources.stacks import open_stack
from facescale.store.location import Location
from facescale.store.names import names_table
from facescale.store.record import ZARR_ROOT, Record, check_present, find_record, noun, stage_of

_MARGINS = -0.4, 2
_SPREADSHEETS = (".xlsx", ".xls", ".ods", ".numbers")


@dataclass(frozen=True)
class Reading:
    """How to read faces. `ReadOptions` describes each field."""

    labels: Any = None
    label_pattern: str | None = None
    white: float | None = None
    axes: Any = None
    array: str | None = None
    align: str | None = None
    template: Any = None
    margin: float | None = None
    skip_bad: bool = False

    def __post_init__(self) -> None:
        if self.white is not None and not _is_within(self.white, sys.float_info.min, sys.float_info.max):
            raise InputError(f"--white is {self.white}. Give the value of a white pixel, such as 1, 255 or 65535.")
        if self.margin is not None and not _is_within(self.margin, *_MARGINS):
            raise InputError(
                f"--margin is {self.margin}. Give the share of a box to add on each side, from "
                f"{_MARGINS[0]} to {_MARGINS[1]}, such as 0.2."
            )
        if self.align not in (None, *ALIGNMENTS):
            raise InputError(f"--align is {self.align!r}. Use one of {', '.join(ALIGNMENTS)}.")
        if self.labels is not None and self.label_pattern is not None:
            raise InputError("--labels and --label-pattern both say where labels come from. Give only one.")

    @property
    def rule(self) -> str | None:
        return self.labels if isinstance(self.labels, str) and self.labels in RULES else None

    @property
    def label_file(self) -> Location | None:
        if self.rule or not isinstance(self.labels, str | os.PathLike):
            return None
        if not self.labels or not (file := Location.of(self.labels)).exists() or file.is_folder():
            raise InputError(f"--labels is {str(self.labels)!r}. Use one of {', '.join(RULES)}, or a table's path.")
        return file

    @property
    def label_list(self) -> Any:
        return None if self.labels is None or isinstance(self.labels, str | os.PathLike) else self.labels

    def framing(self, remembered: Record | None) -> Framing:
        return Framing(self.align, parse_template(self.template), self.margin, remembered)


def _is_within(value: Any, least: float, most: float) -> bool:
    return isinstance(value, numbers.Real) and least <= float(value) <= most


def is_instance(value: object, module: str, *names: str) -> bool:
    """`isinstance`, without importing a library that the value could not have come from."""
    return module in sys.modules and isinstance(value, tuple(getattr(sys.modules[module], name) for name in names))


def open_source(
    faces: Any, size: Size | None, reading: Reading, geometry: Record | None = None, spool: Location | None = None
) -> Faces:
    """Faces on the grid `size`, or else on their own, and framed as in `geometry`.

    `spool` is a path that workers can read, for an archive that must be expanded.
    """
    framing = reading.framing(geometry)
    if isinstance(faces, str | os.PathLike):
        found = _open_path(Location.of(faces), size, reading, spool)
    elif is_instance(faces, "xarray", "Dataset", "DataArray"):
        from facescale.sources.datasets import from_xarray

        found = _open_array(from_xarray(faces), size, reading)
    else:
        found = _open_array(in_memory(faces), size, reading)
    if isinstance(found, Listing):
        return open_listing(_labelled(found, reading), size, framing, reading.white, reading.skip_bad)
    found = replace(found, geometry=framing.settled((), found.size, found).record(found.size) or found.geometry)
    if reading.align != "none":
        check_alike(found.geometry, geometry, found.size, found)
    return _relabelled(found, reading)


def in_memory(faces: Any) -> ArraySource:
    if not hasattr(faces, "shape") or not hasattr(faces, "dtype"):
        try:
            faces = np.stack(faces)
        except TypeError, ValueError:
            raise InputError(
                f"Faces must be a path, an array or images of one size, not {type(faces).__name__}. "
                "Check the order of the arguments."
            ) from None
    return ArraySource(faces, faces.__getitem__)


def _open_array(source: ArraySource, size: Size | None, reading: Reading) -> Faces:
    if any(map(math.isnan, source.array.shape)):
        raise InputError("The Dask array's length is unknown. Call its compute_chunk_sizes() first.")
    if reading.axes is not None or source.axes is None:
        matlab = source.origin is not None and source.origin.suffix == ".mat"
        source = replace(source, axes=axes_of(source.array.shape, reading.axes, source, matlab))
    if reading.label_list is not None:
        source = replace(source, labels=np.asarray(reading.labels, object), stamp=None)
    elif reading.rule == "none":
        source = replace(source, labels=None)
    elif source.ids is None and (reading.rule or reading.label_pattern is not None):
        raise InputError(f"{source} has no paths to take labels from. Leave out --labels and --label-pattern.")
    if is_instance(source.array, "dask.array", "Array"):
        from facescale.sources.datasets import from_dask

        return from_dask(source, size, reading.white)
    return source.faces(size, reading.white)


def _open_path(location: Location, size: Size | None, reading: Reading, spool: Location | None) -> Faces | Listing:
    if not location.exists() and not stage_of(location).exists() and (matched := folders.list_pattern(location)):
        return matched
    folder = location.is_folder()
    record = find_record(location) if folder else None
    if record and record["kind"] == "stack":
        _check_no_list(reading)
        return open_stack(location, record, size, reading.rule != "none")
    if record and record["kind"] != "images":
        raise InputError(f"{location} is {noun(record['kind'])}, not faces. Faces come first among the arguments.")
    check_present(location)
    if location.suffix in (tables.PARQUET if folder else tables.SUFFIXES):
        return manifests.list_manifest(location)
    if folder:
        if any((location / name).exists() for name in (ZARR_ROOT, ".zarray", ".zgroup")):
            return _open_array(array_files.open_zarr(location, reading.array), size, reading)
        return folders.list_folder(location)
    if location.suffix == ".npy":
        return _open_array(array_files.open_npy(location), size, reading)
    if opener := {".npz": array_files.open_npz, ".mat": array_files.open_mat}.get(location.suffix):
        return _open_array(opener(location, reading.array), size, reading)
    if archives.is_archive(location):
        return archives.list_archive(location, spool)
    if location.suffix in _SPREADSHEETS:
        raise InputError(f"{location} is a spreadsheet. Save it as CSV UTF-8, and give that file.")
    if location.suffix in (".7z", ".rar", ".gz"):
        raise InputError(f"{location} is neither a zip nor a tar archive. Unpack it, and give what it holds.")
    return folders.list_named(location, location.parent, [location.name])


def _check_no_list(reading: Reading) -> None:
    if reading.label_list is not None:
        raise InputError("A list of labels goes with an array. For files and stacks, give a rule such as 'folder'.")


def _labelled(listing: Listing, reading: Reading) -> Listing:
    _check_no_list(reading)
    if reading.axes is not None or reading.array is not None:
        raise InputError(f"{listing.origin} is not an array. Leave out --axes and --array.")
    if file := reading.label_file:
        return manifests.described(listing, file)
    if listing.ids and reading.rule is None and reading.label_pattern is None:  # a manifest has its own, or none
        return listing
    labels = path_labels(listing.paths, listing.top, reading.rule, reading.label_pattern, listing.origin)
    return replace(listing, labels=labels)


def _relabelled(faces: Faces, reading: Reading) -> Faces:
    """An array or a stack, with labels from a table or from its ids."""
    if not (file := reading.label_file) and reading.rule in (None, "none") and reading.label_pattern is None:
        return faces
    column = faces.names()["id"]
    ids = column.to_pylist()
    if reading.rule == "folder" and (bare := next((path for path in ids if "/" not in path), None)):
        raise InputError(f"The id {bare} in {faces} names no folder. Choose another rule for --labels.")
    labels = (
        manifests.labels_from(file, ids) if file else path_labels(ids, "", reading.rule, reading.label_pattern, faces)
    )
    return renamed(faces, names_table(column, text_column(labels or [])))
