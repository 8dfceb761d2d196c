"""Change a gallery, although other writers run beside this one and any may be killed.

A change writes new segments and then creates the next manifest exclusively. Whoever loses that race reads
the manifest that won and redoes the change, so a gallery is always one writer's whole result.

A segment's name begins with the epoch in which it was written, and it may enter a manifest only in that
epoch. So once an epoch has ended, every segment of it that is not listed can be deleted safely.
"""

import contextlib
import json
import uuid
from collections.abc import Callable, Iterable

from facescale.errors import DamagedError, FacescaleError, InputError
from facescale.store import groups
from facescale.store.gallery import MANIFESTS, PENDING, Snapshot
from facescale.store.location import Location
from facescale.store.model import ModelData
from facescale.store.record import ZARR_ROOT, Record, new_record, read_json
from facescale.store.segment import SEGMENTS

_ATTEMPTS, _EPOCHS = 100, 8
_FIRST_EPOCH = "0" * 16


def new_epoch() -> str:
    return uuid.uuid4().hex[:16]


def check_space(snapshot: Snapshot, space: Record) -> None:
    """An embedder is compared only if both sides name one."""
    own = snapshot.space
    if own["model"] != space["model"]:
        made = "holds embeddings" if own["model"] is None else "was made with another model"
        raise InputError(
            f"{snapshot.location} {made}, and their vectors cannot be compared. "
            "Leave out --model to add to this gallery, or enrol into a new one."
        )
    for key, name in (("embedder", "embedder"), ("components", "number of dimensions"), ("distance", "metric")):
        if None not in (own[key], space[key]) and own[key] != space[key]:
            raise InputError(
                f"The {name} of {snapshot.location} is {own[key]!r}, not {space[key]!r}. "
                "Use vectors made as the gallery's were, or a new gallery."
            )


class _OvertakenError(Exception):
    """Another writer ended the epoch, and may have deleted this one's segments."""


def changing[T](location: Location, space: Record, job: Callable[[Writer], T]) -> T:
    """Run a job that commits one change. If it is overtaken by a removal, it starts again."""
    for _ in range(_EPOCHS):
        with contextlib.suppress(_OvertakenError), Writer(location, space) as writer:
            return job(writer)
    raise _busy(location)


def _busy(location: Location) -> FacescaleError:
    return FacescaleError(f"{location} is being changed by too many other jobs, so this one was not made. Try again.")


class Writer:
    """One change to a gallery. Leaving the block deletes the segments that it wrote and that did not land."""

    def __init__(self, location: Location, space: Record) -> None:
        self.location, self.space = location, space
        blank = {"space": space, "epoch": _FIRST_EPOCH, "people": 0, "calibration": None, "segments": []}
        self._blank = Snapshot(location, -1, blank)
        self.start = self._latest()
        self.name = f"{self.start.manifest['epoch']}-{uuid.uuid4().hex[:16]}"
        self._kept: set[str] | None = set()

    def _latest(self) -> Snapshot:
        return Snapshot.latest(self.location) or self._blank

    def __enter__(self) -> Writer:
        if not (self.location / ZARR_ROOT).exists():
            (self.location / SEGMENTS / ZARR_ROOT).write(groups.root_file(None))
        return self

    def __exit__(self, kind: object, error: BaseException | None, trace: object) -> None:
        if self._kept is None:  # the manifest may have landed
            return
        own = {name for name in (self.location / SEGMENTS).entries() if name.startswith(self.name)}
        self._delete(own - self._kept)
        vanished = isinstance(error, DamagedError | FileNotFoundError) and not self._kept
        if vanished and self._latest().manifest["epoch"] != self.start.manifest["epoch"]:
            raise _OvertakenError
        if self.location.entries() == [SEGMENTS] and (self.location / SEGMENTS).entries() == [ZARR_ROOT]:
            self.location.delete_files([f"{SEGMENTS}/{ZARR_ROOT}"])

    def _delete(self, segments: Iterable[str]) -> None:
        for name in segments:
            folder = self.location / SEGMENTS / name
            with contextlib.suppress(FileNotFoundError):  # another writer is deleting it too
                folder.delete_files(list(folder.files()))

    def commit(self, model: ModelData | None, change: Callable[[Snapshot], Record | None]) -> Snapshot:
        """Apply `change`, which returns a manifest's new fields or None, to the gallery as it then is."""
        for _ in range(_ATTEMPTS):
            before = self._latest()
            check_space(before, self.space)
            if before.manifest["epoch"] != self.start.manifest["epoch"]:
                raise _OvertakenError
            try:
                fields = change(before)
            except DamagedError, FileNotFoundError:
                if self._latest().number == before.number:
                    raise
                continue  # another writer has replaced a segment
            if before is self._blank:
                self._found(model)
            after = before if fields is None else self._create(before, fields)
            if after is not None:
                self._finish(before, after)
                return after
        raise _busy(self.location)

    def _found(self, model: ModelData | None) -> None:
        for name, data in model.files().items() if model else ():
            (self.location / f"model-{self.space['model']}" / name).write(data, durable=True)
        (self.location / MANIFESTS / ZARR_ROOT).write(groups.root_file(None))

    def _create(self, before: Snapshot, fields: Record) -> Snapshot | None:
        after = Snapshot(self.location, before.number + 1, before.manifest | fields | {"writer": self.name})
        file = self.location / MANIFESTS / f"{after.number:010}.json"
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
            record = new_record("gallery", self.space["model"] or after.manifest["writer"])
            (self.location / ZARR_ROOT).write(groups.root_file(record), durable=True)
        self._delete({segment.name for segment in before.segments} - self._kept)
        if after.manifest["epoch"] != before.manifest["epoch"]:
            self._sweep()

    def _sweep(self) -> None:
        """Delete all that may hold an erased face: replaced segments, and what killed writers left."""
        present = set((self.location / SEGMENTS).entries()) - {ZARR_ROOT}
        latest = self._latest()  # read after the listing, so that it is at least as new
        unlisted = present - {segment.name for segment in latest.segments}
        self._delete(name for name in unlisted if not name.startswith(latest.manifest["epoch"]))
        pending = self.location / PENDING
        pending.delete_files([name for name in pending.entries() if not name.endswith(".erasing")])
