"""Arrays of faces: their axes, their range of values, and their ids and labels."""

import uuid
from collections.abc import Callable, Iterator, Sequence
from dataclasses import astuple, dataclass
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray
from PIL import Image

from facescale.errors import InputError
from facescale.kernels.arrays import GreyArray, IndexArray, Size, runs
from facescale.sources import decoding, images
from facescale.sources.axes import Axes, axes_of
from facescale.sources.faces import Block, Faces, Fault, Faults, Part, sound
from facescale.sources.labels import composed, text_column
from facescale.sources.levels import RangeError, levels
from facescale.store.location import Location
from facescale.store.names import Names, names_table, to_arrow
from facescale.store.stack import block_length

_RUN_BYTES = 1 << 22  # converted at a time
_PIECE_BYTES = 1 << 24  # decompressed at a time, where chunks are smaller
_LONGEST_CHUNK = 1 << 29  # bytes; a longer run of faces is decompressed more than once, to save memory


@dataclass(frozen=True)
class Layout:
    """How to turn some rows of an array into faces on the grid."""

    source: str
    size: Size
    axes: Axes
    white: float | None

    @classmethod
    def of(cls, array: Any, source: object, size: Size | None, white: float | None, axes: Axes | None = None) -> Layout:
        if np.dtype(array.dtype).kind not in "uif":
            raise InputError(f"{source} holds {array.dtype} values. Faces must be numbers, such as uint8.")
        axes = axes or axes_of(array.shape, None, source)
        return cls(str(source), size or images.own_grid((axes.length("x"), axes.length("y")), source), axes, white)

    def _levels(self, rows: NDArray[Any], first: int, faults: Faults) -> Iterator[GreyArray]:
        """Runs of (face, y, x, colour). `first` is the number of the first row, and is the key of its fault."""
        rows = self.axes.upright(np.asarray(rows))
        for run in runs(len(rows), 1 + _RUN_BYTES // max(rows[:1].nbytes, 1)):
            some = rows[run]
            if some.dtype.kind == "f" and not (finite := np.isfinite(some).all(axis=(1, 2, 3))).all():
                some = np.where(finite[:, None, None, None], some, 0)
                for row in (np.flatnonzero(~finite) + first + run.start).tolist():
                    faults[row] = Fault(f"face {row} of {self.source}", "it holds NaN or infinity")
            try:
                yield levels(some, self.white)
            except RangeError as error:
                raise InputError(f"Face {first + run.start + error.row} of {self.source} {error}") from None

    def _fitted(self, strip: Image.Image | GreyArray) -> GreyArray:
        faces = np.asarray(strip).reshape(-1, self.axes.length("y"), self.axes.length("x"))
        return images.fit_all(faces, self.size, self.axes.length("face") >= images.MANY)

    def columns(self, rows: NDArray[Any], first: int, pixels: IndexArray | None, faults: Faults) -> Iterator[GreyArray]:
        """Runs of (pixel, face)."""
        for some in self._levels(rows, first, faults):
            grey = some[..., 0] if some.shape[3] == 1 else decoding.grey(_strip(some))
            yield images.pixel_major(self._fitted(grey), pixels)

    def values(self, rows: NDArray[Any], first: int, pixels: IndexArray | None) -> GreyArray:
        """Gives (pixel, face)."""
        faults: Faults = {}
        none = np.empty((self.size[0] * self.size[1] if pixels is None else len(pixels), 0), np.uint8)
        values = np.hstack([none, *self.columns(rows, first, pixels, faults)])
        if faults:
            raise InputError(f"Face {min(faults)} of {self.source} holds NaN or infinity. Mend or remove it.")
        return values

    def chroma(self, rows: NDArray[Any], first: int) -> Iterator[GreyArray]:
        """Runs of red, green and blue, as (face, 3, y, x). The rows must be in colour."""
        for some in self._levels(rows, first, {}):
            yield np.stack([self._fitted(plane) for plane in images.chroma(decoding.rgb(_strip(some)))], axis=1)


def _strip(faces: GreyArray) -> Image.Image:
    return Image.fromarray(faces.reshape(-1, *faces.shape[2:]))


@dataclass(frozen=True)
class RowNames:
    """The names of some rows of an array. A face without an id is known by its row number."""

    rows: slice
    ids: NDArray[Any] | None
    labels: NDArray[Any] | None

    def __call__(self) -> Names:
        ids = _text(np.arange(self.rows.start, self.rows.stop) if self.ids is None else self.ids, str)
        if ids.null_count:
            raise InputError("Some faces have an empty id. Give each one an id, or give no ids.")
        return names_table(ids, None if self.labels is None else _text(self.labels, composed))


def _text(values: NDArray[Any], spelling: Callable[[str], str]) -> Any:
    """Arrow text, with null for None, NaN and the empty string."""
    if values.dtype.kind in "iu":
        return to_arrow(values.astype(values.dtype.newbyteorder("="))).cast(pa.string())
    return text_column([spelling(_one_text(value)) for value in values.tolist()])


def _one_text(value: object) -> str:
    if isinstance(value, str):
        return value
    if isinstance(value, bytes):
        return value.decode(errors="backslashreplace")
    if isinstance(value, float):
        return "" if value != value else str(int(value) if value.is_integer() else value)
    return "" if value is None or type(value).__name__ == "NAType" else str(value)


@dataclass(frozen=True)
class ArrayReader:
    pieces: Sequence[Any]  # each is some rows, or something that loads them when it is called
    layout: Layout
    names: RowNames

    def _loaded(self) -> Iterator[tuple[NDArray[Any], int]]:
        first, axis = self.names.rows.start, self.layout.axes.stored
        for piece in self.pieces:
            rows = piece() if callable(piece) else piece
            yield rows, first
            first += 1 if axis is None else rows.shape[axis]

    def read(self, pixels: IndexArray | None = None) -> Block:
        return sound(*self.attempt(pixels))

    def attempt(self, pixels: IndexArray | None = None) -> tuple[Block, Faults]:
        faults: Faults = {}
        (width, height), rows, filled = self.layout.size, self.names.rows, 0
        values = np.empty((width * height if pixels is None else len(pixels), rows.stop - rows.start), np.uint8)
        for piece in self._loaded():
            for columns in self.layout.columns(*piece, pixels, faults):
                values[:, filled : (filled := filled + columns.shape[1])] = columns
        return Block(values, self.names()), {row - rows.start: fault for row, fault in faults.items()}

    def chroma(self) -> GreyArray | None:
        if self.layout.axes.length("colour") == 1:
            return None
        return images.if_coloured(
            np.concatenate([run for piece in self._loaded() for run in self.layout.chroma(*piece)])
        )


@dataclass(frozen=True)
class ArraySource:
    """An array of faces, wherever it is kept."""

    array: Any  # has a shape and a dtype
    rows: Callable[[Any], Any]  # from a slice, or from `Axes.index`, gives one of `ArrayReader.pieces`
    ids: NDArray[Any] | None = None
    labels: NDArray[Any] | None = None
    origin: Location | None = None
    stamp: str | None = None  # None if nothing tells whether the array has changed
    axes: Axes | None = None  # if None, the shape must show them
    chunks: Sequence[int] | None = None  # the shape of what is compressed together

    def __str__(self) -> str:
        return str(self.origin or "the array")

    @property
    def count(self) -> int:
        return int(self.axes.length("face") if self.axes else self.array.shape[0])

    def row_names(self, length: int) -> list[RowNames]:
        for name, values in (("ids", self.ids), ("labels", self.labels)):
            if values is not None and values.shape != (self.count,):
                raise InputError(f"{self} has {self.count:,} faces, but its {name} have the shape {values.shape}.")
        return [
            RowNames(run, *(None if values is None else values[run] for values in (self.ids, self.labels)))
            for run in runs(self.count, length)
        ]

    def plan(self, size: Size | None, white: float | None) -> tuple[Layout, int, int]:
        """The layout, and the lengths of a part and of its pieces. Both are whole chunks, so none is read twice."""
        layout = Layout.of(self.array, self, size, white, self.axes)
        if not self.count:
            raise InputError(f"There are no faces in {self}.")
        row_bytes = int(np.prod(self.array.shape)) // self.count * np.dtype(self.array.dtype).itemsize
        if self.chunks is None or layout.axes.stored is None:
            length = block_length(self.count, max(layout.size, (row_bytes, 1), key=np.prod))
            return layout, length, length
        chunk = min(self.chunks[layout.axes.stored], self.count)
        chunk = -(-chunk // -(-chunk * max(row_bytes, layout.size[0] * layout.size[1]) // _LONGEST_CHUNK))
        length = chunk * max(1, block_length(self.count, layout.size) // chunk)
        return layout, length, chunk * max(1, _PIECE_BYTES // (chunk * row_bytes))

    def faces(self, size: Size | None, white: float | None) -> Faces:
        layout, length, piece = self.plan(size, white)
        made_from = self.stamp or uuid.uuid4().hex, layout.size, astuple(layout.axes), white, self.labels is None
        parts = []
        for names in self.row_names(length):
            start, stop = names.rows.start, names.rows.stop
            pieces = [slice(first, min(first + piece, stop)) for first in range(start, stop, piece)]
            reader = ArrayReader([self.rows(layout.axes.index(rows)) for rows in pieces], layout, names)
            parts.append(Part.of(reader, stop - start, *made_from, start, stop))
        return Faces(layout.size, parts, self.origin, fallible=np.dtype(self.array.dtype).kind == "f")
