"""Encode arrays of images, keeping their kind: NumPy, Dask or xarray."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from facescale.kernels.arrays import FloatArray, Size, runs
from facescale.kernels.encoding import Encoder
from facescale.kernels.processor import use_integers
from facescale.runtime.runner import map_here
from facescale.sources.arrays import Layout
from facescale.sources.opening import Reading, in_memory, is_instance

_RUN = 4096


def encode_any(images: Any, encoder: Encoder, size: Size, reading: Reading) -> Any:
    if is_instance(images, "xarray", "Dataset", "DataArray"):
        import xarray as xr

        from facescale.sources.datasets import images_of

        images = images_of(images)
        face = images.dims[0]
        kept = {name: values for name, values in images.coords.items() if set(values.dims) <= {face}}
        return xr.DataArray(encode_any(images.data, encoder, size, reading), kept, (face, "component"), "vector")
    array = in_memory(images).array
    if array.ndim == 2:
        return encode_any(array[None], encoder, size, reading)[0]
    layout, work = (
        Layout.of(array, "the array", size, reading.white),
        array.shape[0] * 4 * encoder.weights.size,
    )
    empty = np.empty((0, len(encoder.scales)), np.float32)
    if is_instance(array, "dask.array", "Array"):
        import dask

        array = array.rechunk(dict.fromkeys(range(1, array.ndim), -1))
        shape = {"drop_axis": list(range(2, array.ndim)), "chunks": (array.chunks[0], empty.shape[1:])}
        return array.map_blocks(_encode, dask.delayed(encoder, traverse=False), layout, work, 0, **shape, meta=empty)
    results = map_here(lambda run: _encode(array[run], encoder, layout, work, run.start), runs(array.shape[0], _RUN))
    return np.concatenate([empty, *results])


def _encode(rows: NDArray[Any], encoder: Encoder, layout: Layout, work: int, first: int) -> FloatArray:
    return encoder.encode(layout.values(rows, first, encoder.pixels), use_integers(work))
