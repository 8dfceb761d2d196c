"""Faces as a lazy xarray Dataset, and xarray and Dask arrays as faces."""

import uuid
import weakref
from dataclasses import dataclass
from typing import Any

import dask.array
import numpy as np
import xarray as xr
from dask.task_spec import Task, TaskRef

from facescale.errors import InputError
from facescale.kernels.arrays import GreyArray, Size, transposed
from facescale.sources.arrays import ArrayReader, ArraySource
from facescale.sources.faces import Faces, Part, Reader

_issued: "weakref.WeakValueDictionary[str, _Issued]" = weakref.WeakValueDictionary()


@dataclass(frozen=True, eq=False)
class _Issued:
    """The faces behind a Dask array that was made here. The array's graph keeps this alive."""

    faces: Faces
    ids: Any
    labels: Any

    def __reduce__(self) -> Any:
        return tuple, ()  # a worker has no use for it


def _images(reader: Reader, size: Size, issued: object = None) -> GreyArray:
    return transposed(reader.read().values).reshape(-1, size[1], size[0])


def to_dataset(faces: Faces) -> xr.Dataset:
    """`image` is read only when it is computed."""
    names = faces.names()
    ids, labels = (names[column].to_numpy(zero_copy_only=False) for column in ("id", "label"))
    issued = _Issued(faces, ids.copy(), labels.copy())
    name = f"faces-{uuid.uuid4().hex}"
    _issued[name] = issued
    tasks = {
        (name, number, 0, 0): Task((name, number, 0, 0), _images, part.reader, faces.size, issued)
        for number, part in enumerate(faces.parts)
    }
    chunks = tuple(part.count for part in faces.parts), (faces.size[1],), (faces.size[0],)
    image = dask.array.Array({**faces.layer, **tasks}, name, chunks, meta=np.empty((0, 0, 0), np.uint8))
    coordinates = {
        "id": xr.Variable("face", ids, fastpath=True),
        "label": xr.Variable("face", labels, fastpath=True),
    }
    return xr.Dataset({"image": (("face", "y", "x"), image)}, coordinates)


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
    return ArraySource(images.data, images.data.__getitem__, ids, labels)


def from_dask(source: ArraySource, size: Size | None, white: float | None) -> Faces:
    """An untouched array from `to_dataset` is read by its own readers. Any other has its blocks computed."""
    issued = _issued.get(source.array.name)
    if issued and size in (None, issued.faces.size) and white is None and _same_names(source, issued):
        return issued.faces
    if np.isnan(source.array.shape).any():
        raise InputError("The Dask array's length is unknown. Call its compute_chunk_sizes() first.")
    layout, length = source.plan(size, white)
    array = source.array.rechunk((length, *[-1] * (source.array.ndim - 1)))
    (array,) = dask.optimize(array)
    parts = []
    for number, names in enumerate(source.row_names(length)):
        reader = Task(None, ArrayReader, TaskRef((array.name, number, *[0] * (array.ndim - 1))), layout, names)
        parts.append(Part(reader, names.rows.stop - names.rows.start, uuid.uuid4().hex, names))
    return Faces(layout.size, parts, _origin(source.array), layer=dict(array.__dask_graph__()), decoded=False)


def _same_names(source: ArraySource, issued: _Issued) -> bool:
    pairs = (source.ids, issued.ids), (source.labels, issued.labels)
    return all(given is not None and np.array_equal(given, own) for given, own in pairs)


def _origin(array: Any) -> Any:
    """The source that a changed array still reads from, which no output may replace."""
    return next((_issued[name].faces.origin for name in array.dask.layers if name in _issued), None)
