"""Write faces as a stack."""

import numpy as np

from facescale.pipelines.census import Census
from facescale.runtime.graph import Graph
from facescale.runtime.runner import Runner
from facescale.sources.faces import Faces, Reader
from facescale.sources.selection import selected
from facescale.store.checks import fingerprint
from facescale.store.location import Location
from facescale.store.output import Output
from facescale.store.stack import BlockFiles, StoredBlock, publish_stack


def ingest(faces: Faces, target: Location, overwrite: bool, runner: Runner, title: str = "Ingesting") -> None:
    output, job = Output(target, "stack", overwrite), faces.fingerprint
    if output.claim(job, [faces.origin]):
        return
    length = faces.parts[0].count
    if any(part.count != length for part in faces.parts[:-1]):
        faces = selected(faces, np.arange(len(faces)), length)
    with output.staging() as staged:
        graph, blocks = Graph(faces.layer), []
        for number, part in enumerate(faces.parts):
            files = BlockFiles.staged(fingerprint(part.fingerprint, number, length))
            reader = None if staged.issuperset(files) else part.reader
            blocks.append(graph.add(_write_block, reader, output.stage, files, length, work=part.count))
        census = graph.reduce(Census.plus, [graph.add(_census, block) for block in blocks])
        people, *blocks = runner.compute(graph, [graph.add(Census.summary, census), *blocks], title)
        publish_stack(output, job, faces.size, blocks, **people, **faces.marks)


def _write_block(reader: Reader | None, stage: Location, files: BlockFiles, length: int) -> StoredBlock:
    if reader is not None:
        StoredBlock.write(stage, files, length, *reader.read())
    return StoredBlock.written(stage, files, length)


def _census(block: StoredBlock) -> Census:
    return Census.of(block.names())
