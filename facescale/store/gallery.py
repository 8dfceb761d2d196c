"""Galleries: numbered manifests that list immutable segments, in order of enrolment.

A manifest names an epoch, which ends when a face is erased. Within an epoch faces are only appended, so a
face keeps its row however the segments are merged.
"""

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from facescale.errors import DamagedError, ExistsError, FacescaleError, InputError
from facescale.kernels.arrays import FloatArray
from facescale.store.location import Location
from facescale.store.model import ModelData
from facescale.store.names import Names, names_table, to_text
from facescale.store.output import is_vacant
from facescale.store.record import Record, find_record, noun, open_record, read_json
from facescale.store.segment import SEGMENTS, Segment

MANIFESTS, PENDING = "manifests", "pending"
_MANIFEST = re.compile(r"\d{10}\.json")
_OWN = re.compile(rf"{MANIFESTS}|{SEGMENTS}|{PENDING}|model-[0-9a-f]{{32}}|\.[0-9a-f]{{32}}\.draft")
_IN_SEGMENTS = re.compile(r"[0-9a-f]{16}(-[0-9a-f]{16}){2}|zarr\.json|\.[0-9a-f]{32}\.draft")


@dataclass(frozen=True, eq=False)
class Snapshot:
    """A gallery as one manifest describes it. Faces are in order of enrolment."""

    location: Location
    number: int  # -1 before the first manifest
    manifest: Record

    @classmethod
    def open(cls, location: Location) -> Snapshot:
        if is_half_made(location):
            raise InputError(f"{location} is unfinished. Run the enroll command that was creating it again.")
        open_record(location, "gallery")
        snapshot = cls.latest(location)
        if snapshot is None:
            raise DamagedError.at(location, "it has no manifest")
        return snapshot

    @classmethod
    def latest(cls, location: Location) -> Snapshot | None:
        names = [name for name in (location / MANIFESTS).entries() if _MANIFEST.fullmatch(name)]
        for name in reversed(names):  # an upload that was cut may have used up a number
            if manifest := read_json(location / MANIFESTS / name):
                return cls(location, int(names[-1][:-5]), manifest)
        return None

    @property
    def segments(self) -> list[Segment]:
        return [Segment(self.location, entry) for entry in self.manifest["segments"]]

    @property
    def space(self) -> Record:
        """What vectors must share to be compared: the model or the embedder, the distance and the components."""
        return dict(self.manifest["space"])

    def __len__(self) -> int:
        return sum(map(len, self.segments))

    def model(self) -> ModelData | None:
        """None for a gallery of embeddings."""
        return self.space["model"] and ModelData.open(self.location / f"model-{self.space['model']}")

    def _pieces(self, rows: range) -> Iterator[tuple[Segment, slice]]:
        start = 0
        for segment in self.segments:
            if start < rows.stop and rows.start < start + len(segment):
                yield segment, slice(max(rows.start - start, 0), min(rows.stop - start, len(segment)))
            start += len(segment)

    def _pinned[T](self, read: Callable[[Snapshot], T]) -> T:
        """Read rows, from the segments that they have since been merged into if need be."""
        try:
            return read(self)
        except DamagedError:
            latest = Snapshot.latest(self.location)
            if latest is None or latest.manifest == self.manifest:
                raise
        if latest.manifest["epoch"] != self.manifest["epoch"]:
            raise FacescaleError(f"Faces were removed from {self.location} while it was in use. Run this again.")
        return latest._pinned(read)

    def vectors(self, rows: range | None = None) -> FloatArray:
        rows = range(len(self)) if rows is None else rows
        dtype = np.result_type(np.float32, *{segment.dtype for segment, _ in self._pieces(rows)})

        def read(snapshot: Snapshot) -> FloatArray:
            vectors, filled = np.empty((len(rows), self.space["components"]), dtype), 0
            for segment, run in snapshot._pieces(rows):
                vectors[filled : (filled := filled + run.stop - run.start)] = segment.vectors()[run]
            return vectors

        return self._pinned(read)

    def names(self, rows: range | None = None) -> Names:
        rows = range(len(self)) if rows is None else rows
        pieces = self._pinned(lambda snapshot: [segment.names()[run] for segment, run in snapshot._pieces(rows)])
        return pa.concat_tables([names_table(to_text([])), *pieces])


def is_half_made(location: Location) -> bool:
    """Whether this folder holds only what the making of a gallery writes before its root."""
    entries = location.entries()
    own = SEGMENTS in entries and all(map(_OWN.fullmatch, entries))
    return own and all(map(_IN_SEGMENTS.fullmatch, (location / SEGMENTS).entries()))


def existing(location: Location) -> Snapshot | None:
    """The gallery here, or None if one may be created. Anything else is refused."""
    if is_vacant(location) or is_half_made(location):
        return Snapshot.latest(location)
    record = find_record(location)
    if record is None or record["kind"] != "gallery":
        found = f"is {noun(record['kind'])}, not" if record else "exists and is not"
        raise ExistsError(f"{location} {found} a gallery. Check the order of the arguments, or use a new path.")
    return Snapshot.open(location)
