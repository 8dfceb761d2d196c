"""Arrays in `.npy`, `.npz`, `.mat` and Zarr files, which each task reads its own rows from."""

import contextlib
import functools
import math
import shutil
import tempfile
import zipfile
import zlib
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from typing import IO, Any

import numpy as np
from numpy.lib import format as npy
from numpy.typing import NDArray

from facescale.errors import DamagedError, InputError
from facescale.sources.archives import ZIP_HEADER, check_expansion
from facescale.sources.arrays import ArraySource
from facescale.sources.axes import named_axes
from facescale.store.checks import fingerprint
from facescale.store.location import Location


@dataclass(frozen=True)
class _RawArray:
    """An array's bytes, at an offset in a file."""

    file: Location
    offset: int
    shape: tuple[int, ...]
    dtype: np.dtype[Any]

    def load(self, rows: slice | tuple[slice, ...]) -> NDArray[Any]:
        """A slice of the first axis, or an index that slices only its own last axis."""
        index = rows if isinstance(rows, tuple) else (rows,)
        if self.file.local:  # a map touches only the pages that are used
            return np.asarray(np.memmap(self.file.path, self.dtype, "r", self.offset, self.shape)[index])
        axis = max(len(index) - 1, 0)
        start, stop, _ = (index[-1] if index else slice(None)).indices(self.shape[axis])
        step = math.prod(self.shape[axis + 1 :]) * self.dtype.itemsize
        firsts = (self.offset + run * self.shape[axis] * step for run in range(math.prod(self.shape[:axis])))
        data = self.file.read_ranges([(first + start * step, first + stop * step) for first in firsts])
        return data.view(self.dtype).reshape(*self.shape[:axis], stop - start, *self.shape[axis + 1 :])


class NoSuchArrayError(InputError):
    pass


def _chosen(file: Location, names: Collection[str], name: str | None) -> str:
    """The array that holds the faces."""
    if found := next((found for found in ([name] if name else ["images", "image"]) if found in names), None):
        return found
    raise NoSuchArrayError(
        f"{file} holds {', '.join(names) or 'nothing':.200}, and no {name or 'images'}. "
        "Name the array of faces with --array. Any labels and ids must be named `labels` and `ids`."
    )


def _names_among(names: Collection[str]) -> list[str | None]:
    """The arrays that hold the ids and the labels. `gnd` is usual in MATLAB's face sets."""
    return [next((key for key in keys if key in names), None) for keys in (("ids", "id"), ("labels", "label", "gnd"))]


@contextlib.contextmanager
def _reading(file: Location) -> Iterator[IO[bytes]]:
    try:
        with file.open() as stream:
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
        return ArraySource(*_rows_in(file, stream, file.size(), 0), origin=file, stamp=file.stamp())


def open_npz(file: Location, name: str | None = None) -> ArraySource:
    with _reading(file) as stream, zipfile.ZipFile(stream) as archive:
        members = {member.filename.removesuffix(".npy"): member for member in archive.infolist()}
        check_expansion(file, file.size(), sum(member.file_size for member in members.values()))
        name = _chosen(file, members, name)
        ids, labels = (npy.read_array(archive.open(members[key])) if key else None for key in _names_among(members))
        member, offset = members[name], None
        if member.compress_type == zipfile.ZIP_STORED:
            stream.seek(member.header_offset)
            offset = member.header_offset + ZIP_HEADER.size + sum(ZIP_HEADER.unpack(stream.read(ZIP_HEADER.size)))
        with archive.open(member) as data:
            return ArraySource(
                *_rows_in(file, data, member.file_size, offset), ids, labels, file, f"{name}:{file.stamp()}"
            )


def open_mat(file: Location, name: str | None = None) -> ArraySource:
    """A MATLAB file, whose format holds at most 2 GiB in a variable and cannot be read in pieces."""
    from scipy.io import matlab

    with file.open() as stream:
        try:
            variables = {found: shape for found, shape, _ in matlab.whosmat(stream)}
            check_expansion(file, file.size(), sum(map(math.prod, variables.values())))
            large = [found for found, shape in variables.items() if sum(side > 1 for side in shape) > 1]
            large = [found for found in large if found not in _names_among(variables)]
            keys = [_chosen(file, variables, name or (large[0] if len(large) == 1 else None)), *_names_among(variables)]
            loaded = matlab.loadmat(stream, variable_names=list(filter(None, keys)))
        except InputError:
            raise
        except NotImplementedError:
            raise InputError(f"{file} is in MATLAB's format 7.3. Save it again with the option -v7.") from None
        except (matlab.MatReadError, ValueError, TypeError, IndexError, OSError, zlib.error) as error:
            raise InputError(f"Cannot read {file} as a MATLAB file: {error}. Save it again with -v7.") from error
    array = loaded[keys[0]]
    ids, labels = (_cells(loaded[key]) if key else None for key in keys[1:])
    return ArraySource(array, array.__getitem__, ids, labels, file, f"{keys[0]}:{file.stamp()}")


def _cells(values: NDArray[Any]) -> NDArray[Any]:
    """MATLAB keeps text as cells that each hold an array, or as rows padded with spaces."""
    if values.dtype.hasobject:
        return np.array([cell.item() if cell.size == 1 else None for cell in values.ravel()], object)
    return np.strings.rstrip(values) if values.dtype.kind == "U" else values.ravel()


def open_zarr(folder: Location, name: str | None = None) -> ArraySource:
    """Another program's Zarr array, or a group that holds one."""
    import zarr

    node = zarr.open(folder.url, mode="r")
    members: dict[str, Any] = dict(node.arrays()) if isinstance(node, zarr.Group) else {name or "images": node}
    name = _chosen(folder, members, name)
    array, files = members[name], folder.files()
    ids, labels = (np.asarray(members[key][...]) if key else None for key in _names_among(members))
    dimensions = getattr(array.metadata, "dimension_names", None) or array.attrs.get("_ARRAY_DIMENSIONS")
    return ArraySource(
        array,
        lambda rows: functools.partial(_decompressed, array, rows, folder),
        ids,
        labels,
        folder,
        fingerprint(name, files),
        named_axes(array.shape, dimensions or (), folder),
        array.chunks,
    )


def _decompressed(array: Any, rows: Any, folder: Location) -> NDArray[Any]:
    try:
        return np.asarray(array[rows])
    except (RuntimeError, ValueError, EOFError, zlib.error) as error:
        raise DamagedError.at(folder, f"a chunk cannot be decompressed ({error})") from error
