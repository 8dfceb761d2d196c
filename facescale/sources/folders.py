"""Image files in a folder, matched by a pattern, or named one by one."""

import contextlib
import errno
import glob
import itertools
import os
import posixpath
import re
import unicodedata
import uuid
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from fsspec.utils import glob_translate

from facescale.errors import InputError, MissingError
from facescale.sources.decoding import MOST_BYTES, BadImageError
from facescale.sources.decoding import has_image_name as has_image_name
from facescale.sources.listing import ENTRY, Entries, Listing, check_some, images_among
from facescale.store import remote
from facescale.store.checks import checksum
from facescale.store.location import Location

TOO_LONG = f"it is longer than the limit of {MOST_BYTES >> 30} GiB"

_UNREADABLE = (FileNotFoundError, PermissionError, IsADirectoryError, NotADirectoryError)
_OPEN = os.O_RDONLY | getattr(os, "O_BINARY", 0) | getattr(os, "O_NONBLOCK", 0)
_ABSENT = (0,) * ENTRY


@dataclass(frozen=True)
class Folder:
    location: Location

    def load(self, paths: Sequence[str], entries: Entries) -> list[bytes | BadImageError]:
        lengths = entries[:, 0].tolist()
        names = [self.name(path) for path, length in zip(paths, lengths, strict=True) if length <= MOST_BYTES]
        found: Iterator[bytes | OSError]
        if self.location.local:
            found = map(_read, names, (length for length in lengths if length <= MOST_BYTES), strict=True)
        else:
            found = iter(self._fetched(names))
        return [_checked(next(found)) if length <= MOST_BYTES else BadImageError(TOO_LONG) for length in lengths]

    def name(self, path: str) -> str:
        """The file system's name for a file. An object store does not follow `..` itself."""
        folder = self.location.path
        while path.startswith("../"):
            folder, path = posixpath.dirname(folder), path[3:]
        absolute = path[:1] == "/" or path[1:3] == ":/"
        return path if absolute else f"{folder.rstrip('/')}/{path}"

    def _fetched(self, names: list[str]) -> list[bytes | OSError]:
        try:
            return remote.requests(self.location, self.location.fs, "cat_file", [((name,), {}) for name in names])
        except FileNotFoundError as error:
            return [error] if len(names) == 1 else [self._fetched([name])[0] for name in names]

    def head(self, path: str, entry: Entries) -> bytes:
        with contextlib.suppress(*_UNREADABLE):
            return (self.location / path).read_ranges([(0, 16)]).tobytes() if entry[0, 0] >= 16 else b""
        return b""

    def only(self, entries: Entries) -> Folder:
        return self

    def shown(self, path: str) -> str:
        return str(Location(self.location.fs, self.name(path)))


def _read(name: str, length: int) -> bytes | OSError:
    """Three system calls, where `open` makes seven and gives up the GIL for each."""
    try:
        file = os.open(name, _OPEN)
        try:
            data = os.read(file, length + 1)
            while len(data) != length and len(data) <= MOST_BYTES and (more := os.read(file, len(data) + 1)):
                data += more
            return data
        finally:
            os.close(file)
    except OSError as error:
        return error
    except ValueError:
        return PermissionError(errno.EILSEQ, "this system's locale cannot spell its name")


def _checked(data: bytes | Exception) -> bytes | BadImageError:
    """A failing disk or network is not the image's fault, so it is never skipped."""
    if isinstance(data, _UNREADABLE):
        return BadImageError("it is missing" if isinstance(data, FileNotFoundError) else data.strerror or str(data))
    if isinstance(data, Exception):
        raise data
    return data


def _local_entry(name: str) -> tuple[int, ...]:
    try:
        found = os.stat(name)  # noqa: PTH116 (a Path takes longer to make than this call)
    except OSError, ValueError:
        return _ABSENT  # reading it reports why
    # Copying tools restore the modification time, but cannot restore the change time.
    return found.st_size, found.st_mtime_ns % (1 << 63), found.st_ctime_ns, 0, 0


def _remote_entry(stamp: str | None) -> tuple[int, ...]:
    length = (stamp or "").partition(":")[0]
    return int(length) if length.isdigit() else 0, int(checksum((stamp or uuid.uuid4().hex).encode()), 16) >> 1, 0, 0, 0


def _walk(folder: str, prefix: str, depth: float, above: frozenset[tuple[int, int]]) -> Iterator[str]:
    """Relative paths in sorted order, one folder in memory at a time. Links back to a folder above are left."""
    try:
        found = os.stat(folder)  # noqa: PTH116
        if (identity := (found.st_dev, found.st_ino)) in above:
            return
        with os.scandir(folder) as entries:
            names = [e.name + "/" * e.is_dir() for e in entries if e.is_file() or e.is_dir() or e.is_symlink()]
    except PermissionError as error:
        raise InputError(f"Cannot list the folder {folder}: {error.strerror}. Ask for access, or move it.") from error
    for name in sorted(names):
        if name[-1] != "/":
            yield prefix + name
        elif depth > 1:
            yield from _walk(f"{folder}/{name[:-1]}", prefix + name, depth - 1, above | {identity})


def _files(folder: Location, pattern: str) -> Iterator[tuple[str, tuple[int, ...]]]:
    # A job's own unfinished parts may lie inside its source.
    wanted = re.compile(r"(?!.*\.unfinished/)" + glob_translate(pattern)).match
    if not folder.local:
        return ((path, _remote_entry(stamp)) for path, stamp in folder.files().items() if wanted(path))
    paths = _walk(folder.path, "", np.inf if "**" in pattern else pattern.count("/") + 1, frozenset())
    return ((path, _local_entry(f"{folder.path}/{path}")) for path in paths if wanted(path))


def list_folder(folder: Location, pattern: str = "**") -> Listing:
    store = Folder(folder)
    paths, entries, ignored = images_among(_files(folder, pattern), store)
    if not paths and not ignored and pattern != "**":
        raise MissingError(f"{folder / pattern} does not exist, and matches no file as a pattern. Check the path.")
    check_some(paths, ignored, folder if pattern == "**" else folder / pattern)
    return Listing(folder, store, paths, entries, folder.name, ignored=ignored)


def split_pattern(location: Location) -> tuple[Location, str]:
    """A folder, and the pattern inside it, if there is one. A folder's real name is never taken as a pattern."""
    folder = location
    while glob.has_magic(folder.path) and not folder.is_folder():
        folder = folder.parent
    return folder, location.path[len(folder.path) :].lstrip("/")


def list_pattern(location: Location) -> Listing | None:
    """The images that match, if the path is a pattern."""
    folder, pattern = split_pattern(location)
    return list_folder(folder, pattern) if pattern else None


def list_named(origin: Location, folder: Location, paths: list[str]) -> Listing:
    """These files, whichever way their accents are spelled. Those that are missing are reported when read."""
    store, stamps = Folder(folder), {}
    if not folder.local and len(paths) > 1:
        folders = [store.name(path).split("/")[:-1] for path in paths]
        same = itertools.takewhile(lambda pair: pair[0] == pair[1], zip(min(folders), max(folders), strict=False))
        shared = Location(folder.fs, "/".join(name for name, _ in same))
        stamps = {(shared / path).path: stamp for path, stamp in shared.files().items()}
    entries, found = np.empty((len(paths), ENTRY), np.int64), []
    for row, path in enumerate(paths):
        others = () if path.isascii() else (unicodedata.normalize(form, path) for form in ("NFC", "NFD"))
        for spelling in (path, *others):
            name = store.name(spelling)
            entries[row] = entry = _local_entry(name) if folder.local else _remote_entry(stamps.get(name))
            if entry is not _ABSENT if folder.local else name in stamps:
                path = spelling
                break
        found.append(path)
    return Listing(origin, store, found, entries, folder.name)
