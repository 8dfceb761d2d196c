"""Optimal recovery (Muresan and Parks): the best estimate of a signal from linear measurements of it.

For a class with mean μ and covariance Σ, and measurements f = F x with noise of variance σ²,

    x̂ = μ + Σ Fᵀ (F Σ Fᵀ + σ² I)⁻¹ (f − F μ)

The paper's Q is Σ⁻¹, which is never formed, because few faces leave Σ singular.
"""

import numpy as np

from facescale.kernels.arrays import FloatArray

_FLOOR = 1e-10  # of the mean measured variance: the least noise, which keeps a singular class solvable


def noisy(measured: FloatArray, noise: float | FloatArray) -> FloatArray:
    """F Σ Fᵀ + σ² I in float64. `noise` is one variance, or broadcasts against the diagonal."""
    result, diagonal = measured.astype(np.float64), np.arange(measured.shape[-1])
    floor = _FLOOR * result[..., diagonal, diagonal].mean(axis=-1, keepdims=True) + 1e-30
    result[..., diagonal, diagonal] += np.maximum(noise, floor)
    return result


def recovery_map(cross: FloatArray, measured: FloatArray, noise: float | FloatArray = 0.0) -> FloatArray:
    """The matrix that takes centred measurements to the centred estimate.

    `cross` is Σ Fᵀ, for the signal or for any linear function of it, and `measured` is F Σ Fᵀ.
    Shapes: (..., target, m) and (..., m, m) give (..., target, m).
    """
    return np.linalg.solve(noisy(measured, noise), cross.swapaxes(-1, -2)).swapaxes(-1, -2)


def remaining_variance(variance: FloatArray, cross: FloatArray, matrix: FloatArray) -> FloatArray:
    """Each target's variance once `matrix`, from `recovery_map`, has been applied. Gives (..., target)."""
    return np.maximum(variance - (cross * matrix).sum(axis=-1), 0)
