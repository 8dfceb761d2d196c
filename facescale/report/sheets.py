"""Faces side by side, as one picture."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from facescale.kernels.arrays import FloatArray, GreyArray, IndexArray

GAP = 2  # pixels between faces
_MARK = (235, 80, 30)


def sheet(faces: Sequence[Any] | GreyArray, columns: int) -> GreyArray:
    """Grey or RGB faces of one size in rows, as (y, x, colour)."""
    (height, width), rows = np.shape(faces[0])[:2], -(-len(faces) // columns)
    result = np.full((rows * (height + GAP) - GAP, columns * (width + GAP) - GAP, 3), 255, np.uint8)
    for number, face in enumerate(faces):
        top, left = number // columns * (height + GAP), number % columns * (width + GAP)
        result[top : top + height, left : left + width] = np.atleast_3d(face)
    return result


def stretched(eigenface: FloatArray) -> GreyArray:
    """With zero as middle grey."""
    return np.rint(127.5 + 127.5 * eigenface / np.abs(eigenface).max()).astype(np.uint8)


def marked(face: FloatArray, pixels: IndexArray) -> GreyArray:
    """A face in RGB, with these pixels picked out."""
    result = np.repeat(np.rint(face).clip(0, 255).astype(np.uint8)[..., None], 3, axis=2)
    result.reshape(-1, 3)[pixels if len(pixels) < face.size else []] = _MARK
    return result
