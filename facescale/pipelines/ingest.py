"""Write faces as a stack."""

import bisect
import itertools
from collections.abc import Collection, Sequence

from facescale.kernels.arrays import Size, runs
from facescale.pipelines.census import Census
from facescale.pipelines.decoding import add_blocks
from facescale.runtime.graph import Graph, Ref
from facescale.runtime.runner import Runner
from facescale.sources.faces import Faces
from facescale.store.checks import fingerprint
from facescale.store.location import Location
from facescale.store.output import Output
from facescale.store.stack import BlockFiles, StoredBlock, block_length, publish_stack


def ingest(faces: Faces, target: Location, overwrite: bool, runner: Runner, title: str = "Ingesting") -> None:
    """Each part is decoded into a block. If those are uneven or too short to read fast, they are packed again."""
    output, job = Output(target, "stack", overwrite), fingerprint(faces.fingerprint, faces.geometry)
    if output.claim(job, [faces.origin]):
        return
    with output.staging() as staged:
        graph = Graph(faces.layer)
        blocks = add_blocks(graph, faces, output.stage, staged)
        census = graph.reduce(Census.plus, [graph.add(_census, block) for block in blocks])
        people, *blocks = runner.compute(graph, [graph.add(Census.summary, census), *blocks], title)
        length = block_length(len(faces), faces.size)
        if not _fit(blocks, length):
            graph = Graph()
            blocks = runner.compute(graph, _add_packing(graph, blocks, length, faces.size, staged), title and "Packing")
        publish_stack(output, job, faces.size, blocks, **people, **faces.marks, geometry=faces.geometry)


def _census(block: StoredBlock) -> Census:
    return Census.of(block.names())


def _fit(blocks: Sequence[StoredBlock], wanted: int) -> bool:
    length = blocks[0].length
    return wanted <= 2 * length and all(block.count == length for block in blocks[:-1]) and length <= 2 * wanted


def _add_packing(
    graph: Graph, blocks: Sequence[StoredBlock], length: int, size: Size, staged: Collection[str]
) -> list[Ref]:
    starts, first, packed = [0, *itertools.accumulate(block.count for block in blocks)], 0, []
    for run in runs(starts[-1], length):
        while starts[first + 1] <= run.start:
            first += 1
        pieces = tuple(
            (blocks[n], slice(max(run.start - starts[n], 0), min(run.stop, starts[n + 1]) - starts[n]))
            for n in range(first, bisect.bisect_left(starts, run.stop))
        )
        made_from = [(block.digests, rows.start, rows.stop) for block, rows in pieces]
        files = BlockFiles.staged(fingerprint(made_from, run.start, length))
        done = all(file in staged for file in files)
        arguments = () if done else pieces, blocks[0].folder, files, length, size[0] * size[1]
        packed.append(graph.add(_pack, *arguments, work=run.stop - run.start))
    return packed


def _pack(
    pieces: Sequence[tuple[StoredBlock, slice]], stage: Location, files: BlockFiles, length: int, area: int
) -> StoredBlock:
    if pieces:
        StoredBlock.pack(stage, files, length, area, pieces)
    return StoredBlock.written(stage, files, length)
