"""The record that every finished output carries: its kind, its format version and what made it."""

import json
from typing import Any

from facescale.errors import DamagedError, InputError, MissingError
from facescale.store.location import Location
from facescale.version import __version__

FORMAT = 1

Record = dict[str, Any]

STAGE_SUFFIX = ".unfinished"
ZARR_ROOT = "zarr.json"
RECORD_FILES = {
    "stack": ZARR_ROOT,
    "model": ZARR_ROOT,
    "gallery": ZARR_ROOT,
    "prior": ZARR_ROOT,
    "matches": "_facescale.json",  # pandas and Dask pass over names that begin with `_`
    "report": "_facescale.json",
    "pairs": "_facescale.json",
    "images": ".facescale.json",
}
MARKERS = {"matches": "0-UNFINISHED.parquet", "pairs": "0-UNFINISHED.parquet", "images": "0-UNFINISHED.png"}
"""Invalid files that stop other programs from reading an output while it is put in place."""

_NOUNS = {"matches": "a table of matches", "pairs": "a table of duplicates", "images": "a folder of exported images"}


def noun(kind: str) -> str:
    return _NOUNS.get(kind, f"a {kind}")


def new_record(kind: str, fingerprint: str, **fields: Any) -> Record:
    return {"kind": kind, "format": FORMAT, "version": __version__, "fingerprint": fingerprint, **fields}


def stage_of(location: Location) -> Location:
    """The folder where an output's parts wait until all are ready."""
    return Location(location.fs, location.path + STAGE_SUFFIX)


def read_json(location: Location) -> Any:
    """The file's JSON, or None if there is no such file."""
    try:
        data = location.read()
        return json.loads(data) if data or location.local else None  # see `Location.written`
    except FileNotFoundError, NotADirectoryError:
        return None
    except ValueError as error:
        raise DamagedError.at(location, "it is not valid JSON") from error


def find_record(location: Location) -> Record | None:
    """The record of the finished output here, or None if this is anything else."""
    for name in dict.fromkeys(RECORD_FILES.values()):
        found = read_json(location / name)
        if isinstance(found, dict) and name == ZARR_ROOT:
            found = found.get("attributes", {}).get("facescale")
        if not isinstance(found, dict):
            continue
        if not isinstance(found.get("format"), int) or not isinstance(found.get("kind"), str):
            raise DamagedError.at(location / name, "it has no kind or format version")
        if found["format"] > FORMAT:
            raise InputError(
                f"{location} has format {found['format']}, from facescale {found.get('version')}. "
                f"This is facescale {__version__}, which reads format {FORMAT}. Upgrade facescale."
            )
        marker = MARKERS.get(found["kind"])
        return None if marker and (location / marker).exists() else found
    return None


def check_present(location: Location) -> None:
    """Refuse a path where nothing is, or where an output is only half made."""
    stage = stage_of(location)
    if (stage / "journal.json").exists() or (not location.exists() and stage.exists()):
        if find_record(location) is None:
            raise InputError(f"{location} is unfinished. Run the command that was writing it again.")
    elif not location.exists():
        raise MissingError(f"{location} does not exist. Check the path.")


def open_record(location: Location, *kinds: str) -> Record:
    """The record of the output here, which must be of one of these kinds."""
    record = find_record(location)
    if record is None or record["kind"] not in kinds:
        check_present(location)
        wanted = " or ".join(map(noun, kinds))
        found = f"is {noun(record['kind'])}, not {wanted}" if record else f"is not {wanted}"
        raise InputError(f"{location} {found}. Check the order of the arguments.")
    return record


def described(location: Location | None, record: Record) -> Record:
    """A record as users see it, without the lists of files."""
    public = {key: value for key, value in record.items() if key not in ("arrays", "members")}
    return {"path": location and str(location), **public}
