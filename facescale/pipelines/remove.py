"""Erase people or single faces from a gallery."""

from typing import Any, NamedTuple

import numpy as np
import pyarrow.compute as pc

from facescale.errors import InputError
from facescale.pipelines.changes import manifest_fields, rewritten
from facescale.runtime.graph import Graph
from facescale.runtime.runner import Runner
from facescale.store.checks import fingerprint
from facescale.store.gallery import PENDING, Snapshot
from facescale.store.names import positions, to_text
from facescale.store.record import Record
from facescale.store.segment import Keys, Segment, id_keys, label_keys
from facescale.store.writer import Writer, changing, new_epoch


class _Request(NamedTuple):
    texts: dict[str, Any]  # by column
    keys: Keys


def remove(
    gallery: Snapshot, labels: list[str], ids: list[str], missing_ok: bool, runner: Runner
) -> tuple[Snapshot, Record]:
    """The gallery afterwards, and what the change did. All or nothing."""
    wanted = {"label": sorted(set(labels)), "id": sorted(set(ids))}
    texts = {column: to_text(values) for column, values in wanted.items()}
    request = _Request(texts, np.concatenate([label_keys(texts["label"]), id_keys(texts["id"])]))
    # While this file exists, the faces may be gone from the manifest and still lie in files.
    unfinished = f"{fingerprint(wanted)}.erasing"
    pending = gallery.location / PENDING
    summary: Record = {}
    resumed = (pending / unfinished).exists()

    def job(writer: Writer) -> Snapshot:
        def change(before: Snapshot) -> Record:
            graph = Graph()
            shared = graph.share(request)
            tasks = [graph.add(_without, writer.name, segment, shared, work=1) for segment in before.segments]
            results = runner.compute(graph, tasks, "Removing", "segments")
            found = {text for _, some in results for text in some}
            missing = [(column, text) for column in wanted for text in wanted[column] if (column, text) not in found]
            if missing and not (missing_ok or resumed):
                others = f", nor {len(missing) - 1:,} more of those named" if missing[1:] else ""
                raise InputError(
                    f"{gallery.location} has no {missing[0][0]} {missing[0][1]!r}{others}, so nothing was removed. "
                    "Check the spelling, or add --missing-ok."
                )
            segments = [segment for segment, _ in results if segment is not None]
            removed = len(before) - sum(map(len, segments))
            fields = manifest_fields(writer, before, segments, removed, runner)
            people = before.manifest["people"] - fields["people"]
            summary.update(removed=removed, removed_people=people, missing=len(missing))
            (pending / unfinished).write(b"", durable=True)
            return fields | {"epoch": new_epoch()}

        return writer.commit(None, change)

    after = changing(gallery.location, gallery.space, job)
    pending.delete_files([unfinished])
    return after, summary


def _without(writer: str, segment: Segment, request: _Request) -> tuple[Segment | None, list[tuple[str, str]]]:
    """What is left of a segment, and which of the requested labels and ids it had."""
    if not segment.holds(request.keys).any():
        return segment, []
    names, kept, found = segment.names(), np.ones(len(segment), bool), []
    for column, texts in request.texts.items():
        places = pc.index_in(names[column], value_set=texts)
        kept &= positions(places) < 0
        found += [(column, text) for text in texts.take(places.drop_null().unique()).to_pylist()]
    return rewritten(writer, segment, kept), found
