"""The compiled loops of a mixture. Each face is worked out alone, in a fixed order."""

import numpy as np

from facescale.kernels.arrays import FloatArray, IndexArray
from facescale.kernels.vnni.compiling import compiled, inlined


@compiled()
def products(values: FloatArray, out: FloatArray) -> None:
    """The products of all pairs of rows, in the order of `np.tril_indices`. (m, face) gives (pair, face)."""
    pair = 0
    for first in range(len(values)):
        for second in range(first + 1):
            left, right, row = values[first], values[second], out[pair]
            for face in range(len(row)):
                row[face] = left[face] * right[face]
            pair += 1


@inlined
def _add_product(v: FloatArray, matrix: FloatArray, weight: float, out: FloatArray) -> None:
    """out += weight · v @ matrix, eight rows at a time."""
    for n in range(0, len(v), 8):
        m = matrix[n : n + 8]
        a, b, c, d, e, f, g, h = v[n], v[n + 1], v[n + 2], v[n + 3], v[n + 4], v[n + 5], v[n + 6], v[n + 7]
        for t in range(len(out)):
            first = a * m[0, t] + b * m[1, t] + c * m[2, t] + d * m[3, t]
            out[t] += weight * (first + e * m[4, t] + f * m[5, t] + g * m[6, t] + h * m[7, t])


@compiled()
def mix(
    values: FloatArray, weights: FloatArray, cleaning: FloatArray, maps: FloatArray, spare: FloatArray, out: FloatArray
) -> None:
    """Add each class's estimate, for the faces that give it weight.

    Shapes: (face, m), (class, face), (class or 0, m, m), (class, m, target), (m,) and (face, target). 8 divides m.
    """
    for number in range(len(maps)):
        for face in range(len(out)):
            if weights[number, face] > 0:
                seen = values[face]
                if len(cleaning):
                    for n in range(len(spare)):
                        spare[n] = 0
                    _add_product(seen, cleaning[number], np.float32(1), spare)
                    seen = spare
                _add_product(seen, maps[number], weights[number, face], out[face])


@compiled()
def spread(estimates: FloatArray, pixels: IndexArray, out: FloatArray) -> None:
    """Add (face, target) to these rows of (pixel, face)."""
    for start in range(0, len(estimates), 16):
        some = estimates[start : start + 16]
        for target in range(len(pixels)):
            row = out[pixels[target], start : start + 16]
            for face in range(len(some)):
                row[face] += some[face, target]
