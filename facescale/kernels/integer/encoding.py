"""The encoder's integer sums in vector registers."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from facescale.kernels.arrays import GreyArray
from facescale.kernels.integer.compiling import compiled
from facescale.kernels.integer.emitting import LANES
from facescale.kernels.integer.instructions import encode_one, encode_two, pair_up
from facescale.kernels.integer.layout import aligned, interleaved, padded

_FACES = 2 * LANES  # looked up at a time


def encode(
    values: GreyArray,
    tables: NDArray[np.int16],
    weights: NDArray[np.int16],
    offsets: NDArray[np.int32],
    scales: NDArray[np.float32],
) -> NDArray[np.float32]:
    """See `Encoder.encode`."""
    panels, faces = interleaved(weights, LANES), values.shape[1]
    terms = np.stack([padded(term, LANES).view(np.int32).reshape(-1, LANES) for term in (-offsets, scales)], axis=1)
    # Fresh or writable arrays keep Numba to one compiled signature.
    values = np.require(padded(values, 1, _FACES) if faces < _FACES else values, requirements=["C", "W"])
    out = aligned((values.shape[1], len(panels) * LANES), np.float32)
    _encode(values, tables.T.copy(), panels, terms, aligned((panels.shape[1], _FACES), np.int32), out)
    return np.ascontiguousarray(out[:faces, : len(weights)])


@compiled(fastmath=False)
def _encode(values: Any, tables: Any, panels: Any, terms: Any, pairs: Any, out: Any) -> None:
    pixels, faces = values.shape
    for start in range(0, faces, _FACES):
        face = min(start, faces - _FACES)  # the last run overlaps the one before
        for step in range(len(pairs)):
            # With one table and an odd number of pixels, the last is paired with itself at a weight of zero.
            low, high = (step, step) if len(tables) == 2 else (2 * step, min(2 * step + 1, pixels - 1))
            pair_up(values, low, high, face, tables, pairs, step)
        for panel in range(0, len(panels) - 1, 2):
            for first in range(0, _FACES, LANES // 2):
                encode_two(pairs, first, panels, panel, terms, out, face + first)
        for first in range(0, _FACES * (len(panels) % 2), LANES):
            encode_one(pairs, first, panels, len(panels) - 1, terms, out, face + first)
