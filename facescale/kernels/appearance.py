"""A class of whole faces, from which any pixels can be recovered given any others."""

import functools
from dataclasses import dataclass

import numpy as np

from facescale.kernels.arrays import FloatArray, GreyArray, IndexArray, Size, runs
from facescale.kernels.eigenfaces import Eigenfaces
from facescale.kernels.recovery import recovery_map

# As shares of the grid's side. Few faces show false correlations between distant pixels, so these fade.
_REACH, _GRAIN = 0.6, 0.025
_NOISE = 0.02  # the grain's variance, as a share of a pixel's mean variance
_STEPS = 1 << 14  # in the table that takes a scale back to grey levels


def separations(left: IndexArray, right: IndexArray, size: Size) -> FloatArray:
    """The distance between each pair of pixels, as a share of the grid's mean side."""
    (top, start), (bottom, end) = (np.array(np.divmod(pixels, size[0]), np.float32) for pixels in (left, right))
    return np.sqrt(((top[:, None] - bottom) ** 2 + (start[:, None] - end) ** 2) / np.float32(size[0] * size[1]))


@dataclass(frozen=True, eq=False)
class Appearance:
    """Faces as `mean + factor @ z`, in grey levels or on another rising scale, plus a fine grain."""

    size: Size
    scale: FloatArray  # (level,)
    mean: FloatArray  # (pixel,)
    factor: FloatArray  # (pixel, rank)

    @classmethod
    def of(cls, faces: Eigenfaces, size: Size, scale: FloatArray | None = None) -> Appearance:
        scale = np.arange(256, dtype=np.float32) if scale is None else scale
        return cls(size, scale, faces.mean.astype(np.float32), faces.factor().astype(np.float32))

    @functools.cached_property
    def grain(self) -> float:
        return _NOISE * float(np.einsum("ij,ij->i", self.factor, self.factor).mean()) + 1e-9

    def covariance(self, left: IndexArray, right: IndexArray) -> FloatArray:
        apart = separations(left, right, self.size)
        shared = self.factor[left] @ self.factor[right].T
        return shared * np.exp(apart / -_REACH) + self.grain * np.exp(apart / -_GRAIN)

    def recovery(self, wanted: IndexArray, measured: IndexArray, matrix: FloatArray | None = None) -> FloatArray:
        """The map from centred `measured` pixels to centred `wanted` ones, or to `matrix` times them."""
        cross = np.concatenate([self.covariance(wanted[run], measured) for run in runs(len(wanted), 2048)])
        return recovery_map(cross if matrix is None else matrix @ cross, self.covariance(measured, measured))

    def draws(self, count: int, pixels: IndexArray) -> GreyArray:
        """The same random members of the class every time, at these pixels. Gives (pixel, face)."""
        random = np.random.default_rng(0)
        values = self.factor[pixels] @ random.standard_normal((self.factor.shape[1], count), np.float32)
        values += self.mean[pixels, None] + np.sqrt(self.grain) * random.standard_normal(values.shape, np.float32)
        steps, step = np.linspace(self.scale[0], self.scale[-1], _STEPS, retstep=True)
        levels = np.searchsorted((self.scale[1:] + self.scale[:-1]) / 2, steps).astype(np.uint8)
        return levels.take(np.rint((values - self.scale[0]) / np.float32(step)).astype(np.int32), mode="clip")
