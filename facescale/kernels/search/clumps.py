"""Search clumps of near-duplicates each in a frame of its own.

A filter's error grows with a vector's distance from the frame's centre, so it cannot tell apart the members of
a tight clump that lies far from it, and would propose them all.
"""

from collections.abc import Callable, Iterator
from typing import Protocol

import numpy as np

from facescale.kernels.arrays import FloatArray, IndexArray, renumbered, runs
from facescale.kernels.search.space import Pairs, Space, Vectors, all_distances

_SAMPLE, _MEMBERS = 768, 4  # a clump with a smaller share of the gallery costs little
_FEWEST = 8192  # enrolled faces
_TIGHT = 0.2  # the reach of a clump, as a share of its distance from the centre
_DOUBT = 1e-6  # of a vector's length: bounds the error of `all_distances`


class Filter(Protocol):
    def pairs(self, probes: Vectors, top: int) -> Iterator[Pairs]:
        """Yield batches that hold, between them, every pair that could be in the result."""


def filter_for(space: Space, make: Callable[[Space], Filter]) -> Filter:
    seeds = _seeds(space) if len(space.people) >= _FEWEST and space.distance != "l1" else []
    return _Clumped(space, np.array(seeds), make) if seeds else make(space)


def _seeds(space: Space) -> list[FloatArray]:
    """A member of each clump, in the frame."""
    sample = space.framed(space.vectors[np.random.default_rng(0).choice(len(space.people), _SAMPLE, replace=False)])
    near = all_distances("l2", sample, sample) < _TIGHT * np.linalg.norm(sample, axis=1, keepdims=True)
    seeds, free = [], np.ones(_SAMPLE, bool)
    for row in np.flatnonzero(near.sum(axis=1) >= _MEMBERS):
        if free[row] and (near[row] & free).sum() >= _MEMBERS:
            seeds.append(sample[row])
            free &= ~near[row]
    return seeds


class _Part:
    def __init__(self, whole: Space, rows: IndexArray, make: Callable[[Space], Filter]) -> None:
        people, numbers = renumbered(whole.people[rows])
        self.rows, self.people = rows, len(people)
        self.filter = make(Space.of(whole.distance, whole.vectors.values[rows], numbers))


class _Clumped:
    """Searches a clump only for the probes that the triangle inequality does not rule out."""

    def __init__(self, space: Space, seeds: FloatArray, make: Callable[[Space], Filter]) -> None:
        self.space, self.seeds, self.radii = space, seeds, np.zeros(len(seeds))
        owners, reaches = np.empty(len(space.people), np.int64), _TIGHT * np.linalg.norm(seeds, axis=1)
        for run in runs(len(owners), 2048):
            apart, doubt = self._apart(space.vectors[run])
            nearest, least = apart.argmin(axis=1), apart.min(axis=1) + doubt
            inside = least <= reaches[nearest]
            owners[run] = np.where(inside, nearest, -1)
            np.maximum.at(self.radii, nearest[inside], least[inside])
        self.parts = {int(n): _Part(space, np.flatnonzero(owners == n), make) for n in np.unique(owners)}

    def _apart(self, vectors: Vectors) -> tuple[FloatArray, FloatArray]:
        """Distances to the seeds in the frame, and their error, which is infinite for a zero vector under cosine."""
        framed = self.space.framed(vectors)
        lengths = np.linalg.norm(framed, axis=1) + np.linalg.norm(self.seeds, axis=1).max()
        doubt = np.where(vectors.factors > 0, _DOUBT * lengths + 2 * np.sqrt(self.space.slack), np.inf)
        return all_distances("l2", framed, self.seeds), doubt

    def pairs(self, probes: Vectors, top: int) -> Iterator[Pairs]:
        enough = [number in self.parts and self.parts[number].people >= top for number in range(len(self.seeds))]
        for run in runs(len(probes), 16384):
            apart, doubt = self._apart(probes[run])
            limits = np.where(enough, apart + self.radii, np.inf).min(axis=1) + 2 * doubt
            for number, part in self.parts.items():
                ruled_out = apart[:, number] - self.radii[number] > limits
                chosen = run.start + np.flatnonzero(~ruled_out | (number < 0))
                for some, rows in part.filter.pairs(probes[chosen], min(top, part.people)) if len(chosen) else ():
                    yield chosen[some], part.rows[rows]
