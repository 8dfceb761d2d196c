"""Leading eigenvectors of a matrix that can only be multiplied by, in a few passes (block Krylov)."""

from typing import NamedTuple

import numpy as np

from facescale.kernels.arrays import FloatArray
from facescale.kernels.eigenfaces import Half

_BLOCKS = 3  # kept between passes; the best combinations of older ones replace them
_TOLERANCE = 1e-3  # of a residual, relative to its eigenvalue, whose own error is about the square


class Subspace(NamedTuple):
    """An orthonormal basis of estimated eigenvectors, and the block to multiply next."""

    values: FloatArray
    basis: FloatArray
    products: FloatArray  # the matrix times `basis`
    residuals: FloatArray
    block: FloatArray

    @classmethod
    def start(cls, side: int, width: int) -> Subspace:
        block = np.linalg.qr(np.random.default_rng(0).standard_normal((side, min(width, side))))[0]
        return cls(np.empty(0), block[:, :0], block[:, :0], np.empty(0), block)

    def extended(self, product: FloatArray, width: int) -> Subspace:
        """Take in the matrix times `block`."""
        basis, products = np.hstack([self.basis, self.block]), np.hstack([self.products, product])
        projected = basis.T @ products
        values, rotation = np.linalg.eigh((projected + projected.T) / 2)
        values, rotation = values[::-1][: _BLOCKS * width], rotation[:, ::-1][:, : _BLOCKS * width]
        basis, products = basis @ rotation, products @ rotation
        block = products[:, :width] - basis[:, :width] * values[:width]
        residuals = np.linalg.norm(block, axis=0)
        block = block[:, : len(basis) - basis.shape[1]]
        for _ in range(2):  # once leaves rounding errors as large as a small residual
            block = np.linalg.qr(block - basis @ (basis.T @ block))[0]
        return Subspace(values, basis, products, residuals, block)

    def settled(self, floor: float, largest: float) -> bool:
        """Whether every eigenvalue from `floor` up is found, as far as float32 products allow."""
        values = self.values[: len(self.residuals)]
        return bool((self.residuals <= _TOLERANCE * values + 1e-6 * largest)[values >= floor].all())

    def half(self, width: int) -> Half:
        return Half(self.values[:width], self.basis[:, :width])
