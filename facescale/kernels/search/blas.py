"""The filter for small jobs and for any processor: blocks of float32 products, with their error bounded."""

from collections.abc import Iterator

import numpy as np

from facescale.kernels.arrays import FloatArray, IndexArray, runs
from facescale.kernels.search.space import FAR, Pairs, Space, Vectors

_KEYS = 1 << 18  # a block of keys stays in the level 2 cache
_COLUMNS = 1024
_HELD = 1 << 20


class BlasFilter:
    """Proposes every pair that could be among a probe's closest people.

    A pair's key is a lower bound of its distance. Columns are sorted by person and cut into groups
    between people, so the least keys of `top` groups belong to `top` different people, and the largest
    of them limits the search.
    """

    def __init__(self, space: Space) -> None:
        self.space = space
        self.order = np.argsort(space.people, kind="stable")
        self.starts = np.flatnonzero(np.diff(space.people[self.order], prepend=-1))
        self.error = (len(space.centre) + 8) * 2.0**-22
        if space.distance == "l1":
            self.columns = space.vectors.values[self.order].astype(np.float64)
            return
        self.columns = np.ones((len(self.order), len(space.centre) + 2), np.float32)
        for run in runs(len(self.order), _COLUMNS):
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

    def _keys(self, rows: FloatArray, columns: slice) -> FloatArray:
        if self.space.distance == "l1":
            from scipy.spatial.distance import cdist

            return cdist(rows, self.columns[columns], "cityblock")
        return rows @ self.columns[columns].T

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
        for tile in runs(len(probes), max(8, _KEYS // widest)):
            rows, margin = self._rows(probes[tile])
            least = np.full((len(rows), top), np.inf)
            limit = least[:, 0].copy()
            held, count = [], 0
            for columns, groups in chunks:
                keys = self._keys(rows, columns)
                lowest = keys.min(axis=1)
                active = np.flatnonzero(lowest <= limit)
                keys = keys if len(active) == len(keys) else keys[active]
                minima = lowest[active, None] if top == 1 else np.minimum.reduceat(keys, groups, axis=1)
                least[active] = np.sort(np.hstack([least[active], minima]), axis=1)[:, :top]
                limit = (least[:, -1] + margin) / (1 - 5 * self.error)
                # `error` leaves room for this rounding of the limit.
                passed = np.flatnonzero(
                    keys <= limit[active, None].clip(max=np.finfo(keys.dtype).max).astype(keys.dtype)
                )
                probe, column = np.divmod(passed, keys.shape[1])
                held.append((active[probe], column + columns.start, keys.ravel()[passed]))
                count += len(passed)
                if count > _HELD or columns is chunks[-1][0]:
                    probe, column, key = (np.concatenate(part) for part in zip(*held, strict=True))
                    kept = key <= limit[probe]
                    yield probe[kept] + tile.start, self.order[column[kept]]
                    held, count = [], 0
