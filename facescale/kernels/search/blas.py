"""The filter for small jobs and for any processor: blocks of float32 products, with their error bounded."""

from collections.abc import Iterator

import numpy as np

from facescale.kernels.arrays import FloatArray, IndexArray, runs
from facescale.kernels.search.ranking import Candidates, closest_people
from facescale.kernels.search.space import FAR, Pairs, Space, Vectors

_KEYS = 1 << 19  # in a block, which stays in the cache
_COLUMNS = 256
_HELD = 1 << 20


class BlasFilter:
    """Proposes every pair that could be among a probe's closest people.

    A pair's key is a lower bound of its distance. Columns are sorted by person and cut into groups
    between people, so the least keys of `top` groups belong to `top` different people, and the largest
    of them limits the search. From then on the limit is a term of the product, and only signs are read.
    """

    def __init__(self, space: Space) -> None:
        self.space = space
        self.order = np.argsort(space.people, kind="stable")
        self.people = space.people[self.order]
        self.starts = np.flatnonzero(np.diff(self.people, prepend=-1))
        self.error = (len(space.centre) + 8) * 2.0**-22
        if space.distance == "l1":
            self.columns = space.vectors.values[self.order].astype(np.float64)
            return
        self.columns = np.ones((len(self.order), len(space.centre) + 2), np.float32)
        for run in runs(len(self.order), 1024):
            framed, squares = self._framed(space.vectors[self.order[run]])
            self.columns[run, :-2], self.columns[run, -2] = -2 * framed, squares * (1 - self.error)

    def _framed(self, vectors: Vectors) -> tuple[FloatArray, FloatArray]:
        framed = self.space.framed(vectors)
        return framed, np.einsum("ij,ij->i", framed, framed) + self.space.lift(vectors)

    def _rows(self, probes: Vectors) -> tuple[FloatArray, FloatArray]:
        """The probes' side of the product, and how far below the truth each one's keys can be."""
        if self.space.distance == "l1":
            return probes.values.astype(np.float64), np.zeros(len(probes))
        framed, squares = self._framed(probes)
        near = squares < FAR**2
        rows = np.zeros((len(probes), self.columns.shape[1]), np.float32)
        np.copyto(rows[:, :-2], framed, where=near[:, None], casting="same_kind")
        rows[:, -2], rows[:, -1] = near, np.where(near, squares * (1 - self.error), 0)
        # A key is low by at most 2 error (|p|² + |g|²), and |g|² ≤ 2 |p|² + 2 distance².
        return rows, 6 * self.error * squares + 2 * self.space.slack

    def _keys(self, rows: FloatArray, columns: slice, shift: FloatArray, spare: FloatArray) -> FloatArray:
        """The keys less `shift`, which the last column of a product's `rows` holds already."""
        if self.space.distance == "l1":
            from scipy.spatial.distance import cdist

            return cdist(rows, self.columns[columns], "cityblock") - shift[:, None]
        keys = spare[: len(rows) * (columns.stop - columns.start)].reshape(len(rows), -1)
        return np.matmul(rows, self.columns[columns].T, out=keys)

    def _chunks(self, top: int) -> list[tuple[slice, IndexArray]]:
        """Runs of whole people, each with the starts of its groups."""
        firsts = np.flatnonzero(np.diff(self.starts // max(_COLUMNS, 8 * top), prepend=-1))
        ends = [*self.starts[firsts[1:]], len(self.order)]
        groups = 1 if top == 1 else 4 * top
        return [
            (slice(starts[0], end), starts[:: max(1, len(starts) // groups)] - starts[0])
            for starts, end in zip(np.split(self.starts, firsts[1:]), ends, strict=True)
        ]

    def pairs(self, probes: Vectors, top: int) -> Iterator[Pairs]:
        chunks = self._chunks(top)
        widest = max(columns.stop - columns.start for columns, _ in chunks)
        spare = np.empty(max(_KEYS, 8 * widest), np.float32)
        for tile in runs(len(probes), max(8, _KEYS // widest)):
            for some, columns in self._scan(*self._rows(probes[tile]), chunks, top, spare):
                yield some + tile.start, self.order[columns]

    def _scan(
        self, rows: FloatArray, margin: FloatArray, chunks: list[tuple[slice, IndexArray]], top: int, spare: FloatArray
    ) -> Iterator[Pairs]:
        def widened(keys: FloatArray) -> FloatArray:
            return (keys + margin) / (1 - 5 * self.error)

        least, squares = np.full((len(rows), top), np.inf), rows[:, -1].astype(np.float64)
        limit, shift, doubt, folded = least[:, 0], np.zeros(len(rows)), np.zeros(len(rows)), False
        held, count, due = [], 0, 0
        for columns, groups in chunks:
            keys, last = self._keys(rows, columns, shift, spare), columns is chunks[-1][0]
            if folded:
                passed = np.flatnonzero(keys <= 0)
            else:
                minima = keys.min(axis=1, keepdims=True) if top == 1 else np.minimum.reduceat(keys, groups, axis=1)
                least = np.sort(np.hstack([least, minima]), axis=1)[:, :top]
                limit = np.minimum(limit, widened(least[:, -1]))
                # `error` leaves room for this rounding of the limit.
                passed = np.flatnonzero(keys <= limit[:, None].clip(max=np.finfo(keys.dtype).max).astype(keys.dtype))
            probe, column = np.divmod(passed, keys.shape[1])
            held.append(Candidates(probe, column + columns.start, keys.ravel()[passed] + shift[probe]))
            count += len(passed)
            if count < due and not last:
                continue
            pairs = Candidates(*(np.concatenate(part) for part in zip(*held, strict=True)))
            if folded:
                best = closest_people([pairs], self.people, top, len(self.starts) == len(self.people))
                ends = np.flatnonzero(best.probes[top - 1 :] == best.probes[: len(best.probes) - top + 1]) + top - 1
                worst = np.full(len(rows), np.inf)
                worst[best.probes[ends]] = best.distances[ends]
                limit = np.minimum(limit, widened(worst + doubt))
            held = [pairs.take(np.flatnonzero(pairs.distances <= (limit + doubt)[pairs.probes]))]
            count = len(held[0].probes)
            if last or count > _HELD:
                yield held.pop()[:2]
                count = 0
            if limit.max() < FAR**2:
                shift, folded, due = limit * (1 + self.error), True, 2 * count + len(rows) * top
                doubt = np.maximum(doubt, self.error * shift)  # what the shift adds to a key's rounding error
                if self.space.distance != "l1":
                    rows[:, -1] = squares - shift
