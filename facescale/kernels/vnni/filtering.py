"""The filter that compares 8-bit copies of the vectors, 64 products to an instruction.

Write p̂ and ĝ for a probe and an enrolled vector after rounding. By the triangle inequality
|p − g| ≥ |p̂ − ĝ| − |p − p̂| − |g − ĝ|, which rules out nearly every pair from its integer product alone.
"""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from numba import njit

from facescale.kernels.arrays import FloatArray, runs
from facescale.kernels.search.space import FAR, Pairs, Space, Vectors
from facescale.kernels.vnni.instructions import (
    LANES,
    PANEL,
    PROBES,
    at_most,
    key_tile,
    lowest_bit,
    smallest_lane,
)
from facescale.kernels.vnni.layout import aligned, interleaved

_PANELS = 16
_CHUNK = _PANELS * PANEL  # enrolled vectors that share a step; their keys fit the level 1 cache
_TILE = 510 * PROBES
_CAPACITY = 1 << 16
_ROUNDING = 2.0**-20  # bounds a key's float32 error, relative to |p̂|² + |ĝ|²
_TIE = 1 + 1e-9  # distances this close may be in either order in float64, so both are proposed
# The loops are compiled with fastmath, which rules out infinity.
_NO_CUTOFF, _NO_LIMIT, _PADDING = 1e300, 1e38, 3e38

_compiled = njit(nogil=True, cache=True, fastmath=True, error_model="numpy")


class _Rounded(NamedTuple):
    codes: Any  # (face, k) int8, with k padded to whole words
    steps: Any  # the value of one unit of a code
    errors: Any  # |x − x̂|
    squares: Any  # |x̂|², lowered by the keys' rounding
    sums: Any  # of the codes


class _Enrolled(NamedTuple):
    panels: Any  # codes + 128, interleaved
    heights: Any  # `squares`, in float32
    steps: Any  # of each chunk
    errors: Any  # the largest in each chunk
    order: Any  # the row that each column holds
    values: Any
    factors: Any
    people: Any
    scale: float
    slack: float


class _Found(NamedTuple):
    cutoffs: Any  # (probe, top): squared distances in the frame of the closest people so far, ascending
    people: Any  # (probe, top)
    probes: Any
    rows: Any
    squares: Any


class IntegerFilter:
    """Proposes every pair that could be among a probe's closest people."""

    def __init__(self, space: Space) -> None:
        self.space = space
        # Sorting puts vectors of like size in a chunk, so that an outlier coarsens only its own.
        own_steps = self._rounded(space.vectors).steps
        order = np.argsort(own_steps)
        chunks = np.arange(0, len(order), _CHUNK)
        steps = np.maximum.reduceat(own_steps[order], chunks)
        shared_steps = np.empty_like(own_steps)
        shared_steps[order] = np.repeat(steps, _CHUNK)[: len(order)]
        rounded = self._rounded(space.vectors, shared_steps)
        panels = interleaved(rounded.codes[order].view(np.uint8) ^ 128, PANEL)
        heights = aligned((len(panels), PANEL), np.float32)
        heights[-1] = _PADDING
        heights.ravel()[: len(order)] = rounded.squares[order]
        errors = np.maximum.reduceat(rounded.errors[order], chunks)
        exact = space.vectors.values, space.vectors.factors, space.people, space.scale, space.slack
        self.enrolled = _Enrolled(panels, heights, steps, errors, order, *exact)

    def _rounded(self, vectors: Vectors, steps: FloatArray | None = None) -> _Rounded:
        count, width = vectors.values.shape
        codes = np.zeros((count, width + -width % 4), np.int8)
        rounded = _Rounded(codes, np.zeros(count) if steps is None else steps, *np.empty((3, count)))
        _round(vectors.values, vectors.factors, self.space.centre, self.space.scale, rounded)
        return rounded

    def pairs(self, probes: Vectors, top: int) -> Iterator[Pairs]:
        keys, least = aligned((_PANELS, PROBES, PANEL), np.float32), aligned((PROBES, LANES), np.float32)
        buffers = np.empty(_CAPACITY, np.int64), np.empty(_CAPACITY, np.int64), np.empty(_CAPACITY)
        for run in runs(len(probes), _TILE):
            tile = probes[run]
            rounded = self._rounded(tile)
            codes = interleaved(rounded.codes, PROBES)
            found = _Found(np.full((len(tile), top), _NO_CUTOFF), np.full((len(tile), top), -1), *buffers)
            position = 0
            while position < len(codes) * len(self.enrolled.steps):
                position, count = _scan(
                    position, tile.values, tile.factors, codes, rounded, self.enrolled, found, keys, least
                )
                yield found.probes[:count] + run.start, found.rows[:count].copy()


@_compiled
def _round(values: Any, factors: Any, centre: Any, scale: float, out: _Rounded) -> None:
    """Round each vector in the frame to 8 bits, with its given step or, if that is zero, the finest."""
    codes, steps, errors, squares, sums = out
    framed = np.empty(values.shape[1])
    magnitudes = framed.view(np.int64)
    for face in range(len(values)):
        for j in range(len(framed)):
            framed[j] = (values[face, j] * factors[face] - centre[j]) * scale
        step = steps[face]
        if step == 0:
            # Floats without their signs order as integers do, and an integer maximum is vectorised.
            peak = 0
            for j in range(len(framed)):
                peak = max(peak, magnitudes[j] & 0x7FFFFFFFFFFFFFFF)
            step = max(np.int64(peak).view(np.float64) / 127, 1e-18)
        inverse, error, square, total = 1 / step, 0.0, 0.0, 0.0
        for j in range(len(framed)):
            code = np.rint(framed[j] * inverse)
            codes[face, j] = np.int32(code)
            error += (framed[j] - code * step) ** 2
            square += code * code
            total += code
        steps[face], errors[face], sums[face] = step, np.sqrt(error), total
        squares[face] = square * step * step * (1 - _ROUNDING)


@njit(inline="always")
def _limit(cutoff: float, error: float, square: float, slack: float) -> Any:
    """The largest key of a pair whose squared distance could be within `cutoff`."""
    return np.float32(min((np.sqrt(cutoff + slack) + error) ** 2 * (1 + _ROUNDING) - square, _NO_LIMIT))


@njit(inline="always")
def _tighten(cutoffs: Any, people: Any, probe: int, person: int, square: float) -> None:
    """Count a person among a probe's closest, once."""
    place = 0
    while place < people.shape[1] - 1 and people[probe, place] != person:
        place += 1
    if square < cutoffs[probe, place]:
        while place > 0 and cutoffs[probe, place - 1] > square:
            cutoffs[probe, place], people[probe, place] = cutoffs[probe, place - 1], people[probe, place - 1]
            place -= 1
        cutoffs[probe, place], people[probe, place] = square, person


@_compiled
def _compact(found: _Found, count: int, slack: float) -> int:
    """Drop the pairs that later ones have beaten."""
    cutoffs, _, probes, rows, squares = found
    kept = 0
    for i in range(count):
        probes[kept], rows[kept], squares[kept] = probes[i], rows[i], squares[i]
        kept += squares[i] <= cutoffs[probes[i], -1] * _TIE + slack
    return kept


@_compiled
def _scan(
    position: int,
    values: Any,
    factors: Any,
    codes: Any,
    rounded: _Rounded,
    enrolled: _Enrolled,
    found: _Found,
    keys: Any,
    least: Any,
) -> tuple[int, int]:
    """Compare groups of probes with chunks from `position` on, until all are done or `found` is full."""
    _, steps, errors, squares, sums = rounded
    panels, heights, chunk_steps, chunk_errors, order, exact, exact_factors, people, scale, slack = enrolled
    cutoffs, closest, found_probes, found_rows, found_squares = found
    starts = np.zeros(2 * PROBES, np.int32)
    slopes = starts.view(np.float32)[PROBES:]
    count = 0
    while position < len(codes) * len(chunk_steps):
        if count > _CAPACITY - PROBES * _CHUNK:
            count = _compact(found, count, slack)
            if count > _CAPACITY * 3 // 4:
                break
        chunk, group = divmod(position, len(codes))
        position += 1
        members = min(PROBES, len(values) - group * PROBES)
        for member in range(members):
            probe = group * PROBES + member
            starts[member] = -128 * sums[probe]  # undoes the panels' offset
            slopes[member] = -2 * steps[probe] * chunk_steps[chunk] if squares[probe] < FAR**2 else 0.0
            for lane in range(LANES):
                least[member, lane] = _PADDING
        first = chunk * _PANELS
        width = min(_PANELS, len(panels) - first)
        for panel in range(width):
            key_tile(
                codes[group],
                panels[first + panel],
                codes.shape[1],
                starts,
                heights[first + panel],
                keys[panel],
                least,
            )

        for member in range(members):
            probe = group * PROBES + member
            error = errors[probe] + chunk_errors[chunk] if squares[probe] < FAR**2 else 1e150
            limit = _limit(cutoffs[probe, -1], error, squares[probe], slack)
            lowest = smallest_lane(least[member])
            if lowest > limit:
                continue
            # Keys are visited in widening bands, since close pairs tighten the limit for the rest.
            # The first band is wide enough to settle the closest person.
            nearest = (np.sqrt(max(lowest + squares[probe], 0.0)) + error) ** 2 * (1 + 1e-3)
            done, band = np.float32(-_PADDING), max(lowest, _limit(nearest, error, squares[probe], slack))
            while done < limit:
                for panel in range(width):
                    bits = at_most(keys[panel, member], min(band, limit))
                    while bits:
                        lane = lowest_bit(bits)
                        bits &= bits - 1
                        if not done < keys[panel, member, lane] <= limit:
                            continue
                        row = order[(first + panel) * PANEL + lane]
                        left, right, square = factors[probe], exact_factors[row], 0.0
                        for j in range(values.shape[1]):
                            square += (values[probe, j] * left - exact[row, j] * right) ** 2
                        # A zero vector is at cosine distance 1 from everything.
                        square = (square if left > 0 and right > 0 else 2.0) * scale * scale
                        if square <= cutoffs[probe, -1] * _TIE + slack:
                            found_probes[count], found_rows[count], found_squares[count] = probe, row, square
                            count += 1
                            _tighten(cutoffs, closest, probe, people[row], square)
                            limit = _limit(cutoffs[probe, -1], error, squares[probe], slack)
                done, band = band, np.float32(_NO_LIMIT)
                if cutoffs[probe, -1] == _NO_CUTOFF:
                    # The next lane's least key is likely to be the next person's.
                    for lane in range(LANES):
                        if done < least[member, lane] < band:
                            band = least[member, lane]
    return position, _compact(found, count, slack)
