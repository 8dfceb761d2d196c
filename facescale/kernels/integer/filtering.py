"""The filter that compares 8-bit copies of the vectors.

Write p̂ and ĝ for a probe and an enrolled vector after rounding. By the triangle inequality
|p − g| ≥ |p̂ − ĝ| − |p − p̂| − |g − ĝ|, which rules out nearly every pair from its integer product alone.
Where the enrolled vectors are much shorter than the probe, Cauchy and Schwarz's bound on (p − p̂)·ĝ is tighter.
"""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from facescale.kernels.arrays import runs
from facescale.kernels.integer.compiling import compiled, inlined
from facescale.kernels.integer.emitting import LANES
from facescale.kernels.integer.instructions import (
    PANEL,
    PANELS,
    PROBES,
    key_tile,
    keys_within,
    least_key,
    lowest_bit,
    panels_within,
    prefetch,
)
from facescale.kernels.integer.layout import aligned, interleaved
from facescale.kernels.integer.products import ENROLLED_LEVELS, PROBE_LEVELS
from facescale.kernels.integer.rounding import ROUNDING, Rounded, rounding
from facescale.kernels.search.space import FAR, Pairs, Space, Vectors

_CHUNK = PANELS * PANEL  # enrolled vectors that share a step
_TILE = 510 * PROBES
_CAPACITY = 1 << 16
_FULL = _CAPACITY - PROBES * _CHUNK  # beyond this, the next step might not fit
_CACHED = 2  # chunks, whose vectors stay in the cache
_WAITING = 256  # pairs that are scored together
_TIE = 1 + 1e-9  # distances this close may be in either order in float64, so both are proposed
# The loops are compiled with fastmath, which rules out infinity.
_NO_CUTOFF, _NO_LIMIT, _PADDING = 1e300, 1e38, 3e38


class _Enrolled(NamedTuple):
    panels: Any  # codes + 128, interleaved
    heights: Any  # `squares`, in float32
    steps: Any  # of each chunk
    errors: Any  # the largest in each chunk
    lengths: Any  # the largest |ĝ| in each chunk
    order: Any  # the row that each column holds
    values: Any
    factors: Any
    people: Any
    scale: float
    slack: float
    nonzero: bool  # a zero vector under cosine is farther than its key says


class _Found(NamedTuple):
    cutoffs: Any  # (probe, top): squared distances in the frame of the closest people so far, ascending
    people: Any  # (probe, top)
    probes: Any
    rows: Any
    squares: Any


class _Scratch(NamedTuple):
    """One group of probes against one chunk."""

    keys: Any
    terms: Any
    done: Any  # for each probe, keys up to here have been visited


class IntegerFilter:
    """Proposes every pair that could be among a probe's closest people."""

    def __init__(self, space: Space) -> None:
        self.space = space
        self.turned = len(space.people) > _CACHED * _CHUNK  # in a small gallery, that costs more than it saves
        # Sorting puts vectors of like size in a chunk, so that an outlier coarsens only its own.
        own_steps = rounding(space, space.vectors, self.turned, ENROLLED_LEVELS).steps
        order = np.argsort(own_steps)
        chunks = np.arange(0, len(order), _CHUNK)
        steps = np.maximum.reduceat(own_steps[order], chunks)
        shared_steps = np.empty_like(own_steps)
        shared_steps[order] = np.repeat(steps, _CHUNK)[: len(order)]
        rounded = rounding(space, space.vectors, self.turned, ENROLLED_LEVELS, shared_steps)
        panels = interleaved(rounded.codes[order].view(np.uint8) ^ 128, PANEL)
        heights = aligned((len(panels), PANEL), np.float32)
        heights[-1] = _PADDING
        heights.ravel()[: len(order)] = rounded.squares[order]
        errors = np.maximum.reduceat(rounded.errors[order], chunks)
        lengths = np.sqrt(np.maximum.reduceat(rounded.squares[order], chunks)) * (1 + ROUNDING)
        true = space.vectors.values, space.vectors.factors, space.people, space.scale, space.slack
        self.enrolled = _Enrolled(
            panels, heights, steps, errors, lengths, order, *true, bool(space.vectors.factors.all())
        )

    def pairs(self, probes: Vectors, top: int) -> Iterator[Pairs]:
        keys = aligned((PROBES, PANELS + 1, PANEL), np.float32)
        keys[:] = _PADDING
        scratch = _Scratch(keys, np.zeros((2, PROBES), np.int32), np.empty(PROBES, np.float32))
        buffers = np.empty(_CAPACITY, np.int64), np.empty(_CAPACITY, np.int64), np.empty(_CAPACITY)
        for run in runs(len(probes), _TILE):
            tile = probes[run]
            rounded = rounding(self.space, tile, self.turned, PROBE_LEVELS)
            rounded = rounded._replace(codes=rounded.codes.view(np.int32))
            found = _Found(np.full((len(tile), top), _NO_CUTOFF), np.full((len(tile), top), -1), *buffers)
            position = 0
            while position < len(rounded.codes) // PROBES * len(self.enrolled.steps):
                position, count = _scan(position, tile.values, tile.factors, rounded, self.enrolled, found, scratch)
                yield found.probes[:count] + run.start, found.rows[:count].copy()


@inlined
def _limit(cutoff: float, error: float, square: float, slack: float) -> Any:
    """The largest key of a pair whose squared distance could be within `cutoff`."""
    return np.float32(min((np.sqrt(cutoff + slack) + error) ** 2 * (1 + ROUNDING) - square, _NO_LIMIT))


@inlined
def _find_keys(first: int, members: int, chunk: int, rounded: Rounded, enrolled: _Enrolled, scratch: _Scratch) -> None:
    slopes = scratch.terms.view(np.float32)
    for member in range(members):
        probe = first + member
        scratch.terms[0, member] = -128 * rounded.sums[probe]  # undoes the panels' offset
        slopes[1, member] = (
            -2 * rounded.steps[probe] * enrolled.steps[chunk] if rounded.squares[probe] < FAR**2 else 0.0
        )
        scratch.done[member] = -_PADDING
        for lane in range(LANES):
            scratch.keys[member, PANELS, lane] = _PADDING
    for panel in range(chunk * PANELS, min((chunk + 1) * PANELS, len(enrolled.panels))):
        key_tile(rounded.codes, first, scratch.terms, enrolled.panels, enrolled.heights, panel, scratch.keys)


@inlined
def _first_cutoffs(
    first: int, members: int, factors: Any, rounded: Rounded, enrolled: _Enrolled, found: _Found, scratch: _Scratch
) -> None:
    """The closest person is no farther than the pair with the least key can be."""
    for member in range(members):
        probe = first + member
        square, error = rounded.squares[probe], rounded.errors[probe] + enrolled.errors[0]
        if factors[probe] > 0 and square < FAR**2:
            nearest = least_key(scratch.keys, member) + square + 4 * ROUNDING * (square + enrolled.lengths[0] ** 2)
            found.cutoffs[probe, 0] = (np.sqrt(max(nearest, 0.0)) + error) ** 2 + enrolled.slack


@inlined
def _next_band(
    probe: int, member: int, chunk: int, rounded: Rounded, enrolled: _Enrolled, found: _Found, scratch: _Scratch
) -> Any:
    """How far to visit a probe's keys next. Close pairs come first, since they tighten the limit for the rest."""
    square, cutoff, done = rounded.squares[probe], found.cutoffs[probe, -1], scratch.done[member]
    error = rounded.errors[probe] + enrolled.errors[chunk] if square < FAR**2 else 1e150
    band, lowest = _limit(cutoff, error, square, enrolled.slack), least_key(scratch.keys, member)
    if lowest > band:
        return done
    if 4 * enrolled.lengths[chunk] ** 2 < square < FAR**2:
        floor = rounded.trues[probe] - 2 * rounded.errors[probe] * enrolled.lengths[chunk]
        band = min(band, _limit(cutoff, enrolled.errors[chunk], floor, enrolled.slack))
    if cutoff < _NO_CUTOFF:
        return band
    if done < lowest:  # the first band nearly always settles the closest person
        nearest = (np.sqrt(max(lowest + square, 0.0)) + error / 8) ** 2
        return max(lowest, _limit(nearest, error, square, enrolled.slack))
    for lane in range(LANES):  # the next lane's least key is likely to be the next person's
        if done < scratch.keys[member, PANELS, lane] < band:
            band = scratch.keys[member, PANELS, lane]
    return band


@inlined
def _propose(
    probe: int, member: int, chunk: int, band: float, enrolled: _Enrolled, found: _Found, scratch: _Scratch, count: int
) -> int:
    """Add the pairs whose keys lie in the band."""
    width = min(PANELS, len(enrolled.panels) - chunk * PANELS)
    waiting = panels_within(scratch.keys, member, band) & ((1 << width) - 1)
    while waiting:
        panel = lowest_bit(waiting)
        waiting &= waiting - 1
        bits = keys_within(scratch.keys, member, panel, band) & ~keys_within(
            scratch.keys, member, panel, scratch.done[member]
        )
        while bits:
            row = enrolled.order[chunk * _CHUNK + panel * PANEL + lowest_bit(bits)]
            found.probes[count], found.rows[count] = probe, row
            if len(enrolled.steps) > _CACHED:
                prefetch(enrolled.factors, row)
                prefetch(enrolled.people, row)
                for j in range(0, min(enrolled.values.shape[1], 8 * LANES) + 1, LANES):
                    prefetch(enrolled.values, row * enrolled.values.shape[1] + j)
            bits &= bits - 1
            count += 1
    scratch.done[member] = band
    return count


@inlined
def _score(start: int, end: int, values: Any, factors: Any, enrolled: _Enrolled, found: _Found) -> None:
    """Find squared distances in float64. No pair waits for another, so their reads from memory overlap."""
    for i in range(start, end):
        probe, row, square = found.probes[i], found.rows[i], 0.0
        left, right = factors[probe], enrolled.factors[row]
        for j in range(values.shape[1]):
            square += (values[probe, j] * left - enrolled.values[row, j] * right) ** 2
        # A zero vector is at cosine distance 1 from everything.
        found.squares[i] = (square if left > 0 and right > 0 else 2.0) * enrolled.scale**2


@inlined
def _tighten(start: int, end: int, enrolled: _Enrolled, found: _Found) -> None:
    """Count each pair's person among its probe's closest, once."""
    cutoffs, people = found.cutoffs, found.people
    for i in range(start, end):
        probe, square = found.probes[i], found.squares[i]
        if people.shape[1] == 1:
            cutoffs[probe, 0] = min(cutoffs[probe, 0], square)
        elif square < cutoffs[probe, -1]:
            person, place = enrolled.people[found.rows[i]], 0
            while place < people.shape[1] - 1 and people[probe, place] != person:
                place += 1
            if square < cutoffs[probe, place]:
                while place > 0 and cutoffs[probe, place - 1] > square:
                    cutoffs[probe, place], people[probe, place] = cutoffs[probe, place - 1], people[probe, place - 1]
                    place -= 1
                cutoffs[probe, place], people[probe, place] = square, person


@inlined
def _compact(start: int, end: int, found: _Found, slack: float) -> int:
    """Drop the pairs that others have beaten, and return the new end."""
    cutoffs, _, probes, rows, squares = found
    for i in range(start, end):
        probes[start], rows[start], squares[start] = probes[i], rows[i], squares[i]
        start += squares[i] <= cutoffs[probes[i], -1] * _TIE + slack
    return start


@compiled()
def _scan(
    position: int, values: Any, factors: Any, rounded: Rounded, enrolled: _Enrolled, found: _Found, scratch: _Scratch
) -> tuple[int, int]:
    """Compare groups of probes with chunks from `position` on, until all are done or `found` is full."""
    count, scored, groups = 0, 0, len(rounded.codes) // PROBES
    while position < groups * len(enrolled.steps):
        chunk, group = divmod(position, groups)
        first, position = group * PROBES, position + 1
        members = min(PROBES, len(values) - first)
        _find_keys(first, members, chunk, rounded, enrolled, scratch)
        if chunk == 0 and found.cutoffs.shape[1] == 1 and enrolled.nonzero:
            _first_cutoffs(first, members, factors, rounded, enrolled, found, scratch)
        searching = True
        while searching:
            # A probe that has no cutoff yet visits its keys band by band. The others' pairs can wait to be scored.
            searching = False
            for member in range(members):
                band = _next_band(first + member, member, chunk, rounded, enrolled, found, scratch)
                if band > scratch.done[member]:
                    count = _propose(first + member, member, chunk, band, enrolled, found, scratch, count)
                    searching |= found.cutoffs[first + member, -1] == _NO_CUTOFF
            if searching or count > min(scored + _WAITING, _FULL) or group == groups - 1:
                _score(scored, count, values, factors, enrolled, found)
                _tighten(scored, count, enrolled, found)
                count = scored = _compact(scored, count, found, enrolled.slack)
        if count > _FULL:
            count = scored = _compact(0, count, found, enrolled.slack)
            if count > _CAPACITY * 3 // 4:
                break
    return position, _compact(0, count, found, enrolled.slack)
