"""Turn the values of a face's chosen pixels into its vector."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from facescale.kernels.arrays import FloatArray, GreyArray, IndexArray, runs

LINEAR = np.arange(256, dtype=np.int16)
"""The table that leaves grey levels as they are."""


@dataclass(frozen=True, eq=False)
class Encoder:
    """The map `B (table[values] − mean)`, with B rounded to 16-bit integers.

    Sums of integers are exact, so a face's vector does not depend on its block, on the BLAS in use
    or on the processor.
    """

    pixels: IndexArray  # (m,), ascending
    table: NDArray[np.int16]  # (256,), not negative
    weights: NDArray[np.int16]  # (k, m)
    offsets: NDArray[np.int32]  # (k,)
    scales: NDArray[np.float32]  # (k,)

    @classmethod
    def rounding(
        cls, matrix: FloatArray, pixels: IndexArray, mean: FloatArray, table: NDArray[np.int16] = LINEAR
    ) -> "Encoder":
        """Round B as finely as 32-bit sums allow. Shapes: (k, m), (m,) and (m,)."""
        magnitudes = np.abs(matrix)
        # Rounding may add half a unit to each weight.
        room = (2**31 - 2) / int(table.max()) - len(pixels) / 2
        scales = np.maximum(magnitudes.max(axis=1) / 32766, magnitudes.sum(axis=1) / room)
        scales = np.maximum(scales * (1 + 1e-6), 1e-30).astype(np.float32)
        weights = np.rint(matrix / scales[:, None])
        offsets = np.rint((weights * mean).sum(axis=1))
        return cls(pixels, table, weights.astype(np.int16), offsets.astype(np.int32), scales)

    def encode(self, values: GreyArray, integers: bool = False) -> NDArray[np.float32]:
        """Shapes: (m, face) gives (face, k)."""
        if integers:
            from facescale.kernels.vnni.encoding import encode

            return encode(values, self.table, self.weights, self.offsets, self.scales)
        weights, table = self.weights.T.astype(np.float64), self.table.astype(np.float64)
        linear = np.array_equal(self.table, LINEAR)
        vectors = np.empty((values.shape[1], len(self.scales)), np.float32)
        for faces in runs(len(vectors), 256):
            levels = values[:, faces].astype(np.float64) if linear else table.take(values[:, faces])
            vectors[faces] = levels.T @ weights - self.offsets
        vectors *= self.scales
        return vectors
