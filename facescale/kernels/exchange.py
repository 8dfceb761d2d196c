"""Choose the pixels from which optimal recovery best estimates the eigenface coefficients.

Write a face as `factor @ z + noise`, with z of unit variance. Measuring a pixel, or forgetting one, changes
the covariance of z by one outer product, and with it what every other pixel would gain.
"""

import numpy as np

from facescale.kernels.arrays import BoolArray, FloatArray, IndexArray
from facescale.kernels.eigenfaces import Eigenfaces

_NOISE = 0.05  # of a pixel's mean variance: what the eigenfaces of few people do not know of the next
_SWEEPS = 3
_SETTLED = 2e-3  # a sweep that gains a smaller share of the error is the last


class _Knowledge:
    """What remains unknown of z once some pixels are measured."""

    def __init__(self, faces: Eigenfaces, components: int, allowed: BoolArray, pixels: IndexArray) -> None:
        self.places = np.flatnonzero(allowed)
        self.rows = faces.factor()[self.places].astype(np.float32)
        self.noise = _NOISE * float(np.square(self.rows).sum(axis=1).mean()) + 1e-12
        self.weights = np.where(np.arange(len(faces.variances)) < components, faces.variances, 0)
        self.chosen = list(np.searchsorted(self.places, pixels))
        measured = self.rows[self.chosen].astype(np.float64)
        self.covariance = np.linalg.inv(np.eye(len(self.weights)) + measured.T @ measured / self.noise)
        shared = self.rows @ self.covariance.astype(np.float32)
        self.variances = np.einsum("ij,ij->i", shared, self.rows).astype(np.float64)
        self.relevance = np.square(shared) @ self.weights

    @property
    def error(self) -> float:
        return float(self.weights @ self.covariance.diagonal())

    def change(self, row: int, sign: int) -> tuple[FloatArray, FloatArray, FloatArray]:
        """The outer product's vector, and each pixel's variance and relevance, once `row` is added or dropped."""
        step = self.covariance @ self.rows[row]
        step /= np.sqrt(self.noise + sign * step @ self.rows[row])
        weighted = self.weights * step
        along, across = (self.rows @ vector.astype(np.float32) for vector in (step, self.covariance @ weighted))
        relevance = self.relevance + along * (along * (step @ weighted) - 2 * sign * across)
        return step, self.variances - sign * along**2, relevance

    def apply(self, sign: int, step: FloatArray, variances: FloatArray, relevance: FloatArray) -> None:
        self.covariance -= np.outer(sign * step, step)
        self.variances, self.relevance = variances, relevance

    def best(self, variances: FloatArray, relevance: FloatArray, taken: list[int]) -> int:
        gains = relevance / (variances + self.noise)
        gains[taken] = -np.inf
        return int(gains.argmax())


def greedy_pixels(faces: Eigenfaces, components: int, count: int, allowed: BoolArray) -> IndexArray:
    """Each pixel is the one that most lowers the error left by those before it."""
    known = _Knowledge(faces, components, allowed, np.empty(0, np.int64))
    for _ in range(count):
        known.chosen.append(known.best(known.variances, known.relevance, known.chosen))
        known.apply(1, *known.change(known.chosen[-1], 1))
    return known.places[known.chosen]


def exchanged(faces: Eigenfaces, components: int, pixels: IndexArray, allowed: BoolArray) -> tuple[float, IndexArray]:
    """Drop each pixel in turn for the best one that could replace it. Gives the error, and ascending pixels."""
    for _ in range(_SWEEPS):
        known = _Knowledge(faces, components, allowed, pixels)  # afresh, so that rounding errors do not add up
        before, chosen = known.error, known.chosen
        for place, row in enumerate(chosen):
            dropped = known.change(row, -1)
            chosen[place] = known.best(*dropped[1:], chosen[:place] + chosen[place + 1 :])
            if chosen[place] != row:
                known.apply(-1, *dropped)
                known.apply(1, *known.change(chosen[place], 1))
        pixels = known.places[chosen]
        if known.error > before * (1 - _SETTLED):
            break
    return known.error, np.sort(pixels)
