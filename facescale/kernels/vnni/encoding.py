"""The encoder's integer sums, 32 products to an instruction."""

from typing import Any

import numpy as np
from numba import njit
from numpy.typing import NDArray

from facescale.kernels.arrays import GreyArray
from facescale.kernels.vnni.instructions import LANES, encode_tile
from facescale.kernels.vnni.layout import aligned, interleaved, padded

_TILES = 4  # so that each cache line of pixel values is fetched once


def encode(
    values: GreyArray,
    table: NDArray[np.int16],
    weights: NDArray[np.int16],
    offsets: NDArray[np.int32],
    scales: NDArray[np.float32],
) -> NDArray[np.float32]:
    """See `Encoder.encode`."""
    panels = interleaved(weights, LANES)
    faces = values.shape[1]
    out = aligned((faces + -faces % LANES, len(panels) * LANES), np.float32)
    pairs = aligned((_TILES, panels.shape[1], LANES), np.int32)
    # Fresh, writable copies keep Numba to one compiled signature.
    offsets, scales = padded(offsets, LANES).copy(), padded(scales, LANES).copy()
    _encode(np.require(values, requirements=["C", "W"]), table.astype(np.int32), panels, offsets, scales, pairs, out)
    return np.ascontiguousarray(out[:faces, : len(weights)])


@njit(nogil=True, cache=True)
def _encode(values: Any, table: Any, panels: Any, offsets: Any, scales: Any, pairs: Any, out: Any) -> None:
    pixels, faces = values.shape
    steps = panels.shape[1]
    for start in range(0, faces, _TILES * LANES):
        count = min(_TILES * LANES, faces - start)
        for step in range(steps):
            # With an odd number of pixels, the last one is paired with itself at a weight of zero.
            low, high = values[2 * step, start:], values[min(2 * step + 1, pixels - 1), start:]
            for face in range(count):
                pairs[face >> 4, step, face & 15] = table[low[face]] | table[high[face]] << 16
        for panel in range(len(panels)):
            column = panel * LANES
            for tile in range((count + LANES - 1) // LANES):
                target = out[start + tile * LANES, column:]
                encode_tile(pairs[tile], panels[panel], steps, offsets[column:], scales[column:], target, out.shape[1])
