"""A file or folder on any file system. Names are never taken as patterns."""

import contextlib
import functools
import io
import os
import posixpath
import tempfile
import uuid
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any

import numpy as np
from fsspec import AbstractFileSystem
from fsspec.implementations.local import LocalFileSystem

from facescale.errors import DamagedError, InputError, without_secrets
from facescale.kernels.arrays import GreyArray
from facescale.store import remote

Where = str | os.PathLike[str]
"""A path or an fsspec URL."""

Bytes = bytes | memoryview

_READ_AHEAD = 1 << 20
_WRITES = 8  # tries, since another job that tidies a shared folder may delete the draft or the folder


@dataclass(frozen=True)
class Location:
    """An absolute path on a file system, which means the same on a worker."""

    fs: Any
    path: str

    @classmethod
    def of(cls, where: Where) -> Location:
        if not isinstance(where, str | os.PathLike) or not os.fspath(where):
            raise InputError(f"Expected a path or a URL, but got {where!r:.60}.")
        text = os.fspath(where)
        fs, path = remote.file_system(text) if "://" in text else (LocalFileSystem(), text)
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
        return self.path if self.local else without_secrets(self.url)

    def __repr__(self) -> str:  # Dask logs the arguments of a task that fails
        return f"Location({str(self)!r})"

    def __truediv__(self, name: str) -> Location:
        return Location(self.fs, posixpath.join(self.path, name))

    @property
    def name(self) -> str:
        return posixpath.basename(self.path)

    @property
    def parent(self) -> Location:
        return Location(self.fs, posixpath.dirname(self.path))

    @property
    def suffix(self) -> str:
        return posixpath.splitext(self.name)[1].lower()

    def holds(self, other: Location) -> bool:
        """Whether `other` is this location or lies inside it."""
        return f"{other}/".startswith(f"{str(self).rstrip('/')}/")

    def _ask(self, method: str, *arguments: Any, **options: Any) -> Any:
        """Call the file system about this path. Across a network, a call that fails is repeated."""
        call = functools.partial(getattr(self.fs, method), self.path, *arguments, **options)
        return call() if self.local else remote.request(self, call)

    def info(self) -> dict[str, Any] | None:
        """The file system's description, or None if nothing is here."""
        self.fs.invalidate_cache()
        try:
            return dict(self._ask("info"))
        except FileNotFoundError, NotADirectoryError:
            return None

    def exists(self) -> bool:
        return self.info() is not None

    def is_folder(self) -> bool:
        # fsspec's `isdir` takes a failed request for a no.
        return os.path.isdir(self.path) if self.local else (self.info() or {}).get("type") == "directory"

    def size(self) -> int:
        return int(self._ask("size"))

    def matching(self) -> list[Location]:
        """What this path matches, taken as a pattern for once."""
        return [Location(self.fs, path) for path in sorted(self._ask("glob"))]

    def stamp(self) -> str:
        """Text that changes whenever this file does."""
        return _stamp(os.stat(self.path)) if self.local else _remote_stamp(self._ask("info"))

    def entries(self) -> list[str]:
        """The sorted names directly inside this folder."""
        if not self.is_folder():
            return []
        if self.local:
            with contextlib.suppress(FileNotFoundError):  # another job has just deleted it
                return sorted(os.listdir(self.path))
            return []
        paths = (path.rstrip("/") for path in self._ask("ls", detail=False))
        return sorted(posixpath.basename(path) for path in paths if path != self.path)

    def files(self) -> dict[str, str]:
        """The relative path and stamp of every file inside this folder, sorted."""
        if not self.is_folder():
            return {}
        if self.local:
            return dict(sorted(_walk(self.path, "", frozenset())))
        found = self._below().items()
        relative = ((path[len(self.path) :].lstrip("/"), info) for path, info in found if path[-1] != "/")
        return dict(sorted((path, _remote_stamp(info)) for path, info in relative))

    def written(self) -> set[str]:
        """The files inside this folder, less the empty ones that some object stores make of an upload that was cut."""
        return {name for name, stamp in self.files().items() if not stamp.startswith("0:")}

    def _below(self) -> dict[str, Any]:
        """The description of every file in this remote folder, by its path."""
        if type(self.fs).find is not AbstractFileSystem.find:
            return dict(self._ask("find", detail=True))
        # fsspec's own `find` leaves out a subfolder whose listing fails, even when it is told to raise.
        found = {}
        for info in self._ask("ls", detail=True):
            if info["type"] != "directory":
                found[info["name"]] = info
            elif (path := info["name"].rstrip("/")) != self.path:
                found |= Location(self.fs, path)._below()
        return found

    def read(self) -> bytes:
        if not self.local:
            return bytes(self._ask("cat_file"))
        with open(self.path, "rb", buffering=0) as file:
            return file.readall()

    def open(self) -> IO[bytes]:
        """A seekable stream of this file."""
        if self.local:
            return open(self.path, "rb")
        ranges = remote.RangeStream(self.size(), lambda start, end: self.read_ranges([(start, end)]))
        return io.BufferedReader(ranges, _READ_AHEAD)

    def read_ranges(self, ranges: Sequence[tuple[int, int]]) -> GreyArray:
        """The bytes from each start to its end, joined."""
        result = np.empty(sum(end - start for start, end in ranges), np.uint8)
        view, filled = result.data, 0
        if self.local:
            with open(self.path, "rb", buffering=0) as file:
                for start, end in ranges:
                    file.seek(start)
                    filled += file.readinto(view[filled : filled + end - start])
        else:
            calls = [((self.path,), {"start": start, "end": end}) for start, end in ranges if end > start]
            for data in remote.requests(self, self.fs, "cat_file", calls):
                view[filled : filled + len(data)] = data
                filled += len(data)
        if filled != len(result):
            raise DamagedError.at(self, "it is cut short")
        return result

    def write(self, data: Bytes, *, durable: bool = False, exclusive: bool = False) -> None:
        """Write a file that appears whole or not at all.

        A durable file survives a power cut. An exclusive write raises FileExistsError unless it is the first.
        Across a network, finding the very same bytes there counts as being first.
        """
        if not self.local:
            self._create(bytes(data)) if exclusive else self._ask("pipe_file", bytes(data))
            return
        for tries in range(1, _WRITES + 1):
            try:
                with self.writing(exclusive=exclusive) as file:
                    file.write(data)
                    if durable:
                        file.flush()
                        os.fsync(file.fileno())
                return
            except FileNotFoundError:
                if tries == _WRITES:
                    raise

    def write_directly(self, data: Bytes) -> None:
        """Quicker than `write`, but a kill may leave a new file cut short, so a later file must vouch for it."""
        if self.local:
            with contextlib.suppress(OSError), open(self.path, "xb") as file:
                file.write(data)
                file.close()
                return
        self.write(data)

    def _create(self, data: bytes) -> None:
        try:
            self._ask("pipe_file", data, mode="create")
        except OSError:
            # Stores report a conflict in many ways, and after a lost reply they report one with this very write.
            if not self.exists():
                raise
            if self.read() != data:
                raise FileExistsError(f"{self} exists") from None

    @contextlib.contextmanager
    def writing(self, *, exclusive: bool = False) -> Iterator[Any]:
        """A stream into a file that appears only if the block finishes."""
        draft = self.parent / f".{uuid.uuid4().hex}.draft"
        if not self.local:  # by way of a local file, so that a failed upload can be repeated
            with tempfile.NamedTemporaryFile() as spool:
                yield spool
                spool.flush()
                if exclusive:
                    self._create(Path(spool.name).read_bytes())
                else:
                    remote.request(self, lambda: self.fs.put_file(spool.name, self.path))
            return
        self._make_parent()
        try:
            with open(draft.path, "wb") as file:
                yield file
            os.link(draft.path, self.path) if exclusive else draft.move(self)
        except OSError as error:
            if error.errno and not error.filename:  # a full disk does not name the file
                error.filename = self.path
            raise
        finally:
            draft.delete()

    def _make_parent(self) -> None:
        if not os.path.isdir(folder := posixpath.dirname(self.path)):
            with contextlib.suppress(FileExistsError):  # if it is no folder, the write says so
                os.makedirs(folder)

    def move(self, target: Location) -> None:
        if self.local:
            target._make_parent()
            os.replace(self.path, target.path)
        else:
            self._ask("cp_file", target.path)
            self.delete()

    def move_files(self, target: Location, names: Mapping[str, str]) -> None:
        """Move files inside this folder into `target`, in any order. `names` maps each new name to the old one."""
        if self.local:
            for name in {name.rpartition("/")[0]: name for name in names}.values():
                (target / name)._make_parent()
            for new, old in names.items():
                os.replace(f"{self.path}/{old}", f"{target.path}/{new}")
        else:
            calls: Any = [(((self / old).path, (target / new).path), {}) for new, old in names.items()]
            remote.requests(target, self.fs, "cp_file", calls)
            self.delete_files(list(names.values()))

    def delete(self) -> None:
        with contextlib.suppress(FileNotFoundError):
            os.unlink(self.path) if self.local else self._ask("rm_file")

    def delete_files(self, names: Sequence[str]) -> None:
        """Delete these files inside this folder, and the folders that they leave empty."""
        if self.fs.async_impl:
            with contextlib.suppress(FileNotFoundError):  # then they are deleted one by one
                remote.requests(self, self.fs, "rm_file", [(((self / name).path,), {}) for name in names])
                return
        folders = {""}
        for name in names:
            (self / name).delete()
            while name := posixpath.dirname(name):
                folders.add(name)
        for name in sorted(folders, reverse=True) if self.local else ():
            with contextlib.suppress(OSError):
                os.rmdir(posixpath.join(self.path, name))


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
            elif entry.is_symlink() and not os.path.exists(entry.path):
                yield prefix + entry.name, ""  # reading it reports the broken link
