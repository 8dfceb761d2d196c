"""Turn numbers of any type and range into 8-bit grey levels."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from facescale.kernels.arrays import GreyArray

_OVERSHOOT = 0.25  # of white: how far resizing may have pushed a float out of range


class RangeError(ValueError):
    """The values of one face do not show what white is. This reads on from the face's name."""

    def __init__(self, row: int, low: float, high: float) -> None:
        super().__init__(
            f"has values from {low:g} to {high:g}. "
            "Black must be 0. Give the value of white with --white, such as --white 65535."
        )
        self.row = row


def levels(rows: NDArray[Any], white: float | None) -> GreyArray:
    """Finite faces along the first axis. Without `white`, it is 1 for a face of fractions and 255 for any other."""
    if rows.dtype == np.uint8 and white in (None, 255):
        return rows
    flat = rows.reshape(len(rows), -1).astype(np.result_type(rows, np.float32), copy=False)
    low, high = flat.min(axis=1), flat.max(axis=1)
    whites = np.full(len(rows), white or 255, flat.dtype)
    if white is None and rows.dtype.kind == "f":
        # Each face is judged alone, so the result cannot depend on the chunking.
        small = np.flatnonzero(high <= 1 + _OVERSHOOT)
        whites[small[(flat[small] % 1).any(axis=1)]] = 1
    room = whites * _OVERSHOOT * (rows.dtype.kind == "f")
    # Values below black in a face that never nears white are standardised, not overshooting.
    wrong = ~((low >= -np.minimum(room, high * _OVERSHOOT)) & (high <= whites + room))
    if wrong.any():
        row = int(wrong.argmax())
        raise RangeError(row, low[row], high[row])
    scaled = flat * (255 / whites[:, None])
    return np.rint(scaled, out=scaled).clip(0, 255, out=scaled).astype(np.uint8).reshape(rows.shape)
