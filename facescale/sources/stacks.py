"""Stacks as a source."""

from dataclasses import dataclass

import numpy as np

from facescale.kernels.arrays import IndexArray, Size, runs
from facescale.sources.faces import Block, Faces, Part
from facescale.sources.geometry import refitted
from facescale.sources.images import MANY, fit_all, pixel_major
from facescale.store.location import Location
from facescale.store.names import Names, names_table
from facescale.store.record import Record
from facescale.store.stack import StoredBlock, block_length, stack_blocks

_RUN = 256  # faces resized at a time


@dataclass(frozen=True)
class StackReader:
    block: StoredBlock
    stored: Size
    size: Size
    labelled: bool = True
    faces: tuple[int, int] | None = None  # a run of the block's faces, or else all
    many: bool = False

    def names(self) -> Names:
        names = self.block.names()[slice(*self.faces or (None,))]
        return names if self.labelled else names_table(names["id"])

    def read(self, pixels: IndexArray | None = None) -> Block:
        run = slice(*self.faces or (None,))
        if self.size == self.stored:
            return Block(self.block.values(pixels)[:, run], self.names())
        faces = self.block.values()[:, run].reshape(*self.stored[::-1], -1).transpose(2, 0, 1)
        pieces = (fit_all(faces[some], self.size, self.many) for some in runs(len(faces), _RUN))
        return Block(np.hstack([pixel_major(piece, pixels) for piece in pieces]), self.names())


def open_stack(location: Location, record: Record, size: Size | None, labelled: bool) -> Faces:
    stored = record["size"][0], record["size"][1]
    size = size or stored
    length = record["block"]
    if size[0] * size[1] > stored[0] * stored[1]:  # a whole block might not fit in memory on the larger grid
        length = min(length, block_length(record["faces"], size))
    parts = []
    for block in stack_blocks(location, record):
        for run in runs(block.count, length):
            reader = StackReader(block, stored, size, labelled, (run.start, run.stop), record["faces"] >= MANY)
            parts.append(Part.of(reader, run.stop - run.start, block.digests, size, labelled, reader.faces))
    marks = {"estimate": record["estimate"]} if "estimate" in record else {}
    geometry = refitted(record.get("geometry"), size)
    return Faces(size, parts, location, geometry=geometry, marks=marks, decoded=size == stored)
