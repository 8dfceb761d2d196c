"""Tell faces from other images by likelihood ratios, with brightness and contrast factored out.

Brightness goes by subtracting the mean of a few pixels, and contrast by judging only the direction of what is
left. Faces are a Gaussian class. One ratio sets them against noise and smooth images, and another against
images that are flat but for a few edges.
"""

import math
from dataclasses import dataclass

import numpy as np

from facescale.kernels.appearance import separations
from facescale.kernels.arrays import BoolArray, FloatArray, GreyArray, IndexArray, Size, runs
from facescale.kernels.encoding import Encoder, features
from facescale.kernels.metric import Tone

PIXELS = 64
_TABLES = Tone(16, False).tables(np.zeros(1, np.uint8))
_GENERIC = 0.7  # how much of the smooth class is mixed into that of faces, which few people understate
_BLANK = 1.0  # in squared table units: less contrast than this is rounding


def _surprises(apart: FloatArray, smooth: FloatArray) -> FloatArray:
    """The map to how far each pixel is from what a smooth image predicts, given those before it, coarse to fine."""
    order = [0]
    while len(order) < len(apart):
        order.append(int(apart[order].min(axis=0).argmax()))
    differences = np.eye(len(apart))[order[1:]] - np.eye(len(apart))[0]
    return np.linalg.solve(np.linalg.cholesky(differences @ smooth @ differences.T), differences)


@dataclass(frozen=True, eq=False)
class Screen:
    encoder: Encoder  # coordinates among faces, then surprises, and last the product with the mean face
    forms: FloatArray  # (coordinate, 3): from their squares to the faces', the smooth and the plain squared length
    terms: FloatArray  # (3, 2): for both ratios and the squared contrast, a constant to add and a face's least value

    @classmethod
    def fitted(cls, values: GreyArray, pixels: IndexArray, size: Size) -> Screen:
        """A screen that refuses only blank frames until it is given limits. `values` is (pixel, face)."""
        count, free = len(pixels), len(pixels) - 1
        flat, apart = np.linalg.svd(np.ones((1, count)))[2][1:].T, separations(pixels, pixels, size).astype(np.float64)
        smooth = np.exp(-apart) + 0.003 * np.eye(count)
        surprises, smooth = _surprises(apart, smooth), flat.T @ smooth @ flat
        surprises /= np.exp(np.linalg.slogdet(surprises @ flat)[1] / free)
        faces = features(values.T, _TABLES, np.float64) @ flat
        faces /= np.linalg.norm(faces, axis=1, keepdims=True) + _BLANK
        mean = faces.mean(axis=0)
        covariance = (faces - mean).T @ (faces - mean) / len(faces)
        spreads, basis = np.linalg.eigh(
            covariance + smooth * _GENERIC * (np.trace(covariance) + 0.01) / np.trace(smooth)
        )
        pull = basis @ (mean @ basis / spreads)
        matrix = np.vstack([(flat @ basis).T, surprises, np.zeros(count), flat @ pull])  # a round number of rows
        forms = np.zeros((len(matrix), 3), np.float32)
        forms[:free, 0], forms[free:-2, 1], forms[:free, 2] = 1 / spreads, 1, 1
        gaussian = (free * (1 - np.log(free)) - mean @ pull - np.log(spreads).sum()) / 2
        sparse = (
            gaussian + math.lgamma(free / 2) - math.lgamma(free) + free * math.log(2 / math.sqrt(math.pi)) - math.log(2)
        )
        terms = np.array([[gaussian, -np.inf], [sparse, -np.inf], [0, _BLANK]], np.float32)
        return cls(Encoder.rounding(matrix, pixels, np.zeros(count), _TABLES), forms, terms)

    @property
    def limits(self) -> FloatArray:
        return self.terms[:, 1]

    def refusing(self, limits: FloatArray) -> Screen:
        least = np.maximum(limits, self.limits)
        return Screen(self.encoder, self.forms, np.stack([self.terms[:, 0], least], axis=1).astype(np.float32))

    def scores(self, values: GreyArray, integers: bool = False) -> FloatArray:
        """Each image's two log likelihood ratios and its squared contrast. (pixel, face) gives (3, face)."""
        free, count = len(values) - 1, values.shape[1]
        sums, (along, sizes) = np.empty((count, 3), np.float32), np.empty((2, count), np.float32)
        for run in runs(count, 2048):
            coordinates = self.encoder.encode(values[:, run], integers)
            along[run] = coordinates[:, -1]
            np.matmul(np.abs(coordinates, out=coordinates), self.forms[:, 1].copy(), out=sizes[run])
            np.matmul(np.square(coordinates, out=coordinates), self.forms, out=sums[run])
        face, smooth, contrast = np.ascontiguousarray(sums.T) + np.float32(1e-6)
        along /= np.sqrt(face)
        # The length at which this direction is likeliest among faces.
        length = np.maximum(along + np.sqrt(along**2 + 4 * free), 1e-6) / 2
        likelihood = free * np.log(length / np.sqrt(face)) + length * (along - length / 2)
        others = np.log(np.minimum(smooth, contrast)) * (free / 2), np.log(sizes + np.float32(1e-3)) * free
        return np.stack([likelihood + others[0], likelihood + others[1], contrast]) + self.terms[:, :1]

    def passes(self, values: GreyArray, integers: bool = False) -> BoolArray:
        varied = values.min(axis=0) < values.max(axis=0)
        return (self.scores(values, integers) >= self.limits[:, None]).all(axis=0) & varied
