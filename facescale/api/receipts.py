"""Whether a step is finished: a receipt beside its output says from what it was made.

A receipt holds only fingerprints, so no name outlives its removal there, and no path or secret is stored.
"""

import contextlib
import enum
import functools
import json
import uuid
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from facescale.api.steps import FACES, Step
from facescale.errors import DamagedError, InputError
from facescale.sources.opening import Reading, open_source
from facescale.sources.tables import PARQUET
from facescale.store.checks import checksum, fingerprint
from facescale.store.gallery import MANIFESTS, Snapshot
from facescale.store.location import Location
from facescale.store.output import announcing, is_vacant
from facescale.store.record import Record, find_record, read_json

_FOLDER = ".facescale-steps"
_SMALL = 1 << 24  # bytes; a smaller file is known by its contents, so touching or copying it changes nothing
_WHOLE = (".npy", ".npz", ".mat", ".zip", ".tar", ".gz", ".tgz", ".bz2", ".xz")  # files that name no other file


class State(enum.Enum):
    NEW = "new"  # there is no output, or the step adds to a gallery
    FINISHED = "finished"
    STOPPED = "stopped"  # while putting its output in place, or before it could say that it had
    STALE = "stale"  # the output is of other inputs or options


@dataclass(frozen=True)
class Receipt:
    """Of a step with a target, as its inputs are now."""

    step: Step
    target: Location
    earlier: Sequence[Step]

    @functools.cached_property
    def _file(self) -> Location:
        """Many steps may change one gallery, so each has a receipt of its own."""
        paths = {key: str(Location.of(path)) for key, path in self.step.inputs()}
        which = [self.step.verb, self._options, paths] if self.step.changes_gallery else []
        return self.target.parent / _FOLDER / f"{fingerprint(self.target.name, *which)}.json"

    @property
    def _options(self) -> Record:
        return {k: value for k, value in self.step.values.items() if not self.step.is_path(k) and k != "overwrite"}

    @functools.cached_property
    def _inputs(self) -> str:
        inputs = sorted((key, _input(self.step, key, Location.of(path))) for key, path in self.step.inputs())
        return fingerprint(self.step.verb, self._options, inputs)

    @property
    def _after(self) -> str:
        """The order of a gallery's changes matters, so one that is made again is followed by the later ones."""
        same = [step for step in self.earlier if step.target and step.target.url == self.target.url]
        return fingerprint([Receipt(step, self.target, ())._stored().get("run") for step in same])

    def _stored(self) -> Record:
        with contextlib.suppress(DamagedError):
            return dict(read_json(self._file) or {})
        return {}

    def _output(self, manifest: int | None) -> str | None:
        """For a gallery, which later changes may follow, it is the manifest that this step left."""
        if self.step.changes_gallery:
            return None if manifest is None else _identity(self.target / MANIFESTS / f"{manifest:010}.json")
        found = list(map(_identity, self.step.outputs))
        return fingerprint(found) if any(found) else None

    @property
    def was_begun(self) -> bool:
        """Whether an earlier run had these same inputs and options."""
        return self._stored().get("inputs") == self._inputs

    def state(self) -> State:
        stored = self._stored()
        output = self._output(stored.get("manifest"))
        if output and stored.get("output") == output and stored.get("after") == self._after and self.was_begun:
            return State.FINISHED
        if self.step.changes_gallery or output is None:
            return State.NEW
        return State.STOPPED if stored.get("before", output) != output and self.was_begun else State.STALE

    @property
    def is_anothers(self) -> bool:
        """Whether an output is there that no run of this step can have made."""
        stored, output = self._stored(), self._output(None)
        return output not in (None, stored.get("output")) and stored.get("before", output) == output

    @contextlib.contextmanager
    def kept(self) -> Iterator[None]:
        """Around the running of the step. Inputs are noted first, so the next run sees a change made meanwhile."""
        inputs, before = self._inputs, self._stored().get("before", self._output(None))
        manifest = None
        if self.step.changes_gallery:
            self._write({"inputs": inputs})
            try:
                yield
            except InputError:  # nothing was changed, so the next run must be as strict as this one
                self._file.parent.delete_files([self._file.name])
                raise
            manifest = Snapshot.open(self.target).number
        else:
            with announcing(self.step.outputs, lambda: self._write({"inputs": inputs, "before": before})):
                yield
        done = {"output": self._output(manifest), "manifest": manifest, "after": self._after, "run": uuid.uuid4().hex}
        self._write({"inputs": inputs, **done})

    def _write(self, receipt: Record) -> None:
        self._file.write(json.dumps(receipt).encode(), durable=True)


def _input(step: Step, key: str, location: Location) -> str:
    record, exists, listed = find_record(location), location.exists(), None
    if key in FACES and not (exists and location.suffix in _WHOLE) and (record is None or record["kind"] == "images"):
        # Only opening tells which files a manifest names. What does not open as images is known by its files.
        axes, array = step.values.get("axes"), step.values.get("array")
        with contextlib.suppress(InputError):
            plainly = Reading(labels="none", align="none", skip_bad=True, axes=axes, array=array)
            listed = open_source(location.url, (8, 8), plainly).fingerprint
    if listed and location.is_folder() and location.suffix not in PARQUET:  # an output may lie among the images
        return listed
    return fingerprint(listed, list(map(_identity, [location] if exists else location.matching())))


def _identity(location: Location) -> str | None:
    """Text that changes whenever what is stored here does, or None if nothing is."""
    if is_vacant(location):
        return None
    if not location.is_folder():
        return checksum(location.read()) if location.size() <= _SMALL else location.stamp()
    record = find_record(location)
    if record is None:
        return fingerprint({name: stamp for name, stamp in location.files().items() if f"{_FOLDER}/" not in name})
    if record["kind"] == "gallery":
        return fingerprint(Snapshot.open(location).manifest)
    members = set(record["members"])
    return fingerprint(record, [name for name in location.files() if {name, name.split("/")[0]} & members])
