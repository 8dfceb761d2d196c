"""Arrays in `.npy`, `.npz` and Zarr files, which each task reads its own rows from."""

import contextlib
import functools
import shutil
import struct
import tempfile
import zipfile
import zlib
from collections.abc import Iterator
from dataclasses import dataclass
from typing import IO, Any

import numpy as np
from numpy.lib import format as npy
from numpy.typing import NDArray

from facescale.errors import DamagedError, InputError
from facescale.sources.arrays import ArraySource
from facescale.store.checks import fingerprint
from facescale.store.location import Location

_ZIP_HEADER = struct.Struct("<26xHH")  # ends with the lengths of two fields that come before the data


@dataclass(frozen=True)
class _RawArray:
    """An array's bytes, at an offset in a file."""

    file: Location
    offset: int
    shape: tuple[int, ...]
    dtype: np.dtype[Any]

    def load(self, rows: slice) -> NDArray[Any]:
        shape = (rows.stop - rows.start, *self.shape[1:])
        row_bytes = int(np.prod(self.shape[1:])) * self.dtype.itemsize
        start, end = self.offset + rows.start * row_bytes, self.offset + rows.stop * row_bytes
        if self.file.local:  # a map touches only the pages that are used
            return np.asarray(np.memmap(self.file.path, self.dtype, "r", start, shape))
        return self.file.read_ranges([(start, end)]).view(self.dtype).reshape(shape)


@contextlib.contextmanager
def _reading(file: Location) -> Iterator[IO[bytes]]:
    try:
        with file.fs.open(file.path, "rb") as stream:
            yield stream
    except InputError:
        raise
    except (ValueError, EOFError, zipfile.BadZipFile, zlib.error) as error:
        if "allow_pickle" in str(error):
            raise InputError(f"{file} holds Python objects. Save its labels and ids with dtype=str.") from error
        raise InputError(f"Cannot read {file} as a NumPy file: {error}. Save it again.") from error


def _rows_in(file: Location, stream: IO[bytes], length: int, offset: int | None) -> tuple[Any, Any]:
    """The array in a stream of `.npy` data, and what loads its rows. `offset` is its place in the file."""
    read_header = npy.read_array_header_1_0 if npy.read_magic(stream) == (1, 0) else npy.read_array_header_2_0
    shape, fortran, dtype = read_header(stream)
    if dtype.hasobject:
        raise InputError(f"{file} holds Python objects. Save faces of one size as numbers, such as uint8.")
    if stream.tell() + int(np.prod(shape)) * dtype.itemsize > length:
        raise DamagedError.at(file, "it is cut short")
    if 0 in shape or (offset is not None and not fortran):
        raw = _RawArray(file, (offset or 0) + stream.tell(), shape, dtype)
        return raw, lambda rows: functools.partial(raw.load, rows)
    # These rows have no byte range of their own, so they are read once into a file that has no name.
    with tempfile.TemporaryFile() as spool:
        shutil.copyfileobj(stream, spool)
        spool.flush()
        array = np.asarray(np.memmap(spool, dtype, "r", 0, shape, "F" if fortran else "C"))
    return array, array.__getitem__


def open_npy(file: Location) -> ArraySource:
    with _reading(file) as stream:
        return ArraySource(*_rows_in(file, stream, file.fs.size(file.path), 0), origin=file, stamp=file.stamp())


def open_npz(file: Location) -> ArraySource:
    with _reading(file) as stream, zipfile.ZipFile(stream) as archive:
        members = {member.filename.removesuffix(".npy"): member for member in archive.infolist()}
        if "images" not in members:
            raise InputError(
                f"{file} holds {', '.join(members) or 'nothing'}. "
                "Save it with `images` as (face, y, x), and optionally `labels` and `ids`."
            )
        ids, labels = (
            npy.read_array(archive.open(members[name])) if name in members else None for name in ("ids", "labels")
        )
        member, offset = members["images"], None
        if member.compress_type == zipfile.ZIP_STORED:
            stream.seek(member.header_offset)
            offset = member.header_offset + _ZIP_HEADER.size + sum(_ZIP_HEADER.unpack(stream.read(_ZIP_HEADER.size)))
        with archive.open(member) as data:
            return ArraySource(*_rows_in(file, data, member.file_size, offset), ids, labels, file, file.stamp())


def open_zarr(folder: Location) -> ArraySource:
    """Another program's Zarr array, or a group that holds one."""
    import zarr

    node = zarr.open(folder.url, mode="r")
    members: dict[str, Any] = dict(node.arrays()) if isinstance(node, zarr.Group) else {"images": node}
    array, ids, labels = (members.get(f"{name}s", members.get(name)) for name in ("image", "id", "label"))
    if array is None:
        raise InputError(f"{folder} is a Zarr group without `images`. Give the path of the array inside it.")
    ids, labels = (None if names is None else np.asarray(names[...]) for names in (ids, labels))
    stamp = fingerprint(folder.files())
    return ArraySource(array, lambda rows: functools.partial(array.__getitem__, rows), ids, labels, folder, stamp)
