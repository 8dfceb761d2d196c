"""Vectors from another model, as a source whose faces are one row of numbers each."""

import glob
import os
import uuid
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from dask.task_spec import Task, TaskRef

from facescale.errors import InputError
from facescale.kernels.arrays import FloatArray, IndexArray, runs
from facescale.kernels.search.space import LARGEST_VALUE
from facescale.sources import array_files
from facescale.sources.arrays import ArraySource
from facescale.sources.faces import Block, Faces, Fault, Faults, Part, sound
from facescale.sources.opening import is_instance
from facescale.sources.vector_tables import Columns, RowGroup, row_groups
from facescale.store.checks import fingerprint
from facescale.store.location import Location
from facescale.store.names import Names
from facescale.store.record import ZARR_ROOT, check_present, find_record
from facescale.store.stack import block_length

MOST_DIMENSIONS = 4096


def faults_among(vectors: FloatArray, cosine: bool) -> dict[int, str]:
    """The rows that would win or poison every comparison, with what is wrong with each."""
    peaks: FloatArray = np.maximum(vectors.max(axis=1).astype(np.float64), -vectors.min(axis=1).astype(np.float64))
    faults = {}
    for row in np.flatnonzero(~(peaks <= LARGEST_VALUE) | (cosine & (peaks < 1 / LARGEST_VALUE))).tolist():
        if peaks[row] < 1:
            faults[row] = "it is zero, so it has no direction for cosine to compare"
        else:
            faults[row] = (
                f"it holds a value beyond {LARGEST_VALUE:g}" if peaks[row] < np.inf else "it holds NaN or infinity"
            )
    return faults


@dataclass(frozen=True)
class VectorReader:
    data: Any  # the rows, or something that loads them when it is called
    names: Callable[[], Names]
    source: str
    first: int
    cosine: bool
    unread: dict[int, str] | None = None  # rows that a table could not give

    def read(self, pixels: IndexArray | None = None) -> Block:
        return sound(*self.attempt())

    def attempt(self, pixels: IndexArray | None = None) -> tuple[Block, Faults]:
        vectors = np.asarray(self.data() if callable(self.data) else self.data)
        vectors = vectors.astype(np.result_type(vectors.dtype.newbyteorder("="), np.float32), copy=False)
        causes = faults_among(vectors, self.cosine) | (self.unread or {})
        faults = {row: Fault(f"row {self.first + row} of {self.source}", cause) for row, cause in causes.items()}
        return Block(vectors.T, self.names()), faults


def _from_group(group: RowGroup, loaded: Any, run: slice, cosine: bool) -> VectorReader:
    vectors, names, unread = loaded
    unread = {row - run.start: cause for row, cause in unread.items() if run.start <= row < run.stop}
    return VectorReader(
        vectors[run], names[run].combine_chunks, str(group.file), group.first + run.start, cosine, unread
    )


def _check_shape(source: object, shape: tuple[int, ...]) -> None:
    if not shape[0]:
        raise InputError(f"There are no vectors in {source}.")
    if not 0 < shape[1] <= MOST_DIMENSIONS:
        raise InputError(
            f"The vectors of {source} have {shape[1]:,} dimensions. Give one row for each face, "
            f"of at most {MOST_DIMENSIONS:,} numbers."
        )


def _part_length(count: int, dimensions: int) -> int:
    return block_length(count, (dimensions, 16))  # so that a part of float32 is at most 32 MiB


def _from_parquet(origin: Location, groups: list[RowGroup], cosine: bool) -> Faces:
    """A row group is read once, by one task, however many parts it is cut into."""
    count, dimensions = sum(group.count for group in groups), groups[0].dimensions if groups else 0
    _check_shape(origin, (count, dimensions))
    layer, parts, name = {}, [], f"vectors-{uuid.uuid4().hex}"
    for number, group in enumerate(groups):
        layer[name, number] = Task((name, number), group.load)
        for run in runs(group.count, _part_length(count, dimensions)):
            reader = Task(None, _from_group, group, TaskRef((name, number)), run, cosine)
            made_from = fingerprint(group.fingerprint, run.start, run.stop)
            parts.append(Part(reader, run.stop - run.start, made_from, lambda g=group, r=run: g.names()[r]))  # type: ignore[misc]
    return Faces((dimensions, 1), parts, origin, layer=layer, fallible=True)


def _from_array(source: ArraySource, labels: Any, cosine: bool) -> Faces:
    array, layer = source.array, {}
    if any(length != length for length in array.shape):
        raise InputError("The Dask array's length is unknown. Call its compute_chunk_sizes() first.")
    if np.dtype(array.dtype).kind not in "fiu":
        raise InputError(f"{source} holds {array.dtype} values. Vectors must be numbers, such as float32.")
    _check_shape(source, array.shape)
    if labels is not None:
        source = replace(source, labels=None if isinstance(labels, str) else np.asarray(labels, object), stamp=None)
    length, stamp, parts = _part_length(*array.shape), source.stamp or uuid.uuid4().hex, []
    if is_instance(array, "dask.array", "Array"):
        import dask

        (array,) = dask.optimize(array.rechunk((length, -1)))
        layer = dict(array.__dask_graph__())
    for number, names in enumerate(replace(source, axes=None).row_names(length)):
        data = TaskRef((array.name, number, 0)) if layer else source.rows(names.rows)
        fields = data, names, str(source), names.rows.start, cosine
        reader = Task(None, VectorReader, *fields) if layer else VectorReader(*fields)
        parts.append(Part(reader, names.rows.stop - names.rows.start, fingerprint(stamp, number, length), names))
    return Faces((array.shape[1], 1), parts, source.origin, layer=layer, fallible=True)


def open_embeddings(source: Any, columns: Columns, labels: Any, cosine: bool) -> Faces | None:
    """None if the source is not embeddings. `labels` is a label for each row, or "none"."""
    if isinstance(source, str | os.PathLike):
        location = Location.of(source)
        if not glob.has_magic(location.path):
            check_present(location)
        if (groups := row_groups(location, replace(columns, labelled=labels is None))) is not None:
            return _from_parquet(location, groups, cosine)
        try:
            found = _in_file(location)
        except array_files.NoSuchArrayError:
            return None
    elif is_instance(source, "xarray", "DataArray"):
        ids, own = (source[name].values if name in source.coords else None for name in ("id", "label"))
        found = ArraySource(source.data, source.data.__getitem__, ids, own)
    elif is_instance(source, "xarray", "Dataset"):
        return open_embeddings(source["vector"], columns, labels, cosine) if "vector" in source else None
    else:
        plain = not hasattr(source, "dtype") and (not isinstance(source, list | tuple) or np.ndim(source[:1]) == 2)
        source = np.asarray(source) if plain else source
        found = ArraySource(source, source.__getitem__)
    return _from_array(found, labels, cosine) if found and len(getattr(found.array, "shape", ())) == 2 else None


def _in_file(location: Location) -> ArraySource | None:
    if location.suffix == ".npy":
        return array_files.open_npy(location)
    if location.suffix == ".npz":
        return array_files.open_npz(location, "vectors")
    is_zarr = any((location / name).exists() for name in (ZARR_ROOT, ".zarray", ".zgroup"))
    return array_files.open_zarr(location, "vectors") if is_zarr and not find_record(location) else None
