"""Search enrolled vectors exactly."""

import threading
from collections.abc import Iterator
from typing import Protocol

import numpy as np

from facescale.kernels.arrays import FloatArray, IndexArray
from facescale.kernels.search.blas import BlasFilter
from facescale.kernels.search.ranking import Candidates, closest_people
from facescale.kernels.search.space import Distance, Pairs, Space, Vectors

_UNRANKED = 1 << 20


class Filter(Protocol):
    def pairs(self, probes: Vectors, top: int) -> Iterator[Pairs]:
        """Yield batches that hold, between them, every pair that could be in the result."""


class Index:
    """Enrolled vectors, ready to search from any number of threads."""

    def __init__(self, distance: Distance, vectors: FloatArray, people: IndexArray) -> None:
        self.space = Space.of(distance, vectors, people)
        self.people = int(people.max()) + 1
        self._filters: dict[bool, Filter] = {}
        self._lock = threading.Lock()

    def _filter(self, integers: bool) -> Filter:
        with self._lock:
            if integers and integers not in self._filters:
                from facescale.kernels.vnni.filtering import IntegerFilter

                self._filters[integers] = IntegerFilter(self.space)
            elif integers not in self._filters:
                self._filters[integers] = BlasFilter(self.space)
            return self._filters[integers]

    def search(self, vectors: FloatArray, top: int, integers: bool = False) -> tuple[FloatArray, IndexArray]:
        """Each probe's closest people: their distances, and the row of each one's closest face.

        Ties go to the earlier row. Shapes: (probe, k) gives two of (probe, min(top, people)).
        """
        top = min(top, self.people)
        probes = Vectors.under(self.space.distance, vectors)
        found = [Candidates(np.empty(0, np.int64), np.empty(0, np.int64), np.empty(0))]
        for pairs in self._filter(integers and self.space.distance != "l1").pairs(probes, top):
            found.append(Candidates(*pairs, self.space.distances(probes, pairs)))
            if sum(len(batch.rows) for batch in found[1:]) > _UNRANKED:
                found = [closest_people(found, self.space.people, top)]
        best = closest_people(found, self.space.people, top)
        return best.distances.reshape(len(probes), top), best.rows.reshape(len(probes), top)
