"""Estimate a patch by each of its classes, weighted by how well each explains the measurements."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from facescale.kernels.arrays import FloatArray, IndexArray, runs
from facescale.kernels.patches import loops
from facescale.kernels.patches.classes import Classes, Judge
from facescale.kernels.patches.layout import LANES, Place
from facescale.kernels.patches.measurements import Measurement, slopes
from facescale.kernels.recovery import recovery_map, remaining_variance

_ROUNDING = 1 / 12  # the variance of rounding to whole grey levels
_JUDGED = 40  # combinations of measurements that weigh the classes
_FEWEST, _MOST = 48, 128  # combinations that an estimate is made from
_SOFTNESS = 1.5  # classes are surer of themselves than they should be
_LEAST = 0.03  # of the best class's weight; a class with less is left out


class Level(NamedTuple):
    """What depends on the noise in the measurements."""

    judge: Judge
    cleaning: FloatArray  # (class, m, m): recovers clean measurements from noisy ones; empty without noise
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
        seen, combined = values[self.rows], np.empty((len(self.combine), values.shape[1]), np.float32)
        for run in runs(values.shape[1], LANES):
            np.matmul(self.combine, seen[:, run], out=combined[:, run])
        combined[0] = 1
        return combined

    def likelihoods(self, values: FloatArray) -> FloatArray:
        """For each level of noise, as (level, face)."""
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
            for run in runs(values.shape[1], LANES):
                out[self.pixels, run] += variances.T @ (weights[:, run] * radii[:, run])
        else:
            estimates = np.zeros((values.shape[1], len(self.pixels)), np.float32)
            loops.mix(combined.T.copy(), weights, cleaning, self.maps, np.empty(len(combined), np.float32), estimates)
            loops.spread(estimates, self.pixels, out)


def mixtures(
    classes: Classes, places: Sequence[Place], measurement: Measurement, noises: Sequence[float], uncertainty: bool
) -> list[Mixture]:
    """The estimators of a patch and of its mirror image, for each of these deviations of noise."""
    patterns, moments = classes.patterns(), classes.moments()
    rank, tails, results = moments.shape[1] - 1, classes.tails[:, None, None], []
    roughness = np.square(slopes(patterns[:rank], places[0].window)).sum(axis=1)
    for place in places:
        local, keep = measurement.local(place.window), place.weights > 0
        own, weights = patterns[:, place.inside[keep]], place.weights[keep].astype(np.float32)
        seen = local.matrix.astype(np.float32) @ patterns.T
        most = np.clip(2 * measurement.shares(place.pixels).sum(), _FEWEST, _MOST if keep.all() else 64)
        combine = _combinations(seen, own * np.sqrt(weights), roughness.sum() * local.stray, int(most) - 1)
        seen, white = combine.astype(np.float32) @ seen, combine @ combine.T
        head, tail = np.c_[np.eye(len(seen), 1, dtype=np.float32), seen[:, :rank]], seen[:, rank:]
        product = head @ moments
        measured = product @ head.T + tails * (tail @ tail.T) + _ROUNDING * white
        strays = np.square(classes.deviations[:, 1:]) @ roughness
        measured += strays[:, None, None] * (combine @ local.stray @ combine.T)
        measured += np.diag(np.r_[0, ~combine[1:].any(axis=1)])  # the padding measures nothing
        # Recovering the identity first leaves the large product to float32.
        inverse = recovery_map(np.eye(len(seen))[None], measured).astype(np.float32)
        cross = product[:, :, 1:] @ own[:rank] + tails * (tail @ own[rank:])
        maps, variances = inverse @ cross, np.empty((0, 0), np.float32)
        if uncertainty:
            spread = ((moments[:, 1:, 1:] @ own[:rank]) * own[:rank]).sum(axis=1)
            spread += tails[:, 0] * np.square(own[rank:]).sum(axis=0)
        levels = []
        for noise in noises:
            noisy = measured + noise**2 * white
            cleaning = (recovery_map(measured, noisy).mT if noise else measured[:0]).astype(np.float32, order="C")
            if uncertainty:
                variances = weights * remaining_variance(spread, cross.mT, (cleaning @ maps if noise else maps).mT)
            levels.append(Level(Judge.of(noisy[:, :_JUDGED, :_JUDGED], classes.shares), cleaning, variances))
        results.append(Mixture(local.rows, place.pixels[keep], combine.astype(np.float32), maps * weights, levels))
    return results


def _combinations(seen: FloatArray, wanted: FloatArray, stray: FloatArray, most: int) -> FloatArray:
    """Uncorrelated combinations of the measurements, ordered by how much they tell of the wanted pixels.

    Shapes: (row, coefficient) and (coefficient, pixel) give (m, row). Rows of zeros come first, for the
    constant, and last, so that 8 divides m.
    """
    exact = seen.astype(np.float64)
    whiten = np.linalg.inv(np.linalg.cholesky(exact @ exact.T + stray + _ROUNDING * np.eye(len(seen))))
    told = whiten @ (seen @ wanted)
    best = np.linalg.svd(told, full_matrices=False)[0][:, :most].T @ whiten
    return np.pad(best, [(1, -(len(best) + 1) % 8), (0, 0)])
