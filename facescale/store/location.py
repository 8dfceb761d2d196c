"""A file or folder on any file system. Names are never taken as patterns."""

import contextlib
import os
import posixpath
import re
import uuid
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import fsspec
import numpy as np
from fsspec.implementations.local import LocalFileSystem

from facescale.errors import DamagedError, InputError
from facescale.kernels.arrays import GreyArray

Where = str | os.PathLike[str]
"""A path or an fsspec URL."""

Bytes = bytes | memoryview

_SECRETS = re.compile(r"(?<=://)[^/]*@|(?<=\w)\?\w[\w-]*=.*")


@dataclass(frozen=True)
class Location:
    """An absolute path on a file system, which means the same on a worker."""

    fs: Any
    path: str

    @classmethod
    def of(cls, where: Where) -> "Location":
        if not isinstance(where, str | os.PathLike) or not os.fspath(where):
            raise InputError(f"Expected a path or a URL, but got {where!r:.60}.")
        text = os.fspath(where)
        try:
            fs, path = fsspec.url_to_fs(text) if "://" in text else (LocalFileSystem(), text)
        except (ImportError, ValueError) as error:
            raise InputError(f"Cannot open {_SECRETS.sub('', text)}: {error}.") from error
        if isinstance(fs, LocalFileSystem):
            return cls(fs, Path(path).expanduser().resolve().as_posix())
        return cls(fs, path.rstrip("/"))

    @property
    def local(self) -> bool:
        return isinstance(self.fs, LocalFileSystem)

    @property
    def url(self) -> str:
        return self.path if self.local else self.fs.unstrip_protocol(self.path)

    def __str__(self) -> str:
        return self.path if self.local else _SECRETS.sub("", self.url)

    def __truediv__(self, name: str) -> "Location":
        return Location(self.fs, posixpath.join(self.path, name))

    @property
    def name(self) -> str:
        return posixpath.basename(self.path)

    @property
    def parent(self) -> "Location":
        return Location(self.fs, posixpath.dirname(self.path))

    @property
    def suffix(self) -> str:
        return posixpath.splitext(self.name)[1].lower()

    def holds(self, other: "Location") -> bool:
        """Whether `other` is this location or lies inside it."""
        return f"{other}/".startswith(f"{str(self).rstrip('/')}/")

    def info(self) -> dict[str, Any] | None:
        """The file system's description, or None if nothing is here."""
        self.fs.invalidate_cache()
        try:
            return dict(self.fs.info(self.path))
        except (FileNotFoundError, NotADirectoryError):
            return None

    def exists(self) -> bool:
        return self.info() is not None

    def is_folder(self) -> bool:
        self.fs.invalidate_cache()
        return bool(self.fs.isdir(self.path))

    def stamp(self) -> str:
        """Text that changes whenever this file does."""
        return _stamp(Path(self.path).stat()) if self.local else _remote_stamp(self.fs.info(self.path))

    def entries(self) -> list[str]:
        """The sorted names directly inside this folder."""
        if not self.is_folder():
            return []
        paths = (path.rstrip("/") for path in self.fs.ls(self.path, detail=False))
        return sorted(posixpath.basename(path) for path in paths if path != self.path)

    def files(self) -> dict[str, str]:
        """The relative path and stamp of every file inside this folder, sorted."""
        if not self.is_folder():
            return {}
        if self.local:
            return dict(sorted(_walk(self.path, "", frozenset())))
        found = self.fs.find(self.path, detail=True).items()
        relative = ((path[len(self.path) :].lstrip("/"), info) for path, info in found if path[-1] != "/")
        return dict(sorted((path, _remote_stamp(info)) for path, info in relative))

    def read(self) -> bytes:
        return Path(self.path).read_bytes() if self.local else bytes(self.fs.cat_file(self.path))

    def read_ranges(self, ranges: Sequence[tuple[int, int]]) -> GreyArray:
        """The bytes from each start to its end, joined."""
        result = np.empty(sum(end - start for start, end in ranges), np.uint8)
        view, filled = result.data, 0
        if self.local:
            with Path(self.path).open("rb", buffering=0) as file:
                for start, end in ranges:
                    file.seek(start)
                    filled += file.readinto(view[filled : filled + end - start])
        else:
            starts, ends = zip(*ranges, strict=True)
            for data in self.fs.cat_ranges([self.path] * len(ranges), list(starts), list(ends)):
                if isinstance(data, Exception):
                    raise data
                view[filled : filled + len(data)] = data
                filled += len(data)
        if filled != len(result):
            raise DamagedError.at(self, "it is cut short")
        return result

    def write(self, data: Bytes, *, durable: bool = False, exclusive: bool = False) -> None:
        """Write a file that appears whole or not at all.

        A durable file survives a power cut. An exclusive write raises FileExistsError unless it is the first.
        """
        if not self.local:
            self.fs.pipe_file(self.path, bytes(data), **({"mode": "create"} if exclusive else {}))
            return
        with self.writing(exclusive=exclusive) as file:
            file.write(data)
            if durable:
                file.flush()
                os.fsync(file.fileno())

    @contextlib.contextmanager
    def writing(self, *, exclusive: bool = False) -> Iterator[Any]:
        """A stream into a file that appears only if the block finishes."""
        draft = self.parent / f".{uuid.uuid4().hex}.draft"
        try:
            with draft._created() as file:
                yield file
            os.link(draft.path, self.path) if exclusive else draft.move(self)
        finally:
            draft.delete()

    def _created(self) -> Any:
        if not self.local:
            return self.fs.open(self.path, "wb")
        self._make_parent()
        return Path(self.path).open("wb")

    def _make_parent(self) -> None:
        if not Path(self.path).parent.is_dir():
            Path(self.path).parent.mkdir(parents=True, exist_ok=True)

    def move(self, target: "Location") -> None:
        if self.local:
            target._make_parent()
            Path(self.path).replace(target.path)
        else:
            self.fs.cp_file(self.path, target.path)
            self.delete()

    def delete(self) -> None:
        with contextlib.suppress(FileNotFoundError):
            self.fs.rm_file(self.path)

    def delete_files(self, names: Sequence[str]) -> None:
        """Delete these files inside this folder, and the folders that they leave empty."""
        folders = {""}
        for name in names:
            (self / name).delete()
            while name := posixpath.dirname(name):
                folders.add(name)
        for name in sorted(folders, reverse=True) if self.local else ():
            with contextlib.suppress(OSError):
                Path(self.path, name).rmdir()


def _stamp(stat: os.stat_result) -> str:
    # Copying tools restore the modification time, but cannot restore the change time.
    return f"{stat.st_size}:{stat.st_mtime_ns}:{stat.st_ctime_ns}"


def _remote_stamp(info: dict[str, Any]) -> str:
    keys = ("ETag", "etag", "generation", "mtime", "LastModified", "last_modified", "created")
    # A file system that reports no changes gets a new stamp each time, so nothing stale is ever reused.
    return f"{info.get('size')}:{next((info[key] for key in keys if info.get(key)), uuid.uuid4())}"


def _walk(folder: str, prefix: str, above: frozenset[str]) -> Iterator[tuple[str, str]]:
    """Links to folders are followed, except back into a folder above."""
    real = os.path.realpath(folder)
    if real in above:
        return
    with os.scandir(folder) as entries:
        for entry in entries:
            if entry.is_dir():
                yield from _walk(entry.path, f"{prefix}{entry.name}/", above | {real})
            elif entry.is_file():
                yield prefix + entry.name, _stamp(entry.stat())
            elif entry.is_symlink() and not Path(entry.path).exists():
                yield prefix + entry.name, ""  # reading it reports the broken link
