"""Thresholds for a stated share of false matches, from distances between different people.

Where enough close pairs were seen, a rate is read off them. Closer than that, it is extrapolated along the
line that the closest pairs follow, when the logarithm of distance is plotted against `_depth` of their rate.
"""

from typing import NamedTuple

import numpy as np

from facescale.kernels.arrays import FloatArray

FEWEST = 200
"""Pairs, below which nothing is estimated."""

_TRUSTED = 64  # distances below a quantile, for it to be read off
_IMPLAUSIBLE = 30  # times more close pairs than chance explains, for them to be duplicates
_FITTED = 600  # pairs that set the line
_BENDS = np.linspace(0.6, 1.2, 13).tolist()  # 0.5 is about a normal tail, and 1 the power law that look-alikes follow


class Curve(NamedTuple):
    """For each distance, the chance that a stranger comes that close to one enrolled face. Both ascend."""

    rates: list[float]
    distances: list[float]

    @classmethod
    def of_neighbours(cls, neighbours: FloatArray, rivals: int, duplicates: bool = True) -> Curve | None:
        """From some faces' ascending distances to the closest other people among `rivals` faces.

        With `duplicates`, some of those people may be the face's own under another label.
        """
        # Beyond this, a face may have had more close people than were listed.
        pairs = np.sort(neighbours[neighbours <= np.quantile(neighbours[:, -1], 0.05, method="lower")])
        return _curve(pairs, neighbours, rivals, len(neighbours) // 3 * duplicates)

    @classmethod
    def of_pairs(cls, distances: FloatArray) -> Curve | None:
        """From the distances of random pairs."""
        pairs = np.sort(distances)[: len(distances) // 2]
        return _curve(pairs, distances[:, None], 1, len(pairs) // 50 + 8)

    def threshold(self, fpir: float, faces: int) -> float:
        """The distance within which this share of strangers would find one of so many faces."""
        return float(np.interp(np.log(-np.log1p(-fpir) / faces), np.log(self.rates), self.distances))


def _curve(pairs: FloatArray, neighbours: FloatArray, rivals: int, suspects: int) -> Curve | None:
    """`pairs` are all the distances up to some limit, of which the first `suspects` may be of one person."""
    total = len(neighbours) * rivals
    pairs = pairs[pairs > 1e-9 * pairs.max(initial=0)]
    if len(pairs) < FEWEST:
        return None
    duplicates, unseen = _duplicates(np.log(pairs), total, min(suspects, len(pairs) // 4))
    pairs = pairs[duplicates:]
    bend = _bend(np.log(pairs), unseen, total)
    slope = _line(np.log(pairs[:_FITTED]), unseen, total, _TRUSTED // 4, bend)[0]
    seen = np.arange(_TRUSTED // 4, min(_TRUSTED * 2, len(pairs)))
    intercept = np.mean(np.log(pairs[seen]) - slope * _depth((seen + 1 + unseen) / total, bend))
    rates = min(_TRUSTED, len(pairs) // 2) / total * np.exp(np.arange(-30, 1))
    distances = np.exp(intercept + slope * _depth(rates, bend))
    # Some faces resemble many others, so the commoner rates count faces and not pairs.
    nearest = np.sort(np.where(neighbours >= pairs[0], neighbours, np.inf).min(axis=1))
    ranks = np.unique(np.geomspace(1, np.isfinite(nearest).sum(), 64).astype(int))
    common = -np.log1p(-(ranks + unseen) / (len(nearest) + unseen + 1)) / rivals
    kept = (common > 1.5 * rates[-1]) & (nearest[ranks - 1] > distances[-1])
    return Curve(np.r_[rates, common[kept]].tolist(), np.r_[distances, nearest[ranks - 1][kept]].tolist())


def _depth(rates: FloatArray, bend: float) -> FloatArray:
    return np.maximum(-np.log(rates), 0) ** bend


def _bend(logs: FloatArray, unseen: float, total: int) -> float:
    """The exponent that makes the closest pairs straightest."""
    ranks = np.geomspace(_TRUSTED // 2, min(len(logs), 30 * _FITTED), 64).astype(int)
    depths = (_depth((ranks + unseen) / total, bend) for bend in _BENDS)
    errors = [np.polyfit(depth, logs[ranks - 1], 1, w=np.sqrt(ranks), full=True)[1][0] for depth in depths]
    return float(_BENDS[np.argmin(errors)])


def _line(logs: FloatArray, unseen: float, total: int, skipped: int, bend: float) -> tuple[float, float]:
    """The slope, which is negative, and the intercept, for the closest of `total` pairs but `unseen` ones."""
    x, y = _depth((np.arange(skipped, len(logs)) + 1 + unseen) / total, bend), logs[skipped:]
    slope = min(float((x - x.mean()) @ y / np.square(x - x.mean()).sum()), -1e-9)
    return slope, float(y.mean() - slope * x.mean())


def _duplicates(logs: FloatArray, total: int, suspects: int) -> tuple[int, float]:
    """How many pairs are far too close for chance (Benjamini and Hochberg's rule), and how many chance explains."""
    count, unseen, bend = 0, 0.0, _BENDS[0]
    for _ in range(8 if suspects else 0):
        slope, intercept = _line(logs[count : 12 * suspects], unseen, total, suspects - count, bend)
        chance = total * np.exp(-(np.maximum((logs[:suspects] - intercept) / slope, 0) ** (1 / bend)))
        close = np.flatnonzero(chance * _IMPLAUSIBLE <= np.arange(1, suspects + 1))
        count, unseen = (int(close[-1]) + 1, float(chance[close[-1]])) if len(close) else (0, 0.0)
        bend = _bend(logs[count:], unseen, total)
    return count, unseen
