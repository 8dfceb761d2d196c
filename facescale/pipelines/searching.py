"""Search a gallery, whole or in shards, in whichever process holds it."""

import threading
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from facescale.errors import InputError
from facescale.kernels.arrays import FloatArray, IndexArray, renumbered
from facescale.kernels.processor import use_integers
from facescale.kernels.search.index import Index
from facescale.kernels.search.ranking import Candidates, closest_people
from facescale.store.gallery import Snapshot
from facescale.store.names import Names, numbered, positions, to_arrow

SHARD_BYTES = 1 << 26
"""The vectors that one task holds."""


class Found(NamedTuple):
    """Some probes' closest people. Rows count from the gallery's first face."""

    candidates: Candidates
    labels: Any = None  # of each candidate
    ids: Any = None
    enrolled: Any = None  # for each probe, whether its own label was met


@dataclass(frozen=True)
class Enrolled:
    index: Index
    ids: Any
    people: Any  # the distinct labels


class Shard:
    """A run of a gallery's faces. It travels as a manifest, and reads its vectors when it first needs them."""

    def __init__(self, snapshot: Snapshot, rows: range | None = None) -> None:
        self.snapshot, self.rows = snapshot, range(len(snapshot)) if rows is None else rows
        self._lock = threading.Lock()
        self._enrolled: Enrolled | None = None

    def __reduce__(self) -> Any:
        return Shard, (self.snapshot, self.rows)

    def enrolled(self) -> Enrolled:
        with self._lock:
            if self._enrolled is None:
                ids, labels = (column.combine_chunks() for column in self.snapshot.names(self.rows).columns)
                numbers, people = numbered(labels)
                index = Index(self.snapshot.space["distance"], self.snapshot.vectors(self.rows), numbers)
                self._enrolled = Enrolled(index, ids, people)
            return self._enrolled

    def search(
        self, vectors: FloatArray, top: int, probes: int, names: Names | None = None, exclude_self: bool = False
    ) -> Found:
        """`probes` is their number in the whole job, and `names` are these ones' own."""
        enrolled, excluded = self.enrolled(), None
        if exclude_self and names is not None:
            excluded = positions(pc.index_in(names["id"], value_set=enrolled.ids))
        integers = use_integers(probes * len(self.snapshot) * vectors.shape[1])
        found = enrolled.index.search(vectors, top, integers, excluded)
        return Found(
            found._replace(rows=found.rows + self.rows.start),
            _coded(enrolled.people, enrolled.index.space.people[found.rows]),
            _coded(enrolled.ids, found.rows),
            None if names is None else pc.is_in(names["label"], value_set=enrolled.people),
        )


def _coded(texts: Any, rows: IndexArray) -> Any:
    """These rows of distinct texts. Parquet writes a dictionary whole, so it holds only what is used."""
    used, numbers = map(to_arrow, renumbered(rows))
    return pa.DictionaryArray.from_arrays(numbers, texts.take(used), safe=False)


def size_of(snapshot: Snapshot) -> int:
    """The bytes of a gallery's vectors, as they are searched."""
    itemsize = max([4, *(segment.dtype.itemsize for segment in snapshot.segments)])
    return len(snapshot) * itemsize * int(snapshot.space["components"])


def shard_rows(snapshot: Snapshot, least: int = 1) -> list[range]:
    """Runs of whole segments that fit a task, and at least `least` of them if there are so many segments."""
    if not len(snapshot):
        raise InputError(f"{snapshot.location} holds no faces. Enrol some first.")
    longest = min(SHARD_BYTES * len(snapshot) // size_of(snapshot), -(-len(snapshot) // least))
    shards = [range(0)]
    for count in map(len, snapshot.segments):
        last = shards.pop()
        fits = not last or len(last) + count <= longest
        shards += [range(last.start, last.stop + count)] if fits else [last, range(last.stop, last.stop + count)]
    return shards


def merged(top: int, results: Sequence[Found]) -> Found:
    """Each probe's closest people over several shards. A person may have faces in more than one."""
    if len(results) == 1:
        return results[0]
    probes, rows, distances = (np.concatenate(column) for column in zip(*(r.candidates for r in results), strict=True))
    labels = pa.concat_arrays([result.labels.cast(pa.string()) for result in results])
    ids = pa.concat_arrays([result.ids.cast(pa.string()) for result in results])
    # Places in order of rows stand in for the rows, so ties still go to the face enrolled first.
    order = np.argsort(rows, kind="stable")
    places = Candidates(probes[order], np.arange(len(order)), distances[order])
    kept = order[closest_people([places], numbered(labels)[0][order], top).rows]
    enrolled = results[0].enrolled
    for result in results[1:] if enrolled is not None else ():
        enrolled = pc.or_(enrolled, result.enrolled)
    candidates = Candidates(probes[kept], rows[kept], distances[kept])
    return Found(candidates, labels.take(to_arrow(kept)), ids.take(to_arrow(kept)), enrolled)
