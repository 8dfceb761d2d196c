"""Some of a source's faces, in any order, with the source's own fast reads."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import cast

import numpy as np
import pyarrow as pa

from facescale.kernels.arrays import GreyArray, IndexArray, runs
from facescale.sources.faces import Block, Faces, Part, Reader, chroma_of, joined
from facescale.sources.images import NEUTRAL, if_coloured
from facescale.store.checks import checksum
from facescale.store.names import Names, to_arrow


@dataclass(frozen=True)
class Selection:
    """Some faces of some readers, in a given order. Each reader is read once."""

    readers: Sequence[Reader]
    rows: Sequence[IndexArray]  # for each reader
    order: IndexArray  # of the joined rows

    def names(self) -> Names:
        names = [reader.names().take(to_arrow(rows)) for reader, rows in zip(self.readers, self.rows, strict=True)]
        return pa.concat_tables(names).take(to_arrow(self.order))

    def read(self, pixels: IndexArray | None = None) -> Block:
        blocks = (reader.read(pixels) for reader in self.readers)
        block = joined([taken(block, rows) for block, rows in zip(blocks, self.rows, strict=True)])
        return taken(block, self.order)

    def chroma(self) -> GreyArray | None:
        result, first = None, 0
        for reader, rows in zip(self.readers, self.rows, strict=True):
            if (planes := chroma_of(reader)) is not None:
                if result is None:
                    result = np.full((len(self.order), *planes.shape[1:]), NEUTRAL, np.uint8)
                result[first : first + len(rows)] = planes[rows]
            first += len(rows)
        return None if result is None else if_coloured(result[self.order])


def taken(block: Block, rows: IndexArray) -> Block:
    if len(rows) and (np.diff(rows) == 1).all():
        return Block(block.values[:, rows[0] : rows[-1] + 1], block.names[rows[0] : rows[-1] + 1])
    return Block(block.values.take(rows, axis=1), block.names.take(to_arrow(rows)))


def selected(faces: Faces, rows: IndexArray, length: int) -> Faces:
    """These faces, in parts of `length`. The readers must not be tasks."""
    starts = np.cumsum([0, *(part.count for part in faces.parts)])
    parts = []
    for run in runs(len(rows), length):
        owners = np.searchsorted(starts, rows[run], side="right") - 1
        grouped = np.argsort(owners, kind="stable")
        numbers, firsts = np.unique(owners[grouped], return_index=True)
        local = np.split((rows[run] - starts[owners])[grouped], firsts[1:])
        sources = [faces.parts[number] for number in numbers]
        reader = Selection([cast(Reader, part.reader) for part in sources], local, np.argsort(grouped))
        made_from = [part.fingerprint for part in sources], checksum(np.ascontiguousarray(rows[run]).data)
        parts.append(Part.of(reader, run.stop - run.start, *made_from))
    return replace(faces, parts=parts)
