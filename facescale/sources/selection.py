"""Some of a source's faces, in any order, with the source's own fast reads."""

import functools
import itertools
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pyarrow as pa
from dask.task_spec import List, Task

from facescale.kernels.arrays import GreyArray, IndexArray, runs
from facescale.sources.faces import Block, Faces, Faults, Part, Reader, attempt, chroma_of, joined, sound
from facescale.sources.images import NEUTRAL, if_coloured
from facescale.store.checks import checksum, fingerprint
from facescale.store.names import Names, from_bytes, to_arrow, to_bytes


@dataclass(frozen=True)
class Selection:
    """Some faces of some readers, in a given order. Each reader is read once."""

    readers: Sequence[Reader]
    rows: Sequence[IndexArray]  # for each reader
    order: IndexArray  # of the joined rows

    def names(self) -> Names:
        return _names([reader.names for reader in self.readers], self.rows, self.order)

    def read(self, pixels: IndexArray | None = None) -> Block:
        return sound(*self.attempt(pixels))

    def attempt(self, pixels: IndexArray | None = None) -> tuple[Block, Faults]:
        faults: Faults = {}
        blocks, first = [], 0
        for reader, rows in zip(self.readers, self.rows, strict=True):
            block, found = attempt(reader, pixels)
            blocks.append(taken(block, rows))
            faults |= {first + place: fault for place, fault in _taken_faults(found, rows).items()}
            first += len(rows)
        return taken(joined(blocks), self.order), _taken_faults(faults, self.order)

    def chroma(self) -> GreyArray | None:
        result, first = None, 0
        for reader, rows in zip(self.readers, self.rows, strict=True):
            if (planes := chroma_of(reader)) is not None:
                if result is None:
                    result = np.full((len(self.order), *planes.shape[1:]), NEUTRAL, np.uint8)
                result[first : first + len(rows)] = planes[rows]
            first += len(rows)
        return None if result is None else if_coloured(result[self.order])


def _names(sources: Sequence[Callable[[], Names]], rows: Sequence[IndexArray], order: IndexArray) -> Names:
    names = [source().take(to_arrow(some)) for source, some in zip(sources, rows, strict=True)]
    return pa.concat_tables(names).take(to_arrow(order))


def _taken_faults(faults: Faults, rows: IndexArray) -> Faults:
    return {place: faults[row] for place, row in enumerate(rows.tolist()) if row in faults} if faults else {}


def taken(block: Block, rows: IndexArray) -> Block:
    if len(rows) and (np.diff(rows) == 1).all():
        return Block(block.values[:, rows[0] : rows[-1] + 1], block.names[rows[0] : rows[-1] + 1])
    return Block(block.values.take(rows, axis=1), block.names.take(to_arrow(rows)))


def _selection(readers: Sequence[Reader], rows: Sequence[IndexArray], order: IndexArray) -> Selection:
    """Image files that are not chosen are not decoded."""
    pairs = [
        (reader.only(some), np.arange(len(some))) if hasattr(reader, "only") else (reader, some)
        for reader, some in zip(readers, rows, strict=True)
    ]
    return Selection([reader for reader, _ in pairs], [some for _, some in pairs], order)


def part_of(sources: Sequence[Part], rows: Sequence[IndexArray], order: IndexArray | None = None) -> Part:
    """These rows of each source, joined and then put in `order`."""
    order = np.arange(sum(map(len, rows))) if order is None else order
    readers: list[Any] = [part.reader for part in sources]
    made_from = [part.fingerprint for part in sources], [checksum(some.tobytes()) for some in (*rows, order)]
    if any(isinstance(reader, Task) for reader in readers):
        names = functools.partial(_names, [part.names for part in sources], rows, order)
        return Part(
            Task(None, _selection, List(*readers), tuple(rows), order), len(order), fingerprint(*made_from), names
        )
    return Part.of(_selection(readers, rows, order), len(order), *made_from)


def _gathered(faces: Faces, groups: Sequence[IndexArray]) -> Faces:
    starts, parts = np.cumsum([0, *(part.count for part in faces.parts)]), []
    for rows in groups:
        owners = np.searchsorted(starts, rows, side="right") - 1
        grouped = np.argsort(owners, kind="stable")
        numbers, firsts = np.unique(owners[grouped], return_index=True)
        local = np.split((rows - starts[owners])[grouped], firsts[1:])
        parts.append(part_of([faces.parts[number] for number in numbers], local, np.argsort(grouped)))
    return replace(faces, parts=parts)


def selected(faces: Faces, rows: IndexArray, length: int) -> Faces:
    """These faces, in parts of `length`."""
    return _gathered(faces, [rows[run] for run in runs(len(rows), length)])


def subset(faces: Faces, rows: IndexArray) -> Faces:
    """These faces. If the rows only rise or only fall, each of the source's parts is read once."""
    length = max(part.count for part in faces.parts)
    owners = np.searchsorted(np.cumsum([part.count for part in faces.parts]), rows, side="right")
    edges = [0, *(np.flatnonzero(np.diff(owners)) + 1).tolist(), len(rows)]
    if len(edges) - 1 > len(faces.parts) or np.diff(edges).max() > length:
        return selected(faces, rows, length)
    cuts = [0]
    for start, stop in itertools.pairwise(edges):
        if stop - cuts[-1] > length:
            cuts.append(start)
    return _gathered(faces, np.split(rows, cuts[1:]))


@dataclass(frozen=True)
class Renamed:
    """A reader's faces under other ids or labels."""

    reader: Reader
    names: Callable[[], Names]

    def read(self, pixels: IndexArray | None = None) -> Block:
        return Block(self.reader.read(pixels).values, self.names())

    def attempt(self, pixels: IndexArray | None = None) -> tuple[Block, Faults]:
        block, faults = attempt(self.reader, pixels)
        return Block(block.values, self.names()), faults

    def chroma(self) -> GreyArray | None:
        return chroma_of(self.reader)


def renamed(faces: Faces, names: Names) -> Faces:
    parts, first = [], 0
    for part in faces.parts:
        data = bytes(to_bytes(names[first : (first := first + part.count)]))
        own = functools.partial(from_bytes, data)
        reader: Any = (
            Task(None, Renamed, part.reader, own) if isinstance(part.reader, Task) else Renamed(part.reader, own)
        )
        parts.append(Part(reader, part.count, fingerprint(part.fingerprint, checksum(data)), own))
    return replace(faces, parts=parts)
