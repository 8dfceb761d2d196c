"""Turn the values of a face's chosen pixels into its vector."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from facescale.kernels.arrays import FloatArray, GreyArray, IndexArray, runs

Tables = NDArray[np.int16]
"""One or two values for each grey level, as (level, table). None is negative."""

LINEAR: Tables = np.arange(256, dtype=np.int16)[:, None]
"""The table that leaves grey levels as they are."""


def features(values: GreyArray, tables: Tables, dtype: type = np.float32) -> FloatArray:
    """Look values up. Shapes: (face, m) gives (face, m × table), with each pixel's features together."""
    if tables.shape[1] == 1 and np.array_equal(tables, LINEAR):
        return values.astype(dtype)
    return tables.astype(dtype).take(values, axis=0).reshape(len(values), values.shape[1] * tables.shape[1])


@dataclass(frozen=True, eq=False)
class Encoder:
    """The map `B (tables[values] − mean)`, with B rounded to 16-bit integers.

    Sums of integers are exact, so a face's vector does not depend on its block, on the BLAS in use
    or on the processor.
    """

    pixels: IndexArray  # (m,), ascending
    tables: Tables
    weights: NDArray[np.int16]  # (k, m × table)
    offsets: NDArray[np.int32]  # (k,)
    scales: NDArray[np.float32]  # (k,)

    @classmethod
    def rounding(cls, matrix: FloatArray, pixels: IndexArray, mean: FloatArray, tables: Tables = LINEAR) -> Encoder:
        """Round B as finely as 32-bit sums allow. Shapes: (k, m × table), (m,) and (m × table,)."""
        magnitudes = np.abs(matrix)
        # Rounding may add half a unit to each weight.
        room = (2**31 - 2) / int(tables.max()) - len(mean) / 2
        scales = np.maximum(magnitudes.max(axis=1) / 32766, magnitudes.sum(axis=1) / room)
        scales = np.maximum(scales * (1 + 1e-6), 1e-30).astype(np.float32)
        weights = np.rint(matrix / scales[:, None])
        offsets = np.rint((weights * mean).sum(axis=1))
        return cls(pixels, tables, weights.astype(np.int16), offsets.astype(np.int32), scales)

    @property
    def matrix(self) -> FloatArray:
        """B, as it was rounded."""
        return self.weights * self.scales[:, None].astype(np.float64)

    def encode(self, values: GreyArray, integers: bool = False) -> NDArray[np.float32]:
        """Shapes: (m, face) gives (face, k)."""
        if integers:
            from facescale.kernels.integer.encoding import encode

            return encode(values, self.tables, self.weights, self.offsets, self.scales)
        weights = self.weights.T.astype(np.float64)
        vectors = np.empty((values.shape[1], len(self.scales)), np.float32)
        for faces in runs(len(vectors), 256):
            vectors[faces] = features(values[:, faces].T, self.tables, np.float64) @ weights - self.offsets
        vectors *= self.scales
        return vectors
