"""8-bit copies of vectors, with what bounds their error."""

from typing import Any, NamedTuple

import numpy as np

from facescale.kernels.arrays import FloatArray
from facescale.kernels.integer.compiling import compiled, inlined
from facescale.kernels.integer.instructions import PROBES
from facescale.kernels.integer.layout import aligned
from facescale.kernels.search.space import Space, Vectors

ROUNDING = 2.0**-20  # bounds a key's float32 error, relative to |p̂|² + |ĝ|²
_MIXES = 3


class Rounded(NamedTuple):
    codes: Any  # (face, k) int8, padded to whole groups of probes and whole words
    steps: Any  # the value of one unit of a code
    errors: Any  # |x − x̂|
    squares: Any  # |x̂|², lowered by the keys' rounding
    sums: Any  # of the codes
    trues: Any  # |x|², lowered likewise


def rounding(space: Space, vectors: Vectors, turned: bool, levels: int, steps: FloatArray | None = None) -> Rounded:
    count, width = vectors.values.shape
    codes = np.zeros((count + -count % PROBES, width + -width % 4), np.int8)
    rounded = Rounded(codes, np.zeros(count) if steps is None else steps, *np.empty((4, count)))
    spare = aligned((2, codes.shape[1]), np.float64)
    _round(vectors.values, vectors.factors, space.centre, space.scale, *spare, _MIXES * turned, levels, rounded)
    return rounded


@inlined
def _mix(source: Any, target: Any) -> None:
    """A rotation that shares each value between two. Repeated, it spreads the few large ones of eigenfaces."""
    half = len(source) // 2
    for j in range(half):
        a, b = source[j] * 0.5**0.5, source[half + j] * 0.5**0.5
        target[2 * j], target[2 * j + 1] = a + b, a - b


@compiled()
def _round(
    values: Any, factors: Any, centre: Any, scale: float, framed: Any, spare: Any, mixes: int, levels: int, out: Rounded
) -> None:
    """Turn each vector in the frame, and round it with its given step or, if that is zero, the finest for `levels`."""
    codes, steps, errors, squares, sums, trues = out
    magnitudes = framed.view(np.int64)
    for face in range(len(values)):
        for j in range(len(centre)):
            framed[j] = (values[face, j] * factors[face] - centre[j]) * scale
        for j in range(len(centre), len(framed)):
            framed[j] = 0
        for _ in range(mixes):
            _mix(framed, spare)
            _mix(spare, framed)
        step = steps[face]
        if step == 0:
            # Floats without their signs order as integers do, and an integer maximum is vectorised.
            peak = 0
            for j in range(len(framed)):
                peak = max(peak, magnitudes[j] & 0x7FFFFFFFFFFFFFFF)
            step = max(np.int64(peak).view(np.float64) / levels, 1e-18)
        inverse, error, square, total, true = 1 / step, 0.0, 0.0, 0.0, 0.0
        for j in range(len(framed)):
            code = np.rint(framed[j] * inverse)
            codes[face, j] = np.int32(code)
            error += (framed[j] - code * step) ** 2
            square += code * code
            total += code
            true += framed[j] ** 2
        steps[face], errors[face], sums[face] = step, np.sqrt(error), total
        squares[face], trues[face] = square * step * step * (1 - ROUNDING), true * (1 - 2 * ROUNDING)
