"""Decode faces into blocks in an output's stage, where they outlast a failure, and leave out the bad ones."""

import json
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace

import numpy as np
from dask.task_spec import Task

from facescale.kernels.arrays import GreyArray, IndexArray
from facescale.runtime.graph import Graph, Ref
from facescale.runtime.runner import Runner
from facescale.sources.faces import Block, Faces, Fault, Faults, Part, Reader, attempt, chroma_of
from facescale.sources.selection import part_of, taken
from facescale.store.checks import fingerprint
from facescale.store.location import Location
from facescale.store.names import Names
from facescale.store.stack import BlockFiles, StoredBlock

Skipped = list[tuple[str, Fault]]
"""The id of each face that was left out, and why."""


@dataclass(frozen=True)
class Decoded:
    """A staged block, in place of the reader that made it."""

    block: StoredBlock
    source: Reader | None  # for the colour, which a block lacks

    def names(self) -> Names:
        return self.block.names()

    def read(self, pixels: IndexArray | None = None) -> Block:
        return Block(self.block.values(pixels), self.names())

    def chroma(self) -> GreyArray | None:
        return None if self.source is None else chroma_of(self.source)


def _sound_rows(count: int, faults: Faults) -> IndexArray:
    return np.delete(np.arange(count), list(faults))


def _decode(reader: Reader | None, stage: Location, name: str, length: int) -> StoredBlock:
    if reader is not None:
        StoredBlock.write(stage, BlockFiles.staged(name), length, *reader.read())
    return StoredBlock.written(stage, BlockFiles.staged(name), length)


def _sift(reader: Reader | None, stage: Location, name: str, length: int) -> tuple[StoredBlock, Faults]:
    """A block that lacks faces has a name of its own, so that a run without --skip-bad never takes it."""
    if reader is not None:
        block, faults = attempt(reader)
        if not faults:
            StoredBlock.write(stage, BlockFiles.staged(name), length, *block)
            return _decode(None, stage, name, length), {}
        kept = taken(block, _sound_rows(len(block.names), faults))
        StoredBlock.write(stage, BlockFiles.staged(f"{name}.kept"), length, *kept)
        (stage / f"{name}.faults").write(json.dumps(list(faults.items())).encode())
    faults = {row: Fault(*fault) for row, fault in json.loads((stage / f"{name}.faults").read())}
    return _decode(None, stage, f"{name}.kept", length), faults


def _without_faults(block: StoredBlock) -> tuple[StoredBlock, Faults]:
    return block, {}


def _faults(reader: Reader) -> tuple[None, Faults]:
    return None, attempt(reader, np.arange(1))[1]


def _names(faces: Faces) -> tuple[list[str], int]:
    """The name of each part's block, and their length."""
    length = max(part.count for part in faces.parts)
    return [fingerprint(part.fingerprint, number, length) for number, part in enumerate(faces.parts)], length


def add_blocks(graph: Graph, faces: Faces, stage: Location, staged: Collection[str]) -> list[Ref]:
    """Tasks that give each part as a staged block."""
    (names, length), blocks = _names(faces), []
    for name, part in zip(names, faces.parts, strict=True):
        if isinstance(part.reader, Decoded) and part.reader.block.folder == stage:
            blocks.append(graph.share(part.reader.block))
        else:
            reader = None if all(file in staged for file in BlockFiles.staged(name)) else part.reader
            blocks.append(graph.add(_decode, reader, stage, name, length, work=part.count))
    return blocks


def sifted(faces: Faces, stage: Location | None, staged: Collection[str], runner: Runner) -> tuple[Faces, Skipped]:
    """The faces that can be read. Without a stage to keep them in, they will be decoded again."""
    graph, (names, length), tasks = Graph(faces.layer), _names(faces), []
    for name, part in zip(names, faces.parts, strict=True):
        if stage is None:
            tasks.append(graph.add(_faults, part.reader, work=part.count))
        elif all(file in staged for file in BlockFiles.staged(name)):
            tasks.append(graph.add(_without_faults, graph.add(_decode, None, stage, name, length), work=part.count))
        else:
            reader = None if f"{name}.faults" in staged else part.reader
            tasks.append(graph.add(_sift, reader, stage, name, length, work=part.count))
    parts, skipped = [], []
    for part, (block, faults) in zip(faces.parts, runner.compute(graph, tasks, "Reading"), strict=True):
        if faults:
            ids = part.names()["id"]
            skipped += [(ids[row].as_py(), fault) for row, fault in sorted(faults.items())]
        if len(faults) < part.count:
            kept = part_of([part], [_sound_rows(part.count, faults)]) if faults else part
            parts.append(kept if block is None else _staged_part(kept, block))
    if not parts:
        raise skipped[0][1].alone()
    return replace(faces, parts=parts, decoded=faces.decoded or stage is not None, fallible=False), skipped


def _staged_part(part: Part, block: StoredBlock) -> Part:
    if isinstance(part.reader, Task):  # only its colour needs the array again, but a task cannot know that
        return replace(part, reader=Task(None, Decoded, block, part.reader))
    return replace(part, reader=Decoded(block, part.reader))


def staged_files(faces: Faces) -> Sequence[str]:
    """Every name that `sifted` may have given a file."""
    names, _ = _names(faces)
    blocks = [file for name in names for stem in (name, f"{name}.kept") for file in BlockFiles.staged(stem)]
    return [*blocks, *(f"{name}.faults" for name in names)]
