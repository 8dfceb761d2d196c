"""Faces as a lazy xarray Dataset, and xarray and Dask arrays as faces."""

import uuid
import weakref
from dataclasses import dataclass, replace
from typing import Any

import dask.array
import numpy as np
import xarray as xr
from dask.task_spec import List, Task, TaskRef

from facescale.errors import InputError
from facescale.kernels.arrays import GreyArray, Size, transposed
from facescale.sources.arrays import ArrayReader, ArraySource
from facescale.sources.axes import named_axes
from facescale.sources.faces import Faces, Part, Reader
from facescale.sources.geometry import refitted
from facescale.sources.selection import renamed, subset

_issued: weakref.WeakValueDictionary[str, _Issued] = weakref.WeakValueDictionary()


@dataclass(frozen=True, eq=False)
class _Issued:
    """The faces behind a Dask array that was made here. The array's graph keeps this alive."""

    faces: Faces
    ids: Any
    labels: Any

    def __reduce__(self) -> Any:
        return tuple, ()  # a worker has no use for it


class _Images(dask.array.Array):
    """Picking faces from this array gives another like it. Any other operation gives a plain array and a new name."""

    def __getitem__(self, index: Any) -> Any:
        issued, (first, *others) = _issued.get(self.name), index if isinstance(index, tuple) and index else (index,)
        whole = len(others) < 3 and all(
            axis is ... or (isinstance(axis, slice) and axis == slice(None)) for axis in others
        )
        if issued and whole and isinstance(first, slice | list | np.ndarray):
            rows = np.arange(len(self))[first]
            if rows.ndim == 1 and len(rows):
                return _issue(subset(issued.faces, rows), issued.ids[rows], issued.labels[rows])
        return super().__getitem__(index)

    def copy(self) -> Any:
        return _Images(self.dask, self.name, self.chunks, meta=self)


def _images(reader: Reader, size: Size, issued: object = None) -> GreyArray:
    return transposed(reader.read().values).reshape(-1, size[1], size[0])


def _issue(faces: Faces, ids: Any, labels: Any) -> _Images:
    name = f"faces-{uuid.uuid4().hex}"
    _issued[name] = issued = _Issued(faces, ids, labels)
    tasks = {
        (name, number, 0, 0): Task((name, number, 0, 0), _images, part.reader, faces.size, issued)
        for number, part in enumerate(faces.parts)
    }
    chunks = tuple(part.count for part in faces.parts), (faces.size[1],), (faces.size[0],)
    return _Images({**faces.layer, **tasks}, name, chunks, meta=np.empty((0, 0, 0), np.uint8))


def to_dataset(faces: Faces) -> xr.Dataset:
    """`image` is read only when it is computed."""
    names = faces.names()
    ids, labels = (names[column].to_numpy(zero_copy_only=False) for column in ("id", "label"))
    coordinates = {
        "id": xr.Variable("face", ids, fastpath=True),
        "label": xr.Variable("face", labels, fastpath=True),
    }
    image = _issue(replace(faces, report={}), ids.copy(), labels.copy())
    return xr.Dataset({"image": (("face", "y", "x"), image)}, coordinates, faces.report)


def images_of(data: xr.Dataset | xr.DataArray) -> xr.DataArray:
    """The images, with the face axis first and colour last."""
    if isinstance(data, xr.Dataset):
        name = next((name for name in ("image", "images") if name in data), None)
        if name is None:
            raise InputError(f"The Dataset has {list(data)}, and needs `image` with the dimensions face, y and x.")
        data = data.set_coords([other for other in ("id", "label") if other in data])[name]
    if {"y", "x"} <= set(data.dims):
        data = data.expand_dims("face") if data.ndim == 2 else data
        return data.transpose("face", "y", "x", ...) if "face" in data.dims else data.transpose(..., "y", "x")
    return data


def from_xarray(data: xr.Dataset | xr.DataArray) -> ArraySource:
    images = images_of(data)
    ids, labels = (np.atleast_1d(images[name].values) if name in images.coords else None for name in ("id", "label"))
    axes = named_axes(images.shape, images.dims, "the array")
    return ArraySource(images.data, images.data.__getitem__, ids, labels, axes=axes)


def from_dask(source: ArraySource, size: Size | None, white: float | None) -> Faces:
    """An array from `to_dataset`, or a selection of one, is read by its own readers. Any other is computed."""
    issued, axes = _issued.get(source.array.name), source.axes
    if issued and size in (None, issued.faces.size) and white is None and axes and axes.names == ("face", "y", "x"):
        if _same_names(source, issued):
            return issued.faces
        return renamed(issued.faces, source.row_names(source.count)[0]())
    layout, length, _ = source.plan(size, white)
    axis, ndim = layout.axes.stored, source.array.ndim
    (array,) = dask.optimize(source.array.rechunk([length if other == axis else -1 for other in range(ndim)]))
    parts = []
    for number, names in enumerate(source.row_names(length)):
        block = TaskRef((array.name, *[number * (other == axis) for other in range(ndim)]))
        reader = Task(None, ArrayReader, List(block), layout, names)
        parts.append(Part(reader, names.rows.stop - names.rows.start, uuid.uuid4().hex, names))
    faces = Faces(
        layout.size, parts, layer=dict(array.__dask_graph__()), decoded=False, fallible=array.dtype.kind == "f"
    )
    # A changed array still reads from its source, which no output may replace.
    before = next((_issued[name].faces for name in source.array.dask.layers if name in _issued), None)
    if before is None:
        return faces
    framed = (layout.axes.length("x"), layout.axes.length("y")) == before.size
    geometry = refitted(before.geometry, layout.size) if framed else None
    return replace(faces, origin=before.origin, geometry=geometry, marks=before.marks)


def _same_names(source: ArraySource, issued: _Issued) -> bool:
    pairs = (source.ids, issued.ids), (source.labels, issued.labels)
    return all(given is not None and np.array_equal(given, own) for given, own in pairs)
