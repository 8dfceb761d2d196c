"""Tell what kind of source some faces are, and open it."""

import os
import sys
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from facescale.errors import InputError
from facescale.kernels.arrays import Size
from facescale.sources import array_files
from facescale.sources.arrays import ArraySource
from facescale.sources.faces import Faces
from facescale.sources.folders import open_files
from facescale.sources.stacks import open_stack
from facescale.store.location import Location
from facescale.store.record import ZARR_ROOT, check_present, find_record, noun


@dataclass(frozen=True)
class Reading:
    """How to read faces."""

    labels: Any = None  # a rule for paths, or a label for each row of an array
    label_pattern: str | None = None
    white: float | None = None

    def __post_init__(self) -> None:
        if self.white is not None and not 0 < self.white < np.inf:
            raise InputError(f"--white is {self.white}. Give the value of a white pixel, such as 1, 255 or 65535.")

    @property
    def rule(self) -> str | None:
        if self.labels is None or isinstance(self.labels, str):
            return self.labels
        raise InputError("A list of labels goes with an array. For files and stacks, give a rule such as 'folder'.")

    def keeps_labels(self, source: object) -> bool:
        """For a source that has no paths to take labels from."""
        if self.label_pattern is not None or self.rule not in (None, "none"):
            raise InputError(f"{source} has its own labels. Leave out --labels and --label-pattern.")
        return self.rule is None


def is_instance(value: object, module: str, *names: str) -> bool:
    """`isinstance`, without importing a library that the value could not have come from."""
    return module in sys.modules and isinstance(value, tuple(getattr(sys.modules[module], name) for name in names))


def open_source(faces: Any, size: Size | None, reading: Reading) -> Faces:
    """Faces on the grid `size`, or else on their own."""
    if isinstance(faces, str | os.PathLike):
        return _open_path(Location.of(faces), size, reading)
    if is_instance(faces, "xarray", "Dataset", "DataArray"):
        from facescale.sources.datasets import from_xarray

        return _open_array(from_xarray(faces), size, reading)
    return _open_array(in_memory(faces), size, reading)


def in_memory(faces: Any) -> ArraySource:
    if not hasattr(faces, "shape") or not hasattr(faces, "dtype"):
        try:
            faces = np.stack(faces)
        except (TypeError, ValueError):
            raise InputError(
                f"Faces must be a path, an array or images of one size, not {type(faces).__name__}. "
                "Check the order of the arguments."
            ) from None
    return ArraySource(faces, faces.__getitem__)


def _open_array(source: ArraySource, size: Size | None, reading: Reading) -> Faces:
    if reading.labels is not None and not isinstance(reading.labels, str):
        source = replace(source, labels=np.asarray(reading.labels, object), stamp=None)
    elif not reading.keeps_labels(source):
        source = replace(source, labels=None)
    if is_instance(source.array, "dask.array", "Array"):
        from facescale.sources.datasets import from_dask

        return from_dask(source, size, reading.white)
    return source.faces(size, reading.white)


def _open_path(location: Location, size: Size | None, reading: Reading) -> Faces:
    record = find_record(location)
    if record and record["kind"] == "stack":
        return open_stack(location, record, size, reading.keeps_labels(location))
    if record and record["kind"] != "images":
        raise InputError(f"{location} is {noun(record['kind'])}, not faces. Faces come first among the arguments.")
    check_present(location)
    if any((location / name).exists() for name in (ZARR_ROOT, ".zarray", ".zgroup")):
        return _open_array(array_files.open_zarr(location), size, reading)
    opener = {".npy": array_files.open_npy, ".npz": array_files.open_npz}.get(location.suffix)
    if opener and not location.is_folder():
        return _open_array(opener(location), size, reading)
    return open_files(location, size, reading.rule, reading.label_pattern)
