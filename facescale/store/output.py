"""Outputs that are finished or plainly not, and never replaced by accident.

Parts wait in a stage beside the output, under fingerprints of what made them, so a second run keeps them.
When all are ready, a journal lists the moves that put them in place. Whoever finds a journal finishes it.
"""

import contextlib
import json
import re
import uuid
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextvars import ContextVar
from dataclasses import dataclass

from facescale.errors import ExistsError, FacescaleError, InputError
from facescale.store.checks import fingerprint
from facescale.store.location import Bytes, Location
from facescale.store.record import (
    MARKERS,
    RECORD_FILES,
    Record,
    find_record,
    noun,
    read_json,
    stage_of,
)

_JOURNAL = "journal.json"
_STAGED = re.compile(r"\.?[0-9a-f]{32}(\.[\w.]+)?|0-UNFINISHED\.parquet")
_UNFINISHED = b"facescale has not finished writing this. Run the same command again.\n"
_DESKTOP_LITTER = {".DS_Store", "Thumbs.db", "desktop.ini"}
_listener: ContextVar[tuple[set[str], Callable[[], None]] | None] = ContextVar("listener", default=None)


@contextlib.contextmanager
def announcing(targets: Iterable[Location], listener: Callable[[], None]) -> Iterator[None]:
    """Within the block, `listener` is called just before an output begins to be put in place at one of `targets`."""
    token = _listener.set(({target.url for target in targets}, listener))
    try:
        yield
    finally:
        _listener.reset(token)


def is_vacant(location: Location) -> bool:
    """Whether nothing is here, or only an empty folder."""
    return not location.exists() or (location.is_folder() and set(location.entries()) <= _DESKTOP_LITTER)


def check_apart(target: Location, inputs: Iterable[Location | None]) -> None:
    """Refuse an output that would cover an input, or become a part of something stored."""
    for source in filter(None, inputs):
        if target.holds(source):
            raise ExistsError(f"{target} is also an input, or holds one. Write to another path.")
        if source.holds(target) and find_record(source):
            raise ExistsError(f"{target} lies inside the input {source}. Write to another path.")
    if target.local:
        above = target.parent
        while not above.exists():
            above = above.parent
        if not above.is_folder():
            raise InputError(f"Cannot write {target}, because {above} is a file. Write to another path.")


@dataclass(frozen=True)
class Output:
    """A place to write one output of a kind.

    `single` is given for an output that is one file, and tells whether an existing file is of the kind.
    """

    target: Location
    kind: str
    overwrite: bool
    single: Callable[[Location], bool] | None = None

    @property
    def stage(self) -> Location:
        return stage_of(self.target)

    def claim(self, job: str | None, inputs: Iterable[Location | None]) -> bool:
        """Check that the output may be written. True if finishing an interrupted swap has done `job`."""
        check_apart(self.target, inputs)
        journal = read_json(self.stage / _JOURNAL)
        if journal and self._has_every_part(journal):
            self._swap(journal)
            if journal["job"] == job:
                return True
        elif journal:
            (self.stage / _JOURNAL).delete()
        self._replaced()
        return False

    @contextlib.contextmanager
    def staging(self) -> Iterator[set[str]]:
        """Open the stage, and yield the names of the parts that an earlier run left there."""
        (self.stage / MARKERS["matches"]).write(_UNFINISHED + f"Run {uuid.uuid4().hex}\n".encode())
        try:
            yield self.stage.written()
        finally:
            if self.stage.entries() == [MARKERS["matches"]]:  # a failure left nothing to resume from
                self._clear()

    def publish(self, job: str, parts: Mapping[str, str], files: Mapping[str, Bytes]) -> None:
        """Put in place the staged `parts` and these `files`, both by their final names.

        The record is among the files. A single file is the part whose final name is empty.
        """
        parts = dict(parts)
        for name, data in files.items():
            parts[name] = fingerprint(job, name)
            (self.stage / parts[name]).write(data, durable=True)
        if missing := set(parts.values()) - set(self.stage.entries()):
            raise FacescaleError(
                f"{self.stage / min(missing)} was written but is not there. Every worker must share the "
                "output folder, and only one job may write an output at a time."
            )
        old = self._replaced()
        if foreign := (set(self.target.files()) - set(old)) & set(parts):
            raise ExistsError(f"{self.target / min(foreign)} is not facescale's to replace. Move it away.")
        if (listening := _listener.get()) and self.target.url in listening[0]:
            listening[1]()
        journal = {"job": job, "kind": self.kind, "parts": parts, "stale": sorted(set(old) - set(parts))}
        (self.stage / _JOURNAL).write(json.dumps(journal).encode(), durable=True)
        self._swap(journal)

    def _replaced(self) -> list[str]:
        """The files of the earlier output that this one may replace."""
        if is_vacant(self.target) and not (self.single and self.target.is_folder()):
            return []
        record = None if self.single else find_record(self.target)
        if self.single and not self.target.is_folder() and self.single(self.target):
            record = {"kind": self.kind, "members": []}
        if record is None or record["kind"] != self.kind:
            found = f"is {noun(record['kind'])}" if record else "exists"
            raise ExistsError(
                f"{self.target} {found}, and only {noun(self.kind)} may be replaced by this command. "
                "Check the order of the arguments, or write to another path."
            )
        if not self.overwrite:
            raise ExistsError(f"{self.target} exists. Use --overwrite to replace it, or write to another path.")
        members = {*record["members"], RECORD_FILES[self.kind]}
        return [name for name in self.target.files() if name in members or name.split("/")[0] in members]

    def _has_every_part(self, journal: Record) -> bool:
        """False if someone has since deleted parts, from the stage or from the half-made output."""
        staged, moved = (
            set(self.stage.entries()),
            {"", *self.target.files()} if self.target.exists() else set(),
        )
        return all(part in staged or name in moved for name, part in journal["parts"].items())

    def _swap(self, journal: Record) -> None:
        """Every step can be repeated, so this may be stopped anywhere and run again."""
        parts, staged = journal["parts"], set(self.stage.entries())
        last, marker = RECORD_FILES[journal["kind"]], MARKERS.get(journal["kind"])
        if "" in parts:
            if parts[""] in staged:
                (self.stage / parts[""]).move(self.target)
        else:
            if parts[last] in staged:
                if marker:  # by way of the stage, so that a kill leaves no draft in the output
                    (self.stage / fingerprint(marker)).write(_UNFINISHED)
                    (self.stage / fingerprint(marker)).move(self.target / marker)
                (self.target / last).delete()
                waiting = {name: part for name, part in parts.items() if part in staged and name != last}
                self.stage.move_files(self.target, waiting)
                self.target.delete_files(journal["stale"])
                (self.stage / parts[last]).move(self.target / last)
            if marker:
                (self.target / marker).delete()
        self._clear()

    def _clear(self) -> None:
        self.stage.delete_files([name for name in self.stage.entries() if _STAGED.fullmatch(name)])
        self.stage.delete_files([_JOURNAL])
