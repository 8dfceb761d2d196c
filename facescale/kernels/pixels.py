"""Pillow's Lanczos filter and PNG's row filters, for many faces at once and with the same bits.

Each innermost loop runs across faces or rows that do not depend on each other, so it becomes vector instructions.
"""

import functools

import numpy as np
from numba import int16, int32, uint8
from numpy.typing import NDArray

from facescale.kernels.arrays import GreyArray, Size
from facescale.kernels.integer.compiling import compiled

_BITS = 22  # of a weight's fraction
_LOBES = 3
_LANES = 1024  # summed at a time, within the fastest cache


@functools.lru_cache(maxsize=2048)
def _lanczos(before: int, after: int) -> tuple[NDArray[np.int64], NDArray[np.int32]]:
    """For each output pixel, its first input pixel and the weights from there on."""
    stretch = max(before / after, 1)
    centres = (np.arange(after) + 0.5) * (before / after)
    starts = np.maximum(centres - _LOBES * stretch + 0.5, 0).astype(np.int64)
    stops = np.minimum(centres + _LOBES * stretch + 0.5, before).astype(np.int64)
    taps = starts[:, None] + np.arange((stops - starts).max())
    distances = (taps - centres[:, None] + 0.5) / stretch
    weights = np.sinc(distances) * np.sinc(distances / _LOBES) * (taps < stops[:, None]) * (abs(distances) < _LOBES)
    weights *= (1 << _BITS) / weights.sum(axis=1, keepdims=True)
    return starts, (weights + np.copysign(0.5, weights)).astype(np.int32)


@compiled()
def _convolve(
    rows: GreyArray, starts: NDArray[np.int64], weights: NDArray[np.int32], sums: NDArray[np.int32], out: GreyArray
) -> None:
    for first in range(0, rows.shape[1], _LANES):
        lanes = min(_LANES, rows.shape[1] - first)
        for row in range(len(out)):
            for lane in range(lanes):
                sums[lane] = 1 << (_BITS - 1)
            for tap in range(weights.shape[1]):
                weight = weights[row, tap]
                if weight:
                    values = rows[starts[row] + tap, first:]
                    for lane in range(lanes):
                        sums[lane] += int32(values[lane]) * weight
            result = out[row, first:]
            for lane in range(lanes):
                result[lane] = min(max(int32(sums[lane] >> _BITS), int32(0)), int32(255))


def _resampled(array: GreyArray, length: int) -> GreyArray:
    """Resize the first axis."""
    if len(array) == length:
        return array
    rows = np.require(array, requirements=["C", "W"]).reshape(len(array), -1)
    out = np.empty((length, rows.shape[1]), np.uint8)
    _convolve(rows, *_lanczos(len(rows), length), np.empty(_LANES, np.int32), out)
    return out.reshape(length, *array.shape[1:])


def resized(faces: GreyArray, size: Size) -> GreyArray:
    """Resize (face, y, x). The result is a view of pixel-major memory."""
    narrow = _resampled(faces.transpose(2, 1, 0), size[0])
    return _resampled(narrow.transpose(1, 0, 2), size[1]).transpose(2, 0, 1)


@compiled()
def _unfilter(lines: GreyArray, step: int, out: GreyArray) -> None:
    """`out` begins with a row of zeros, and each of its rows with a pixel of zeros."""
    for y in range(lines.shape[0]):
        kinds = lines[y, 0]
        for x in range(lines.shape[1] - 1):
            given, result = lines[y, x + 1], out[y + 1, x + step]
            lefts, aboves, corners = out[y + 1, x], out[y, x + step], out[y, x]
            for face in range(len(kinds)):
                left, above, corner, kind = int16(lefts[face]), int16(aboves[face]), int16(corners[face]), kinds[face]
                down, across = int16(above - corner), int16(left - corner)
                to_left, to_above, to_corner = abs(down), abs(across), abs(int16(down + across))
                guess = above if to_above <= to_corner else corner
                guess = left if to_left <= min(to_above, to_corner) else guess
                guess = int16((left + above) >> 1) if kind == 3 else guess
                guess = above if kind == 2 else guess
                guess = left if kind == 1 else guess
                guess = int16(0) if kind == 0 else guess
                result[face] = uint8(given[face] + guess)


def unfiltered(lines: GreyArray, channels: int) -> GreyArray:
    """Undo section 9 of the PNG specification. Shapes: (y, 1 + byte, face) gives (y, x, channel, face)."""
    height, length, faces = lines.shape
    out = np.zeros((height + 1, length - 1 + channels, faces), np.uint8)
    _unfilter(lines, channels, out)
    return out[1:, channels:].reshape(height, -1, channels, faces)


@compiled()
def _weigh(colours: GreyArray, out: GreyArray) -> None:
    for y in range(out.shape[0]):
        for x in range(out.shape[1]):
            red, green, blue, result = colours[y, x, 0], colours[y, x, 1], colours[y, x, 2], out[y, x]
            for face in range(len(result)):
                result[face] = int32(red[face] * 19595 + green[face] * 38470 + blue[face] * 7471 + 0x8000) >> 16


def luma(colours: GreyArray) -> GreyArray:
    """ITU-R 601 grey. Shapes: (y, x, channel, face) gives (y, x, face)."""
    out = np.empty((*colours.shape[:2], colours.shape[3]), np.uint8)
    _weigh(np.ascontiguousarray(colours), out)
    return out
