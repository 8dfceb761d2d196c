"""Scores of an identification, from counts that add up over any split of its matches."""

from typing import Any, NamedTuple

import numpy as np

from facescale.kernels.arrays import BoolArray, FloatArray, IndexArray

RIGHT, WRONG, STRANGER = range(3)
"""What a labelled probe's first candidate is. A stranger's label is not in the gallery."""

_DROPPED = 12  # low bits of a float32 distance, which leaves bins 0.05% wide at any scale
_Z = 1.959964


class Histogram(NamedTuple):
    """Distances of first candidates, by kind."""

    bins: IndexArray  # ascending
    counts: IndexArray  # (bin, kind)

    @classmethod
    def of(cls, distances: FloatArray, kinds: IndexArray) -> Histogram:
        bins = np.abs(distances).clip(max=1e38).astype(np.float32).view(np.int32) >> _DROPPED
        return cls._summed(bins, np.eye(3, dtype=np.int64)[kinds])

    @classmethod
    def _summed(cls, bins: IndexArray, counts: IndexArray) -> Histogram:
        bins, places = np.unique(bins, return_inverse=True)
        return cls(bins, np.stack([np.bincount(places, kind, len(bins)) for kind in counts.T], axis=1).astype(np.int64))

    def plus(self, other: Histogram) -> Histogram:
        return self._summed(np.concatenate([self.bins, other.bins]), np.concatenate([self.counts, other.counts]))

    @property
    def edges(self) -> FloatArray:
        """A threshold just above each bin."""
        return ((self.bins + 1) << _DROPPED).astype(np.int32).view(np.float32).astype(np.float64)


def share(count: int, total: int) -> dict[str, Any]:
    """A rate with its counts, and Wilson's 95% interval."""
    count, total = int(count), int(total)
    if not total:
        return {"rate": None, "low": None, "high": None, "count": 0, "total": 0}
    centre, spread = count + _Z**2 / 2, _Z * (count * (total - count) / total + _Z**2 / 4) ** 0.5
    low, high = ((centre + sign * spread) / (total + _Z**2) for sign in (-1, 1))
    return {"rate": count / total, "low": max(low, 0.0), "high": min(high, 1.0), "count": count, "total": total}


def operating_points(histogram: Histogram, enrolled: int, strangers: int) -> list[dict[str, Any]]:
    """DIR against FPIR: the highest threshold for each of at most about a hundred counts of false matches."""
    if not strangers or not len(histogram.bins):
        return []
    within = histogram.counts.cumsum(axis=0)
    allowed = np.r_[0, np.geomspace(1, strangers, 96), strangers * 10.0 ** -np.arange(1, 7) + 1e-6].astype(np.int64)
    places = np.unique(within[:, STRANGER].searchsorted(allowed, side="right") - 1)
    return [
        {
            "threshold": float(histogram.edges[place]),
            "fpir": share(within[place, STRANGER], strangers),
            "dir": share(within[place, RIGHT], enrolled),
        }
        for place in places[places >= 0]
    ]


def closest(distances: FloatArray, among: BoolArray, count: int) -> IndexArray:
    rows = np.flatnonzero(among)
    if len(rows) > count:
        rows = rows[distances[rows] <= np.partition(distances[rows], count)[count]]
    return rows[np.argsort(distances[rows], kind="stable")[:count]]
