"""Enrolled vectors, their metric, and the frame in which the filters approximate them."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from facescale.kernels.arrays import FloatArray, IndexArray, runs

Distance = Literal["l2", "cosine", "l1"]
Pairs = tuple[IndexArray, IndexArray]
"""Probe numbers, and the enrolled row that goes with each."""

LARGEST_VALUE = 1e100
"""Squares of larger values could overflow float64."""

FAR = 1e15
"""In the frame, the squares of a probe this far out could overflow float32, so nothing is filtered for it."""

UNDERFLOW = 1e-30
"""In the frame, float32 may lose a squared distance this small."""

_CACHED = 1 << 15  # float64 values that stay in the cache


@dataclass(frozen=True, eq=False)
class Vectors:
    """Vectors, each with the factor that the metric applies first: 1 ÷ length under cosine, or else 1."""

    values: FloatArray  # (face, k)
    factors: FloatArray  # (face,)

    @classmethod
    def under(cls, distance: Distance, values: FloatArray) -> Vectors:
        values = np.require(values, np.result_type(values, np.float32), ["C", "W"])
        if distance != "cosine":
            return cls(values, np.ones(len(values)))
        lengths = np.empty(len(values))
        for run in runs(len(values), 1 + _CACHED // values.shape[1]):
            wide = values[run].astype(np.float64, copy=False)
            np.sqrt(np.einsum("ij,ij->i", wide, wide), out=lengths[run])
        # A zero vector has no direction. A factor of zero puts it at cosine distance 1 from everything.
        return cls(values, np.divide(1, lengths, out=np.zeros_like(lengths), where=lengths > 0))

    def __len__(self) -> int:
        return len(self.values)

    def __getitem__(self, rows: slice | IndexArray) -> Vectors:
        return Vectors(self.values[rows], self.factors[rows])

    def weighted(self) -> FloatArray:
        return self.values * self.factors[:, None]


def all_distances(distance: Distance, left: FloatArray, right: FloatArray) -> FloatArray:
    """Every pair's distance, well enough for statistics. Gives (left, right)."""
    if distance == "l1":
        from scipy.spatial.distance import cdist

        return cdist(left, right, "cityblock")
    left, right = (Vectors.under(distance, values).weighted() for values in (left, right))
    if distance == "cosine":
        return np.maximum(1 - left @ right.T, 0)
    squares = np.square(left).sum(axis=1)[:, None] + np.square(right).sum(axis=1) - 2 * left @ right.T
    return np.sqrt(np.maximum(squares, 0))


@dataclass(frozen=True, eq=False)
class Space:
    """Enrolled vectors and their people.

    The filters work in a frame, `(vector × factor − centre) × scale`, where every enrolled value lies
    within ±1. Centring keeps a common offset from using up their few bits.
    """

    distance: Distance
    vectors: Vectors
    people: IndexArray  # (face,), numbered from 0 without gaps
    centre: FloatArray
    scale: float

    @classmethod
    def of(cls, distance: Distance, values: FloatArray, people: IndexArray) -> Space:
        vectors = Vectors.under(distance, values)
        centre = np.median(vectors[:: 1 + len(vectors) // 256].weighted(), axis=0)
        largest = 1.0 if distance == "cosine" else float(max(values.max(), -values.min()))
        reach = largest + float(np.abs(centre).max())
        return cls(distance, vectors, people.astype(np.int64), centre, 1 / max(reach, 1e-40))

    @property
    def slack(self) -> float:
        """How far float64 rounding can move a squared distance in the frame, beyond its relative error."""
        return UNDERFLOW + (1e-15 * (len(self.centre) + 8) * self.scale**2 if self.distance == "cosine" else 0)

    def framed(self, vectors: Vectors) -> FloatArray:
        return (vectors.weighted() - self.centre) * self.scale

    def lift(self, vectors: Vectors) -> FloatArray:
        """What to add to squared distances in the frame so that zero vectors act as unit vectors."""
        return (vectors.factors == 0) * self.scale**2

    def distances(self, probes: Vectors, pairs: Pairs, integers: bool = False) -> FloatArray:
        """The float64 distance of each pair. These alone decide a search's result.

        Terms are added strictly in order, so every processor gives the same bits.
        """
        sums = np.empty(len(pairs[0]))
        if integers:
            from facescale.kernels.integer.summing import add_terms

            add_terms(probes.values, self.vectors.values, *pairs, self.distance == "cosine", sums)
        for run in [] if integers else runs(len(sums), 1 + _CACHED // len(self.centre)):
            terms = probes.values.take(pairs[0][run], axis=0).astype(np.float64, copy=False)
            right = self.vectors.values.take(pairs[1][run], axis=0)
            if self.distance == "cosine":
                terms *= right
            else:
                terms -= right
                (np.square if self.distance == "l2" else np.abs)(terms, out=terms)
            sums[run] = terms.cumsum(axis=1, out=terms)[:, -1]
        if self.distance == "cosine":
            return np.clip(1 - sums * probes.factors[pairs[0]] * self.vectors.factors[pairs[1]], 0, 2)
        return np.sqrt(sums) if self.distance == "l2" else sums
