"""Tell faces from other images by a likelihood ratio, with brightness and contrast factored out.

Brightness goes by subtracting the mean of a few pixels, and contrast by judging only the direction of what is
left. Faces are a Gaussian class. Other images are one of two, a smooth one and a rough one.
"""

from dataclasses import dataclass

import numpy as np

from facescale.kernels.appearance import separations
from facescale.kernels.arrays import BoolArray, FloatArray, GreyArray, IndexArray, Size, runs
from facescale.kernels.encoding import Encoder, features
from facescale.kernels.metric import Tone

PIXELS = 64
_TABLES = Tone(16, False).tables(np.zeros(1, np.uint8))
_GENERIC = 0.3  # how much of the smooth class is mixed into that of faces, which few people understate
_BLANK = 1.0  # in squared table units: less contrast than this is rounding


@dataclass(frozen=True, eq=False)
class Screen:
    encoder: Encoder  # a face's coordinates in both classes, and last its product with the mean face
    forms: FloatArray  # (coordinate, 4): from their squares to the faces', smooth, rough and plain squared lengths
    limits: FloatArray  # the ratio's constant term, the least ratio of a face, and the least squared length

    @classmethod
    def fitted(cls, values: GreyArray, pixels: IndexArray, size: Size) -> "Screen":
        """A screen that refuses only blank frames until it is given a limit. `values` is (pixel, face)."""
        count = len(pixels)
        flat = np.linalg.svd(np.ones((1, count)))[2][1:].T
        apart = separations(pixels, pixels, size).astype(np.float64)
        smooth = flat.T @ (np.exp(-apart) + 0.003 * np.eye(count)) @ flat
        spreads, basis = np.linalg.eigh(smooth / np.trace(smooth))
        basis = flat @ basis
        generic = np.stack([spreads, np.einsum("ij,ij->j", basis, np.exp(-apart / 0.03) @ basis)], axis=1)
        faces = features(values.T, _TABLES, np.float64) @ basis
        faces /= np.linalg.norm(faces, axis=1, keepdims=True) + _BLANK
        mean = faces.mean(axis=0)
        covariance = (faces - mean).T @ (faces - mean) / len(faces)
        covariance += np.diag(spreads) * _GENERIC * (np.trace(covariance) + 0.01)
        whitening = np.linalg.inv(np.linalg.cholesky(covariance))
        centre = whitening @ mean
        matrix = np.vstack([whitening, np.eye(count - 1), centre @ whitening]) @ basis.T
        forms = np.zeros((len(matrix), 4), np.float32)
        forms[: count - 1, 0], forms[count - 1 : -1, 3] = 1, 1
        forms[count - 1 : -1, 1:3] = np.exp(np.log(generic).mean(axis=0)) / generic
        free = max(count - 1, 1)
        constant = (free * (1 - np.log(free)) - centre @ centre - np.linalg.slogdet(covariance)[1]) / 2
        encoder = Encoder.rounding(matrix, pixels, np.zeros(count), _TABLES)
        return cls(encoder, forms, np.array([constant, -np.inf, _BLANK]))

    def refusing(self, ratio: float, contrast: float) -> "Screen":
        return Screen(self.encoder, self.forms, np.array([self.limits[0], ratio, max(contrast, _BLANK)]))

    def scores(self, values: GreyArray, integers: bool = False) -> tuple[FloatArray, FloatArray]:
        """Each image's log likelihood ratio, and its squared contrast. `values` is (pixel, face)."""
        sums, along = np.empty((values.shape[1], 4), np.float32), np.empty(values.shape[1], np.float32)
        for run in runs(len(sums), 2048):
            coordinates = self.encoder.encode(values[:, run], integers)
            along[run] = coordinates[:, -1]
            np.matmul(np.square(coordinates, out=coordinates), self.forms, out=sums[run])
        face, smooth, rough, contrast = sums.T + np.float32(1e-6)
        free, along = len(values) - 1, along / np.sqrt(face)
        # The length at which this direction is likeliest among faces.
        length = np.maximum(along + np.sqrt(along**2 + 4 * free), 1e-6) / 2
        ratio = free * np.log(length * np.sqrt(np.minimum(smooth, rough) / face)) + length * (along - length / 2)
        return ratio + np.float32(self.limits[0]), contrast

    def passes(self, values: GreyArray, integers: bool = False) -> BoolArray:
        ratio, contrast = self.scores(values, integers)
        return (ratio >= self.limits[1]) & (contrast >= self.limits[2]) & (values != values[0]).any(axis=0)
