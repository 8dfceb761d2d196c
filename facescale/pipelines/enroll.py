"""Add faces to a gallery."""

import contextlib
from dataclasses import dataclass, field

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from facescale.errors import InputError
from facescale.kernels.arrays import BoolArray, FloatArray, IndexArray, runs
from facescale.kernels.encoding import Encoder
from facescale.kernels.processor import use_integers
from facescale.pipelines.census import Census
from facescale.pipelines.changes import keys_of, manifest_fields, rewritten
from facescale.runtime.graph import Graph
from facescale.runtime.runner import Runner
from facescale.sources.faces import Faces, Reader
from facescale.store.checks import fingerprint, row_checksums
from facescale.store.gallery import PENDING, Snapshot
from facescale.store.location import Location
from facescale.store.model import ModelData
from facescale.store.names import Names, from_bytes, names_table, numbered, to_arrow, to_bytes, to_numpy, to_text
from facescale.store.record import Record
from facescale.store.segment import Segment, capacity
from facescale.store.writer import Writer, changing, new_epoch

Encoded = tuple[FloatArray, Names]


def enroll(
    faces: Faces, gallery: Location, space: Record, model: ModelData | None, prefix: str, replace: bool, runner: Runner
) -> tuple[Snapshot, Record]:
    """The gallery afterwards, and what the change did. Without a model, `faces` are embeddings."""
    # Where reading is slow, each part's vectors wait in the gallery, so that a second run need not read it.
    resumes = model is not None and not faces.decoded and faces.origin is not None
    pending = [fingerprint(space, part.fingerprint, prefix) if resumes else None for part in faces.parts]

    def job(writer: Writer) -> tuple[Snapshot, Record]:
        graph, work = Graph(faces.layer), len(faces) * model.encoder.weights.size if model else 0
        encoder = graph.share(model and model.encoder)
        encoded = [
            graph.add(_encode, part.reader, encoder, prefix, work, gallery / PENDING, name, work=part.count)
            for part, name in zip(faces.parts, pending, strict=True)
        ]
        groups = runs(len(encoded), max(1, capacity(space["components"]) // max(part.count for part in faces.parts)))
        written = [graph.add(_write_segment, gallery, writer.name, encoded[group]) for group in groups]
        added = runner.compute(graph, written, "Enrolling")
        found = Census.of(pa.concat_tables(segment.names().select(["label"]) for segment in added)).summary()
        addition = _Addition(writer, added, replace, runner)
        try:
            after = writer.commit(model, addition)
        except InputError:
            _forget(gallery, pending)
            raise
        _forget(gallery, pending)
        return after, addition.summary | {"found": found}

    return changing(gallery, space, job)


def _forget(gallery: Location, pending: list[str | None]) -> None:
    if any(pending):
        (gallery / PENDING).delete_files(list(filter(None, pending)))


def _encode(reader: Reader, encoder: Encoder | None, prefix: str, work: int, pending: Location, name: str) -> Encoded:
    if name:
        with contextlib.suppress(FileNotFoundError, pa.ArrowInvalid):
            table = from_bytes((pending / name).read())
            vectors = to_numpy(table["vector"].combine_chunks().flatten())
            return vectors.reshape(len(table), -1), names_table(table["id"], table["label"])
    block = reader.read(encoder.pixels if encoder else None)
    ids = block.names["id"]
    if prefix:
        front, nothing = to_text([prefix, ""])
        ids = pc.binary_join_element_wise(front, ids, nothing)
    vectors = encoder.encode(block.values, use_integers(work)) if encoder else block.values.T
    names = names_table(ids, pc.coalesce(block.names["label"], ids))
    if name:
        column = pa.FixedSizeListArray.from_arrays(to_arrow(vectors.ravel()), vectors.shape[1])
        (pending / name).write(to_bytes(names.append_column("vector", column)), durable=True)
    return vectors, names


def _write_segment(gallery: Location, writer: str, encoded: list[Encoded]) -> Segment:
    vectors, names = zip(*encoded, strict=True)
    return Segment.write(gallery, writer, np.concatenate(vectors), pa.concat_tables(names))


@dataclass
class _Addition:
    """The change that appends new segments, less the faces that the gallery has already."""

    writer: Writer
    added: list[Segment]
    replace: bool
    runner: Runner
    summary: Record = field(default_factory=dict)

    def __call__(self, before: Snapshot) -> Record | None:
        keys = keys_of(self.added, labels=False)
        contested, old = np.r_[False, keys[1:] == keys[:-1]], []
        for segment in before.segments:
            if (held := segment.holds(keys)).any():
                contested |= held
                old.append(segment)
        new = [segment for segment in self.added if segment.holds(keys[contested]).any()]
        kept, replaced, known = self._settled(old, new) if new else ({}, 0, 0)
        self.summary = {"added": len(keys) - replaced - known, "replaced": replaced, "known": known}
        if known == len(keys):
            return None
        segments = [
            rewritten(self.writer.name, segment, kept[segment.name]) if segment.name in kept else segment
            for segment in (*before.segments, *self.added)
        ]
        left = [segment for segment in segments if segment is not None]
        fields = manifest_fields(self.writer, before, left, len(keys) - known, self.runner)
        return fields | ({"epoch": new_epoch()} if replaced else {})

    def _settled(self, old: list[Segment], new: list[Segment]) -> tuple[dict[str, BoolArray], int, int]:
        """For segments that may share ids: the faces that each keeps, and how many are replaced and known."""
        segments, known = [*old, *new], sum(map(len, old))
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
        keeps = np.split(kept, np.cumsum([len(segment) for segment in segments[:-1]]))
        return {s.name: keep for s, keep in zip(segments, keeps, strict=True)}, len(changed), int((~differs).sum())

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
            digests[inside] = row_checksums(segment.vectors()[rows[inside] - start].astype(np.float64))
        start += len(segment)
    return np.not_equal(*np.split(digests, 2))
