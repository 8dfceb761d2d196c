"""Names for the kinds of array that pass between layers."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

FloatArray = NDArray[Any]  # float32 or float64; NumPy's stubs cannot follow arithmetic on a union of them
IndexArray = NDArray[np.integer[Any]]
BoolArray = NDArray[np.bool_]
GreyArray = NDArray[np.uint8]

Size = tuple[int, int]
"""A pixel grid, as (width, height). Pixels are numbered row by row."""


def transposed(matrix: GreyArray, tile: int = 256) -> GreyArray:
    """Return a contiguous transpose, copied in tiles that stay in the cache."""
    result = np.empty(matrix.shape[::-1], matrix.dtype)
    for row in range(0, matrix.shape[0], tile):
        for column in range(0, matrix.shape[1], tile):
            rows, columns = slice(row, row + tile), slice(column, column + tile)
            result[columns, rows] = matrix[rows, columns].T
    return result


def runs(count: int, length: int) -> list[slice]:
    """Cut `range(count)` into consecutive slices of `length`; the last may be shorter."""
    return [slice(start, min(start + length, count)) for start in range(0, count, length)]


def float_tile(values: NDArray[Any], multiple: int) -> FloatArray:
    """Pad (row, face) to a multiple of faces, since BLAS rounds the faces at a ragged edge differently."""
    tile = np.zeros((len(values), values.shape[1] + -values.shape[1] % multiple), np.float32)
    tile[:, : values.shape[1]] = values
    return tile


def grey_levels(levels: FloatArray) -> FloatArray:
    """Make estimates ready, in place, for the cast to 8 bits, which rounds down."""
    levels += 0.5
    return levels.clip(0, 255, out=levels)


def renumbered(rows: IndexArray) -> tuple[IndexArray, IndexArray]:
    """As `np.unique(rows, return_inverse=True)`, without its sort."""
    present = np.zeros(rows.max(initial=0) + 1, bool)
    present[rows] = True
    used, numbers = np.flatnonzero(present), np.empty(len(present), np.int32)
    numbers[used] = np.arange(len(used))
    return used, numbers[rows]


def random_turns(groups: IndexArray, random: np.random.Generator) -> IndexArray:
    """Number the members of each group from 0, in a random order."""
    order = random.permutation(len(groups))
    order = order[np.argsort(groups[order], kind="stable")]
    turns = np.empty_like(order)
    turns[order] = np.arange(len(order)) - np.searchsorted(groups[order], groups[order])
    return turns
