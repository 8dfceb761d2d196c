"""Search enrolled vectors exactly."""

import functools
import threading
from collections.abc import Iterator

import numpy as np

from facescale.kernels.arrays import FloatArray, IndexArray, runs
from facescale.kernels.search.blas import BlasFilter
from facescale.kernels.search.clumps import Filter, filter_for
from facescale.kernels.search.ranking import Candidates, closest_people
from facescale.kernels.search.space import Distance, Pairs, Space, Vectors

_UNRANKED = 1 << 20


class Index:
    """Enrolled vectors, ready to search from any number of threads."""

    def __init__(self, distance: Distance, vectors: FloatArray, people: IndexArray) -> None:
        self.space = Space.of(distance, vectors, people)
        self.people = int(people.max()) + 1
        self._filters: dict[bool, Filter] = {}
        self._lock = threading.Lock()

    def __reduce__(self) -> tuple[type, tuple[Distance, FloatArray, IndexArray]]:
        return Index, (self.space.distance, self.space.vectors.values, self.space.people)

    def _filter(self, integers: bool) -> Filter:
        with self._lock:
            if integers and integers not in self._filters:
                from facescale.kernels.integer.filtering import IntegerFilter

                self._filters[integers] = filter_for(self.space, IntegerFilter)
            elif integers not in self._filters:
                self._filters[integers] = filter_for(self.space, BlasFilter)
            return self._filters[integers]

    def search(
        self, vectors: FloatArray, top: int, integers: bool = False, excluded: IndexArray | None = None
    ) -> Candidates:
        """Each probe's closest people, each at the row of their closest face. Ties go to the earlier row.

        `excluded` has, for each probe, a row that it may not match, or -1.
        """
        probes, people = Vectors.under(self.space.distance, vectors), self.space.people
        integers = integers and self.space.distance != "l1"
        wanted = min(top + (excluded is not None), self.people)
        found = self._ranked(probes, self._filter(integers).pairs(probes, wanted), wanted, integers)
        if excluded is None:
            return found
        # Only the excluded face's own person can be at a wrong row, so their other faces are scored too.
        beaten = found.rows == excluded[found.probes]
        others = self._ranked(probes, self._other_faces(found.probes[beaten], found.rows[beaten]), 1)
        return closest_people([found.take(np.flatnonzero(~beaten)), others], people, top)

    def _ranked(self, probes: Vectors, batches: Iterator[Pairs], top: int, integers: bool = False) -> Candidates:
        found, unranked = [Candidates(np.empty(0, np.int64), np.empty(0, np.int64), np.empty(0))], 0
        for pairs in batches:
            found.append(Candidates(*pairs, self.space.distances(probes, pairs, integers)))
            unranked += len(pairs[0])
            if unranked > _UNRANKED:
                found, unranked = (
                    [closest_people(found, self.space.people, top, self.people == len(self.space.people))],
                    0,
                )
        return closest_people(found, self.space.people, top, self.people == len(self.space.people))

    @functools.cached_property
    def _by_person(self) -> tuple[IndexArray, IndexArray]:
        return np.argsort(self.space.people), np.cumsum(np.r_[0, np.bincount(self.space.people)])

    def _other_faces(self, probes: IndexArray, rows: IndexArray) -> Iterator[Pairs]:
        order, starts = self._by_person
        first, counts = starts[self.space.people[rows]], np.diff(starts)[self.space.people[rows]]
        for run in runs(len(rows), 1 + _UNRANKED // counts.max(initial=1)):
            pair = np.repeat(np.arange(run.start, run.stop), counts[run])
            other = order[first[pair] + np.arange(len(pair)) - np.searchsorted(pair, pair)]
            yield probes[pair[other != rows[pair]]], other[other != rows[pair]]
