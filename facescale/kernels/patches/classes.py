"""Learn a patch's mixture of classes.

A class is the paper's ellipsoid, xᵀ Q x ≤ ε, with Q⁻¹ = S Sᵀ over the patches that belong to it. Its radius ε
varies from face to face, which makes it a Student's t distribution. So one class serves an edge at any contrast.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from facescale.kernels.arrays import FloatArray, GreyArray, IndexArray, runs
from facescale.kernels.patches import loops
from facescale.kernels.patches.layout import LANES, Layout

FREEDOM = 4.0  # of the t distribution
RANK = 192  # coefficients whose moments differ between classes; the rest only scale
_SORTED = 64  # coefficients that decide a training patch's class
_SHIFT = 3  # pixels by which training patches move, each way
_SAMPLES = 2048  # for each class; every round's share of them is a multiple of LANES
_SHRINK = 60  # patches' worth of the pooled class in each class
_ROUNDS = (*[0.125] * 8, *[0.25] * 4, 0.5, 0.5, 1.0)  # the share of the samples that each round sorts
_UNIT = 32767  # of a 16-bit number
_FLOOR = 0.2  # the emphasis at the rim of a window


class Classes(NamedTuple):
    """A window's classes, over coefficients of unit pooled variance. Coefficient 0 is the constant 1."""

    basis: NDArray[np.int16]  # (eigenvector, pixel)
    steps: FloatArray  # (eigenvector,): grey levels for each unit of `basis`
    correlations: NDArray[np.int16]  # (class, pair of coefficients)
    deviations: FloatArray  # (class, coefficient)
    tails: FloatArray  # (class,): the variance of the later coefficients
    shares: FloatArray  # (class,)

    def patterns(self) -> FloatArray:
        """What each coefficient adds to the window, as (eigenvector, pixel)."""
        return self.basis * self.steps[:, None]

    def moments(self) -> FloatArray:
        """Each class's S Sᵀ, as (class, coefficient, coefficient)."""
        numbers = np.arange(self.deviations.shape[1])
        high, low = np.maximum.outer(numbers, numbers), np.minimum.outer(numbers, numbers)
        moments = self.correlations.take(high * (high + 1) // 2 + low, axis=1) * self.deviations[:, :, None]
        moments *= self.deviations[:, None] / _UNIT
        moments[:, numbers, numbers] *= 1.0003  # rounding must not leave a negative variance
        return moments


class Judge(NamedTuple):
    """Tells how well each class explains some values, for a multiple of LANES faces."""

    forms: FloatArray  # (class, pair): Q, as weights on the products of values
    offsets: FloatArray  # (class, 1)
    length: int

    @classmethod
    def of(cls, moments: FloatArray, shares: FloatArray) -> Judge:
        length = moments.shape[-1]
        rows, columns = np.tril_indices(length)
        forms = np.linalg.inv(moments)[:, rows, columns] * (2 - (rows == columns))
        offsets = np.log(shares) - np.log(np.diagonal(np.linalg.cholesky(moments), axis1=1, axis2=2)).sum(axis=1)
        return cls(np.ascontiguousarray(forms, np.float32), offsets[:, None].astype(np.float32), length)

    def __call__(self, values: FloatArray) -> tuple[FloatArray, FloatArray]:
        """Log-likelihoods, and the ε that each class needs. (m, face) gives two of (class, face)."""
        pairs = np.empty((values.shape[1] // LANES, self.forms.shape[1], LANES), np.float32)
        loops.pairs(np.ascontiguousarray(values[: self.length]), pairs)
        radii = np.abs(loops.product(self.forms, pairs)) + FREEDOM
        degrees = self.length + FREEDOM
        return self.offsets - degrees / 2 * np.log(radii), radii / degrees


def learn(faces: GreyArray, layout: Layout, patch: int, count: int, seed: int) -> Classes:
    """`count` classes, from shifted and mirrored copies of one window of (face, y, x)."""
    random = np.random.default_rng([seed, patch])
    windows = _windows(faces, layout, patch)
    picks = random.integers(0, windows.shape[:3], (_SAMPLES * max(count, 2), 3))

    def samples(run: slice) -> FloatArray:
        return windows[*picks[run].T].reshape(run.stop - run.start, -1).astype(np.float32)

    analysis, patterns = _basis(samples(slice(0, min(len(picks), 8000))), _emphasis(layout, patch))
    rank = min(RANK, len(patterns))
    values, rests = np.ones((len(picks), 1 + rank), np.float32), np.empty(len(picks), np.float32)
    probe = analysis[: rank + 32].T.copy()
    for run in runs(len(picks), 1024):
        found = samples(run) @ probe
        values[run, 1:], rests[run] = found[:, :rank], np.square(found[:, -32:]).mean(axis=1)
    members, weights = _sorted(values[:, : 1 + _SORTED], count)
    moments, shares = _moments(values, members, weights, count)
    tails = (np.bincount(members, rests * weights, count) + np.mean(rests * weights)) / (shares * (len(picks) + count))
    deviations = np.sqrt(np.diagonal(moments, axis1=1, axis2=2))
    correlations = (moments / deviations[:, None] / deviations[:, :, None])[:, *np.tril_indices(1 + rank)]
    steps = np.abs(patterns).max(axis=1) / _UNIT
    whole: list[Any] = [np.rint(array).astype(np.int16) for array in (patterns / steps[:, None], correlations * _UNIT)]
    steps, deviations, tails, shares = (array.astype(np.float32) for array in (steps, deviations, tails + 1e-3, shares))
    return Classes(whole[0], steps, whole[1], deviations, tails, shares)


def _windows(faces: GreyArray, layout: Layout, patch: int) -> GreyArray:
    """Every shift of the window in every face and mirror image, as (face, down, across, y, x)."""
    rows, columns = (
        np.pad(np.arange(length), _SHIFT, "reflect")[run.start : run.stop + 2 * _SHIFT]
        for length, run in zip(faces.shape[1:], layout.box(patch), strict=True)
    )
    band = faces.take(rows, axis=1)
    crops = np.concatenate([band.take(columns, axis=2), band.take(faces.shape[2] - 1 - columns, axis=2)])
    return sliding_window_view(crops, layout.window, axis=(1, 2))  # type: ignore[call-overload,no-any-return]


def _emphasis(layout: Layout, patch: int) -> FloatArray:
    """Near 1 on the patch and less around it, so that the leading coefficients give the patch its detail."""
    y, x = np.divmod(layout.inside(patch), layout.window[1])
    down, across = np.ogrid[: layout.window[0], : layout.window[1]]
    distance = np.hypot(down - y.mean(), across - x.mean()).ravel() / layout.patch
    return _FLOOR + (1 - _FLOOR) * np.exp(-((distance / 0.6) ** 4))


def _basis(samples: FloatArray, emphasis: FloatArray) -> tuple[FloatArray, FloatArray]:
    """Matrices from pixels to coefficients and back, both (eigenvector, pixel)."""
    mean = samples.mean(axis=0)
    centred = samples - mean  # in float32, the mean would swamp the fine detail
    moments = (centred.T @ centred).astype(np.float64) / len(samples) + np.outer(mean, mean.astype(np.float64))
    moments += np.eye(len(mean)) / 12  # the rounding to whole grey levels
    variances, vectors = np.linalg.eigh(moments * np.outer(emphasis, emphasis))
    deviations, vectors = np.sqrt(variances[::-1, None].clip(1e-4)), vectors.T[::-1]
    return (vectors * emphasis / deviations).astype(np.float32), vectors / emphasis * deviations


def _moments(values: FloatArray, members: IndexArray, weights: FloatArray, count: int) -> tuple[FloatArray, FloatArray]:
    sizes, sums = np.bincount(members, minlength=count), []
    for number in range(count):
        rows = np.flatnonzero(members == number)
        scaled = values[rows] * np.sqrt(weights[rows, None])
        sums.append(scaled.T @ scaled)
    total = np.array(sums, np.float64)
    pooled = total.sum(axis=0) / len(values) + 1e-3 * np.eye(values.shape[1])
    return (total + _SHRINK * pooled) / (sizes + _SHRINK)[:, None, None], (sizes + 1) / (len(values) + count)


def _sorted(values: FloatArray, count: int) -> tuple[IndexArray, FloatArray]:
    """Each sample's class and weight, by rounds of expectation and maximisation on fresh samples."""
    some = values[: int(len(values) * _ROUNDS[0])]
    shapes = some[:, 2:8] / (np.linalg.norm(some[:, 2:8], axis=1, keepdims=True) + 1e-9)
    members, weights = (shapes @ shapes[:count].T).argmax(axis=1), 1 / np.square(some).mean(axis=1)
    start = len(some)
    for share in _ROUNDS:
        judge, length = Judge.of(*_moments(some, members, weights, count)), int(len(values) * share)
        start = start if start + length <= len(values) else 0
        some, start = values[start : start + length], start + length
        members, weights = np.empty(length, np.intp), np.empty(length, np.float32)
        for run in runs(length, 2 * LANES):
            scores, radii = judge(some[run].T)
            members[run] = scores.argmax(axis=0)
            weights[run] = 1 / radii[members[run], np.arange(radii.shape[1])]
    return members, weights
