"""Galleries: numbered manifests that list immutable segments.

A change writes new segments and then creates the next manifest exclusively. Whoever loses that race reads
the manifest that won and redoes the change, so a gallery is always one writer's whole result.
"""

import json
import re
import uuid
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from facescale.errors import DamagedError, ExistsError, FacescaleError, InputError
from facescale.kernels.arrays import FloatArray
from facescale.store import groups
from facescale.store.location import Location
from facescale.store.model import ModelData
from facescale.store.names import Names, names_table, to_text
from facescale.store.output import is_vacant
from facescale.store.record import ZARR_ROOT, Record, find_record, new_record, noun, open_record, read_json
from facescale.store.segment import SEGMENTS, Segment

_MANIFESTS = "manifests"
_MANIFEST = re.compile(r"\d{10}\.json")
_OWN = re.compile(rf"{_MANIFESTS}|{SEGMENTS}|model-[0-9a-f]{{32}}|\.[0-9a-f]{{32}}\.draft")
_IN_SEGMENTS = re.compile(r"[0-9a-f]{16}-[0-9a-f]{16}|zarr\.json|\.[0-9a-f]{32}\.draft")
_ATTEMPTS = 100


@dataclass(frozen=True, eq=False)
class Snapshot:
    """A gallery as one manifest describes it. Faces are in order of enrolment."""

    location: Location
    number: int  # -1 before the first manifest
    manifest: Record

    @classmethod
    def open(cls, location: Location) -> "Snapshot":
        if is_half_made(location):
            raise InputError(f"{location} is unfinished. Run the enroll command that was creating it again.")
        open_record(location, "gallery")
        snapshot = cls.latest(location)
        if snapshot is None:
            raise DamagedError.at(location, "it has no manifest")
        return snapshot

    @classmethod
    def latest(cls, location: Location) -> "Snapshot | None":
        names = [name for name in (location / _MANIFESTS).entries() if _MANIFEST.fullmatch(name)]
        return cls(location, int(names[-1][:-5]), read_json(location / _MANIFESTS / names[-1])) if names else None

    @property
    def segments(self) -> list[Segment]:
        return [Segment(self.location, entry) for entry in self.manifest["segments"]]

    def __len__(self) -> int:
        return sum(map(len, self.segments))

    def model(self) -> ModelData:
        return ModelData.open(self.location / f"model-{self.manifest['space']['model']}")

    def vectors(self) -> FloatArray:
        empty = np.empty((0, self.manifest["space"]["components"]), np.float32)
        return np.concatenate([empty, *(segment.vectors() for segment in self.segments)])

    def names(self) -> Names:
        return pa.concat_tables([names_table(to_text([])), *(segment.names() for segment in self.segments)])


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


def check_space(snapshot: Snapshot, space: Record) -> None:
    if snapshot.manifest["space"] != space:
        raise InputError(
            f"{snapshot.location} was made with another model, and their vectors cannot be compared. "
            "Leave out --model to use the gallery's own, or enrol into a new gallery."
        )


class Writer:
    """One change to a gallery. Leaving the block deletes whatever it wrote that did not land."""

    def __init__(self, location: Location, space: Record) -> None:
        self.location, self.space, self.name = location, space, uuid.uuid4().hex[:16]
        self._kept: set[str] | None = set()

    def __enter__(self) -> "Writer":
        if not (self.location / ZARR_ROOT).exists():
            (self.location / SEGMENTS / ZARR_ROOT).write(groups.root_file(None))
        return self

    def __exit__(self, *error: object) -> None:
        if self._kept is None:  # the manifest may have landed
            return
        own = {name for name in (self.location / SEGMENTS).entries() if name.startswith(self.name)}
        self._delete(own - self._kept)
        if self.location.entries() == [SEGMENTS] and (self.location / SEGMENTS).entries() == [ZARR_ROOT]:
            self.location.delete_files([f"{SEGMENTS}/{ZARR_ROOT}"])

    def _delete(self, segments: set[str]) -> None:
        for name in segments:
            folder = self.location / SEGMENTS / name
            folder.delete_files(list(folder.files()))

    def commit(self, model: ModelData, change: Callable[[Snapshot], Record | None]) -> Snapshot:
        """Apply `change`, which returns a manifest's new fields or None, to the gallery as it then is."""
        blank = Snapshot(self.location, -1, {"space": self.space, "people": 0, "segments": []})
        for _ in range(_ATTEMPTS):
            before = Snapshot.latest(self.location) or blank
            check_space(before, self.space)
            try:
                fields = change(before)
            except DamagedError:
                if (Snapshot.latest(self.location) or before).number == before.number:
                    raise
                continue  # another writer has replaced a segment
            if before is blank:
                self._found(model)
            after = before if fields is None else self._create(before, fields)
            if after is not None:
                self._finish(before, after)
                return after
        raise FacescaleError(f"{self.location} is being changed by too many other jobs. Try again.")

    def _found(self, model: ModelData) -> None:
        for name, data in model.files().items():
            (self.location / f"model-{self.space['model']}" / name).write(data, durable=True)
        (self.location / _MANIFESTS / ZARR_ROOT).write(groups.root_file(None))

    def _create(self, before: Snapshot, fields: Record) -> Snapshot | None:
        after = Snapshot(self.location, before.number + 1, before.manifest | fields | {"writer": self.name})
        file = self.location / _MANIFESTS / f"{after.number:010}.json"
        self._kept = None
        try:
            file.write(json.dumps(after.manifest).encode(), durable=True, exclusive=True)
        except OSError:
            # After a lost reply, a store reports a conflict with this very manifest.
            winner = read_json(file)
            if winner is None:
                raise
            if winner["writer"] != self.name:
                self._kept = set()
                return None
        return after

    def _finish(self, before: Snapshot, after: Snapshot) -> None:
        self._kept = {segment.name for segment in after.segments}
        if not (self.location / ZARR_ROOT).exists():
            record = new_record("gallery", self.space["model"])
            (self.location / ZARR_ROOT).write(groups.root_file(record), durable=True)
        self._delete({segment.name for segment in before.segments} - self._kept)
