"""Keep each probe's closest people."""

from typing import NamedTuple

import numpy as np

from facescale.kernels.arrays import FloatArray, IndexArray


class Candidates(NamedTuple):
    """Pairs of a probe and an enrolled row, with their distances."""

    probes: IndexArray
    rows: IndexArray
    distances: FloatArray

    def take(self, index: IndexArray) -> Candidates:
        return Candidates(self.probes[index], self.rows[index], self.distances[index])


def closest_people(found: list[Candidates], people: IndexArray, top: int, apart: bool = False) -> Candidates:
    """Keep each probe's `top` people at their closest rows, ordered by probe, distance and then row.

    `apart` says that no two rows are of one person.
    """
    pairs = Candidates(*(np.concatenate(column) for column in zip(*found, strict=True)))
    if (pairs.probes[1:] > pairs.probes[:-1]).all():
        return pairs
    # Complex numbers sort by real and then imaginary part. Unlike lexsort, stable sorts of them are
    # nearly free on pairs that arrive almost in order.
    pairs = pairs.take(np.argsort(pairs.probes * len(people) + pairs.rows, kind="stable"))
    pairs = pairs.take(np.argsort(pairs.probes + 1j * pairs.distances, kind="stable"))
    if top > 1 and not apart:
        _, first = np.unique(pairs.probes * len(people) + people[pairs.rows], return_index=True)
        pairs = pairs.take(np.sort(first))
    within_top = np.ones(len(pairs.probes), bool)
    within_top[top:] = pairs.probes[top:] != pairs.probes[:-top]
    return pairs.take(np.flatnonzero(within_top))
