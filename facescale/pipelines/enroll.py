"""Add faces to a gallery."""

from dataclasses import dataclass, field

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from facescale.errors import InputError
from facescale.kernels.arrays import BoolArray, FloatArray, IndexArray, runs
from facescale.kernels.encoding import Encoder
from facescale.kernels.processor import use_integers
from facescale.pipelines.census import Census
from facescale.runtime.graph import Graph
from facescale.runtime.runner import Runner
from facescale.sources.faces import Faces, Reader
from facescale.store.checks import row_checksums
from facescale.store.gallery import Snapshot, Writer
from facescale.store.location import Location
from facescale.store.model import ModelData
from facescale.store.names import Names, names_table, numbered, to_arrow, to_text
from facescale.store.record import Record
from facescale.store.segment import Segment

_SEGMENT = 1 << 16  # faces


def space_of(model: ModelData) -> Record:
    """What vectors must share to be compared."""
    return {
        "model": model.record["fingerprint"],
        "distance": model.distance,
        "components": model.record["components"],
    }


def enroll(
    faces: Faces, gallery: Location, model: ModelData, id_prefix: str, replace: bool, runner: Runner
) -> tuple[Snapshot, Record]:
    """The gallery afterwards, and what the change did."""
    with Writer(gallery, space_of(model)) as writer:
        graph = Graph(faces.layer)
        encoder, work = graph.share(model.encoder), len(faces) * model.encoder.weights.size
        encoded = [graph.add(_encode, part.reader, encoder, id_prefix, work, work=part.count) for part in faces.parts]
        groups = runs(len(encoded), max(1, _SEGMENT // faces.parts[0].count))
        written = [graph.add(_write_segment, gallery, writer.name, encoded[group]) for group in groups]
        addition = _Addition(writer, runner.compute(graph, written, "Enrolling"), replace)
        return writer.commit(model, addition), addition.summary


def _encode(reader: Reader, encoder: Encoder, id_prefix: str, work: int) -> tuple[FloatArray, Names]:
    block = reader.read(encoder.pixels)
    ids = block.names["id"]
    if id_prefix:
        prefix, nothing = to_text([id_prefix, ""])
        ids = pc.binary_join_element_wise(prefix, ids, nothing)
    return encoder.encode(block.values, use_integers(work)), names_table(ids, pc.coalesce(block.names["label"], ids))


def _write_segment(gallery: Location, writer: str, encoded: list[tuple[FloatArray, Names]]) -> Segment:
    vectors, names = zip(*encoded, strict=True)
    return Segment.write(gallery, writer, np.concatenate(vectors), pa.concat_tables(names))


@dataclass
class _Addition:
    """The change that appends new segments, less the faces that the gallery has already."""

    writer: Writer
    added: list[Segment]
    replace: bool
    summary: Record = field(default_factory=dict)

    def __call__(self, before: Snapshot) -> Record | None:
        segments, known = [*before.segments, *self.added], len(before)
        names = pa.concat_tables(segment.names() for segment in segments)
        ids, people = numbered(names["id"])[0], numbered(names["label"])[0]
        first = np.unique(ids, return_index=True)[1][ids]
        again = np.flatnonzero(first != np.arange(len(ids)))
        differs = (people[again] != people[first[again]]) | _differ(segments, again, first[again])
        changed, repeated = again[differs], np.bincount(ids[known:])[ids[again[differs]]] > 1
        if len(changed) and (repeated.any() or not self.replace):
            raise self._conflict(names["id"][int(changed[repeated.argmax()])].as_py(), bool(repeated.any()))
        kept = np.ones(len(ids), bool)
        kept[again[~differs]] = kept[first[changed]] = False
        counts = {
            "added": len(ids) - known - len(again),
            "replaced": len(changed),
            "known": int((~differs).sum()),
        }
        self.summary = counts | {"found": Census.of(names[known:]).summary()}
        if not kept[known:].any():
            return None
        keeps = np.split(kept, np.cumsum([len(segment) for segment in segments[:-1]]))
        entries = [self._only(segment, keep).entry for segment, keep in zip(segments, keeps, strict=True) if keep.any()]
        return {"segments": entries, "people": len(np.unique(people[kept]))}

    def _only(self, segment: Segment, kept: BoolArray) -> Segment:
        if kept.all():
            return segment
        names = segment.names().filter(to_arrow(kept))
        return Segment.write(segment.gallery, self.writer.name, segment.vectors()[kept], names)

    def _conflict(self, face: str, repeated: bool) -> InputError:
        if repeated:
            return InputError(f"Different faces to enrol share the id {face!r}. Give each its own id.")
        return InputError(
            f"{self.writer.location} has a different face or label under the id {face!r}. "
            "Use --id-prefix to keep both, or --replace to keep the new one."
        )


def _differ(segments: list[Segment], left: IndexArray, right: IndexArray) -> BoolArray:
    """Whether the vectors in these rows differ. Segments are read one at a time."""
    rows = np.concatenate([left, right])
    digests = np.empty(len(rows), np.uint64)
    start = 0
    for segment in segments:
        inside = np.flatnonzero((rows >= start) & (rows < start + len(segment)))
        if len(inside):
            digests[inside] = row_checksums(segment.vectors()[rows[inside] - start])
        start += len(segment)
    return np.not_equal(*np.split(digests, 2))
