"""Memory laid out for 64-byte vector loads."""

from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray


def aligned(shape: tuple[int, ...], dtype: DTypeLike) -> NDArray[Any]:
    """An uninitialised array that starts on a cache line."""
    length = int(np.prod(shape)) * np.dtype(dtype).itemsize
    raw = np.empty(length + 64, np.uint8)
    start = -raw.ctypes.data % 64
    return raw[start : start + length].view(dtype).reshape(shape)


def padded(array: NDArray[Any], *multiples: int) -> NDArray[Any]:
    """`array` with zeros added until each axis is a multiple of the given length."""
    widths = [(0, -length % multiple) for length, multiple in zip(array.shape, multiples, strict=True)]
    return np.pad(array, widths) if any(after for _, after in widths) else array


def interleaved(rows: NDArray[Any], group: int) -> NDArray[np.int32]:
    """Lay rows out as (group of rows, 32-bit word, row in the group), padded with zeros."""
    words = np.ascontiguousarray(padded(rows, group, 4 // rows.itemsize)).view(np.int32)
    result = aligned((len(words) // group, words.shape[1], group), np.int32)
    result[:] = words.reshape(len(result), group, -1).transpose(0, 2, 1)
    return result
