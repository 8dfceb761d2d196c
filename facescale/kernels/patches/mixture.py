"""Estimate a patch by each of its classes, weighted by how well each explains the measurements."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from facescale.kernels.arrays import FloatArray, IndexArray
from facescale.kernels.patches import loops
from facescale.kernels.patches.classes import Classes, Judge
from facescale.kernels.patches.layout import Place
from facescale.kernels.patches.measurements import Guess, Local, Measurement, slopes
from facescale.kernels.recovery import recovery_map, remaining_variance

_ROUNDING = 1 / 12  # the variance of rounding to whole grey levels
_JUDGED = 28  # combinations of measurements that weigh the classes
_FEWEST, _MOST = 40, 96  # combinations that an estimate is made from
_SOFTNESS = 1.5  # classes are surer of themselves than they should be
_LEAST = 0.1  # of the best class's weight; a class with less is left out


class Level(NamedTuple):
    """What depends on a `Guess`."""

    judge: Judge
    cleaning: FloatArray  # (class, m, m): recovers the stated measurements from the real ones; empty if the same
    variances: FloatArray  # (class, pixel); empty unless they were asked for


@dataclass(frozen=True, eq=False)
class Mixture:
    """One place's estimator. Values are (measurement, face), with a multiple of LANES faces."""

    rows: IndexArray
    pixels: IndexArray
    combine: FloatArray  # (m, row): the combinations that say most about the patch; the first is the constant 1
    maps: FloatArray  # (class, m, pixel), with the blending weights
    levels: Sequence[Level]

    def _combined(self, values: FloatArray) -> FloatArray:
        combined = loops.product(self.combine, loops.in_lanes(values[self.rows]))
        combined[0] = 1
        return combined

    def likelihoods(self, values: FloatArray) -> FloatArray:
        """For each guess, as (level, face)."""
        combined = self._combined(values)
        return np.array([level.judge(combined)[0].max(axis=0) for level in self.levels])

    def add(self, values: FloatArray, level: int, uncertainty: bool, out: FloatArray) -> None:
        """Add the estimates, or else their variances, to (pixel, face)."""
        (judge, cleaning, variances), combined = self.levels[level], self._combined(values)
        scores, radii = judge(combined)
        weights = np.exp(np.maximum(scores - scores.max(axis=0), -20) / _SOFTNESS)
        weights *= weights > _LEAST
        weights /= weights.sum(axis=0)
        if uncertainty:
            out[self.pixels] += loops.product(variances.T, loops.in_lanes(weights * radii))
        else:
            loops.spread(loops.mixed(combined.T, weights, cleaning, self.maps), self.pixels, out)


class _Seen(NamedTuple):
    """Combinations of measurements, as functions of a window's coefficients."""

    head: FloatArray  # (m, coefficient): on those whose moments differ between classes
    tail: FloatArray  # (m, coefficient): on the rest
    product: FloatArray  # (class, m, coefficient): `head` times the classes' moments
    measured: FloatArray  # (class, m, m): F Σ Fᵀ, with the errors that every measurement has


class Patch:
    """A patch's classes, unpacked to make the estimators of the patch and of its mirror image."""

    def __init__(self, classes: Classes, window: IndexArray) -> None:
        self.classes, self.patterns, self.moments = classes, classes.patterns(), classes.moments()
        self.rank, self.tails = self.moments.shape[1] - 1, classes.tails[:, None, None]
        self.roughness = np.square(slopes(self.patterns[: self.rank], window)).sum(axis=1)

    def mixture(self, place: Place, measurement: Measurement, guesses: Sequence[Guess], uncertainty: bool) -> Mixture:
        local, keep, rank = measurement.local(place.window), place.weights > 0, self.rank
        own, weights = self.patterns[:, place.inside[keep]], place.weights[keep].astype(np.float32)
        most = np.clip(2 * measurement.shares(place.pixels).sum(), _FEWEST, _MOST if keep.all() else 64)
        combine = self._combinations(local, own * np.sqrt(weights), int(most) - 1)
        stated = self._seen(local, combine)
        cross = _times(stated.product[:, :, 1:], own[:rank]) + self.tails * (stated.tail @ own[rank:])
        # Recovering the measurements' own weights first leaves the large product to float32.
        maps = recovery_map(np.eye(len(combine))[None], stated.measured).astype(np.float32) @ cross
        if uncertainty:
            spread = (_times(self.moments[:, 1:, 1:], own[:rank]) * own[:rank]).sum(axis=1)
            spread += self.tails[:, 0] * np.square(own[rank:]).sum(axis=0)
        levels = []
        for guess in guesses:
            seen, shared, cleaning = stated, stated.measured, np.empty((0, 0, 0))
            variances: FloatArray = np.empty((0, 0))
            if guess.measurement:
                seen = self._seen(guess.measurement.local(place.window, local.rows), combine)
                shared = _times(stated.product, seen.head.T) + self.tails * (stated.tail @ seen.tail.T)
            measured = seen.measured + guess.noise**2 * (combine @ combine.T)
            if guess.noise or guess.measurement:
                cleaning = recovery_map(shared, measured)
            if uncertainty:
                explained = (shared @ cleaning.mT).astype(np.float32) @ maps if len(cleaning) else cross
                variances = weights * remaining_variance(spread, explained.mT, maps.mT)
            judge = Judge.of(measured[:, :_JUDGED, :_JUDGED], self.classes.shares * np.exp(-guess.doubt))
            levels.append(Level(judge, loops.as_cleaning(cleaning.mT), variances))
        return Mixture(
            local.rows, place.pixels[keep], combine.astype(np.float32), loops.as_maps(maps * weights), levels
        )

    def _combinations(self, local: Local, wanted: FloatArray, most: int) -> FloatArray:
        """Uncorrelated combinations of the measurements, ordered by how much they tell of the wanted pixels.

        Gives (m, row). A row of zeros comes first, for the constant.
        """
        seen = local.matrix.astype(np.float32) @ self.patterns.T
        exact, errors = seen.astype(np.float64), self.roughness.sum() * local.stray + _ROUNDING * np.eye(len(seen))
        whiten = np.linalg.inv(np.linalg.cholesky(exact @ exact.T + errors))
        best = np.linalg.svd(whiten @ (seen @ wanted), full_matrices=False)[0][:, :most].T @ whiten
        return np.pad(best, [(1, 0), (0, 0)])

    def _seen(self, local: Local, combine: FloatArray) -> _Seen:
        seen = (combine @ local.matrix).astype(np.float32) @ self.patterns.T
        head, tail = np.c_[np.eye(len(seen), 1, dtype=np.float32), seen[:, : self.rank]], seen[:, self.rank :]
        product = head @ self.moments
        measured = _times(product, head.T) + self.tails * (tail @ tail.T) + _ROUNDING * combine @ combine.T
        strays = np.square(self.classes.deviations[:, 1:]) @ self.roughness
        return _Seen(head, tail, product, measured + strays[:, None, None] * (combine @ local.stray @ combine.T))


def _times(matrices: FloatArray, matrix: FloatArray) -> FloatArray:
    """`matrices @ matrix` as one product."""
    return np.tensordot(matrices, matrix, 1)
