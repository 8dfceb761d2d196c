"""The learned metric: a scale for grey levels, and the directions in which people differ more than their photos."""

import operator
from typing import NamedTuple

import numpy as np

from facescale.kernels.arrays import FloatArray, GreyArray, IndexArray, Size
from facescale.kernels.encoding import Tables, features

_TOP = 4095  # of a table, which leaves 16-bit weights room in a 32-bit sum
_WARPS, _WARPED = 128, 2048  # different warps, and faces that go through them
_SHIFT = 0.015  # of the grid's side
_PLAIN = 0.3  # the share of the faces themselves in their covariance. Warped copies make up the rest
_SEARCHED = 256  # directions of most variance, among which the metric's are sought
_RIVALS = 20


class Tone(NamedTuple):
    """How grey levels become features."""

    offset: int  # of the logarithm. A small one turns a change of light into a sum, which B can cancel
    circular: bool  # wound round a circle, a large difference in a pixel counts little more than a medium one

    def scale(self) -> FloatArray:
        return np.log(np.arange(256, dtype=np.float32) + self.offset)

    def tables(self, values: GreyArray) -> Tables:
        """For faces that have these values."""
        scale = self.scale()
        if self.circular:
            low, high = scale[np.percentile(values, [1, 99]).astype(np.int64)]
            angles = 1.5 * np.pi * np.clip((scale - low) / max(high - low, 0.1), -0.15, 1.15)
            return np.rint(np.stack([1 + np.cos(angles), 1 + np.sin(angles)], axis=1) * _TOP / 2).astype(np.int16)
        return np.rint((scale[:, None] - scale[0]) / np.ptp(scale) * _TOP).astype(np.int16)


class Blend(NamedTuple):
    """What is added to the measured variation within a person."""

    warping: float  # times the variation that small warps cause
    ridge: float  # times a feature's mean variance


TONES = [Tone(1, False), Tone(8, False), Tone(48, False), Tone(48, True)]
BLENDS = [Blend(0, 0.1), Blend(0.3, 0.1), Blend(1.5, 0.1), Blend(4, 0.2)]
UNTAUGHT = Tone(8, False), Blend(4, 0.3)
"""For faces among which no person has two photos."""


class Scatter(NamedTuple):
    """Sums over some people's features."""

    count: int  # type: ignore[assignment]
    total: FloatArray
    products: FloatArray  # of the faces and their warped copies
    within: FloatArray  # of differences from a person's mean
    warped: FloatArray  # of differences from a face's warped copy

    def plus(self, other: Scatter) -> Scatter:
        return Scatter(*map(operator.add, self, other, strict=True))


def _warp(pixels: IndexArray, size: Size, random: np.random.Generator) -> IndexArray:
    """Where a slight shift, zoom, tilt and turn of the head takes these pixels."""
    (width, height), (y, x) = size, np.divmod(pixels, size[0])
    down, right, zoom, tilt, turn = random.normal(0, _SHIFT * np.sqrt(width * height), 5) * [1, 1, 0.4, 0.4, 0.5]
    v, u = 2 * y / height - 1, 2 * x / width - 1
    y, x = y + down + zoom * v + tilt * u, x + right + zoom * u - tilt * v + turn * (1 - u**2)
    return (np.rint(y).clip(0, height - 1) * width + np.rint(x).clip(0, width - 1)).astype(np.int64)


def scatter(faces: GreyArray, people: IndexArray, pixels: IndexArray, tables: Tables, size: Size) -> Scatter:
    """Shapes: `faces` is (face, pixel), and `people` (face,)."""
    plain = features(faces[:, pixels], tables, np.float64)
    order = np.argsort(people, kind="stable")
    _, starts, counts = np.unique(people[order], return_index=True, return_counts=True)
    within = plain[order] - np.repeat(np.add.reduceat(plain[order], starts) / counts[:, None], counts, axis=0)
    random, weight = np.random.default_rng(people.min()), len(faces) / _WARPED
    rows = random.integers(0, len(faces), (_WARPS, _WARPED // _WARPS))
    copies = np.concatenate([faces[some[:, None], _warp(pixels, size, random)] for some in rows])
    copies, within = features(copies, tables), within.astype(np.float32)
    warped = copies - plain[rows.ravel()].astype(np.float32)
    mean = plain.mean(axis=0)
    spread = np.concatenate([(plain - mean) * np.sqrt(_PLAIN), (copies - mean) * np.sqrt(weight * (1 - _PLAIN))])
    spread = spread.astype(np.float32)
    products = spread.T @ spread + len(faces) * np.outer(mean, mean)
    return Scatter(len(faces), len(faces) * mean, products, within.T @ within, warped.T @ warped * weight)


def discriminants(sums: Scatter, blends: list[Blend], components: int) -> tuple[FloatArray, list[FloatArray]]:
    """The mean feature, and B for each blend. B whitens the variation within a person."""
    mean = sums.total / sums.count
    total = (sums.products - sums.count * np.outer(mean, mean)).astype(np.float32)
    ridge = np.trace(total) / len(total) + 1e-3
    variances, basis = np.linalg.eigh(total + np.float32(1e-4 * ridge) * np.eye(len(total), dtype=np.float32))
    variances, basis = (part[..., -max(_SEARCHED, 2 * components) :] for part in (variances, basis))
    whitening = basis / np.sqrt(variances)
    within, warped = (whitening.T @ part @ whitening for part in (sums.within, sums.warped))
    matrices = []
    for blend in blends:
        shares, directions = np.linalg.eigh(within + blend.warping * warped + np.diag(blend.ridge * ridge / variances))
        directions = whitening @ (directions[:, :components] / np.sqrt(shares[:components]))
        matrices.append(np.sqrt(sums.count) * directions.T.astype(np.float64))
    return mean, matrices


def expected_accuracy(distances: FloatArray, people: IndexArray) -> FloatArray:
    """For each face whose person has another: the chance that such a photo beats twenty random rivals.

    Among a few people, plain rank-1 is nearly always perfect, and could not tell two metrics apart.
    """
    order = np.argsort(distances + np.diag(np.full(len(people), np.inf)), axis=1)[:, :-1]
    same = people[order] == people[:, None]
    rivals = np.cumsum(~same, axis=1)
    wins = (1 - rivals / np.maximum(rivals[:, -1:], 1)) ** _RIVALS * same
    return wins.sum(axis=1)[same.any(axis=1)] / same.sum(axis=1)[same.any(axis=1)]
