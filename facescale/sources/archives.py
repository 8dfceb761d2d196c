"""Images in zip and tar archives, which tasks read by byte range. A compressed tar is first expanded once."""

import contextlib
import io
import lzma
import mmap
import posixpath
import re
import struct
import tarfile
import tempfile
import uuid
import zipfile
import zlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import IO, Any

import numpy as np
import pyarrow as pa

from facescale.errors import DamagedError, InputError
from facescale.sources.decoding import MOST_BYTES, BadImageError
from facescale.sources.folders import TOO_LONG
from facescale.sources.listing import Entries, Listing, check_some, images_among
from facescale.store.location import Location

MOST_EXPANSION, ANY_EXPANSION = 200, 1 << 28  # an archive may expand this many times, or to this many bytes
ZIP_HEADER = struct.Struct("<26xHH")  # ends with the lengths of two fields that come before the data

_NAME = re.compile(r"\.(zip|tar|tgz|tbz2?|txz|tzst|tar\.(gz|bz2|xz|zst))$", re.IGNORECASE)
_FAILURES = (tarfile.TarError, zipfile.BadZipFile, EOFError, zlib.error, lzma.LZMAError, OSError, struct.error)
_LENGTH, _START, _SPAN, _METHOD, _CRC = range(5)
_PLAIN, _NO_DATA = -1, -2  # in place of a zip member's method
_PIECE = 1 << 20

_Members = list[tuple[str, tuple[int, ...]]]


@dataclass(frozen=True)
class _Spool:
    """An expanded archive in a file that has no name. Sent to a worker, it takes along the spans that it holds."""

    data: Any
    token: str = field(default_factory=lambda: uuid.uuid4().hex)  # spares Dask from hashing the data
    spans: Entries | None = None

    def __dask_tokenize__(self) -> str:
        return self.token

    def __reduce__(self) -> Any:
        spans = [] if self.spans is None else self.spans[:, _START : _SPAN + 1].tolist()
        return dict, ([(start, self.data[start : start + span]) for start, span in spans],)


@dataclass(frozen=True)
class Archive:
    name: str
    holder: Location | _Spool | dict[int, bytes]

    def load(self, paths: Sequence[str], entries: Entries) -> list[bytes | BadImageError]:
        spans = np.where(entries[:, _LENGTH] > MOST_BYTES, 0, entries[:, _SPAN])
        return list(map(_member, self._spans(entries[:, _START], spans), entries.tolist(), strict=True))

    def _spans(self, starts: Entries, spans: Entries) -> list[bytes]:
        pairs = list(zip(starts.tolist(), (starts + spans).tolist(), strict=True))
        if isinstance(self.holder, dict):
            return [self.holder[start] for start, _ in pairs]
        if isinstance(self.holder, _Spool):
            return [self.holder.data[start:end] for start, end in pairs]
        first, last = int(starts.min()), int((starts + spans).max())
        if last - first > 2 * spans.sum() + _PIECE:
            data, places = self.holder.read_ranges(pairs), np.cumsum(spans) - spans
        else:  # neighbours take one request
            data, places = self.holder.read_ranges([(first, last)]), starts - first
        return [data[place : place + span].tobytes() for place, span in zip(places, spans, strict=True)]

    def head(self, path: str, entry: Entries) -> bytes:
        (data,) = self.load([path], entry)
        return data if isinstance(data, bytes) else b""

    def only(self, entries: Entries) -> Archive:
        return replace(self, holder=replace(self.holder, spans=entries)) if isinstance(self.holder, _Spool) else self

    def shown(self, path: str) -> str:
        return f"{path} in {self.name}"


def _member(data: bytes, entry: list[int]) -> bytes | BadImageError:
    if entry[_LENGTH] > MOST_BYTES:
        return BadImageError(TOO_LONG)
    if entry[_METHOD] < 0:
        return data if entry[_METHOD] == _PLAIN else BadImageError("the archive holds only a link to it, or pieces")
    try:
        stream, member = io.BytesIO(data), zipfile.ZipInfo("data")
        stream.seek(ZIP_HEADER.size + sum(ZIP_HEADER.unpack_from(data)))
        member.file_size, member.compress_size = entry[_LENGTH], len(data) - stream.tell()
        member.compress_type, member.CRC = entry[_METHOD], entry[_CRC]
        return zipfile.ZipExtFile(stream, "r", member).read(entry[_LENGTH] + 1)
    except NotImplementedError:
        return BadImageError("its kind of zip compression is not supported, so unpack the archive first")
    except _FAILURES:
        return BadImageError("it is damaged in the archive")


def is_archive(file: Location) -> bool:
    return bool(_NAME.search(file.name))


def check_expansion(file: Location, packed: int, expanded: int) -> None:
    if expanded > max(ANY_EXPANSION, MOST_EXPANSION * packed):
        raise InputError(
            f"{file} expands to more than the limit of {MOST_EXPANSION} times its size. "
            "If you trust it, unpack it and give what it holds."
        )


def list_archive(file: Location, spool: Location | None) -> Listing:
    """`spool` is a path that workers can read, where a compressed tar may be expanded."""
    stamp, packed = file.stamp(), file.size()
    holder: Location | _Spool = file
    with file.open() as stream, _reading(file):
        if file.suffix == ".zip":
            found = _zip_members(file, stream, packed)
        else:
            found, holder = _expanded_members(file, stream, packed, spool)
    members, store = dict(found), Archive(str(file), holder)  # as in unpacking, the last of a name is kept
    paths, entries, _ = images_among(sorted(members.items()), store)
    ignored = len(found) - len(paths)
    check_some(paths, ignored, file)
    top, slash, _ = paths[0].partition("/")
    if slash and paths[-1].startswith(top + slash):
        paths = [path[len(top) + 1 :] for path in paths]
    else:
        top = _NAME.sub("", file.name)
    return Listing(file, store, paths, entries, top, stamp, ignored)


@contextlib.contextmanager
def _reading(file: Location) -> Iterator[None]:
    try:
        yield
    except _FAILURES as error:
        if getattr(error, "errno", None):  # such as a full disk
            raise
        cause = str(error).splitlines()[0].rstrip(":.")
        raise DamagedError.at(file, f"it is cut short, or is no archive ({cause})") from error


def _tidy(name: str) -> str:
    return posixpath.normpath("/" + name.replace("\\", "/")).lstrip("/")


def _zip_members(file: Location, stream: IO[bytes], packed: int) -> _Members:
    with zipfile.ZipFile(stream) as archive:
        members = [member for member in archive.infolist() if not member.filename.endswith(("/", "\\"))]
    if any(member.flag_bits & 1 for member in members):
        raise InputError(f"{file} is locked with a password. Unpack it, and give the folder.")
    check_expansion(file, packed, sum(member.file_size for member in members))
    members.sort(key=lambda member: member.header_offset)
    found: _Members = []
    for member, end in zip(members, [*(member.header_offset for member in members[1:]), packed], strict=False):
        name, start = member.filename, member.header_offset
        if not member.flag_bits & 0x800:  # macOS and Info-ZIP write UTF-8 without saying so
            with contextlib.suppress(UnicodeError):
                name = name.encode("cp437").decode()
        span = min(end - start, member.compress_size + (1 << 17))
        found.append((_tidy(name), (member.file_size, start, span, member.compress_type, member.CRC)))
    return found


def _expanded_members(
    file: Location, stream: IO[bytes], packed: int, named: Location | None
) -> tuple[_Members, Location | _Spool]:
    source: Any
    if file.suffix in (".zst", ".tzst"):
        source = pa.CompressedInputStream(stream, "zstd")
    else:
        source = tarfile.open(fileobj=stream).fileobj  # noqa: SIM115 (it finds the compression, and owns no file)
        source.seek(0)
    if source is stream:
        return _tar_members(stream), file
    with named.writing() if named else tempfile.TemporaryFile() as spool:
        while piece := source.read(_PIECE):
            spool.write(piece)
            check_expansion(file, packed, spool.tell())
        if not named:
            spool.seek(0)
            return _tar_members(spool), _Spool(mmap.mmap(spool.fileno(), 0, access=mmap.ACCESS_READ))
    with named.open() as spool:
        return _tar_members(spool), named


def _tar_members(stream: IO[bytes]) -> _Members:
    found: _Members = []
    links = {}
    with tarfile.open(fileobj=stream, mode="r:") as archive:
        while member := archive.next():
            archive.members.clear()  # type: ignore[attr-defined]
            name = _tidy(member.name)
            if member.isreg() and not member.issparse():
                found.append((name, (member.size, member.offset_data, member.size, _PLAIN, 0)))
            elif not member.isdir():
                links[len(found)] = _tidy(posixpath.join(posixpath.dirname(name) * member.issym(), member.linkname))
                found.append((name, (0, member.offset, 0, _NO_DATA, 0)))
        stream.seek(archive.offset)
    # The library stops without a word at a damaged header, and at the end of the first of two joined archives.
    if not (tail := stream.read(_PIECE)) or any(tail):
        raise tarfile.ReadError("its list of files does not end properly")
    entries = dict(found) if links else {}
    for row, target in links.items():
        found[row] = found[row][0], entries.get(target, found[row][1])
    return found
