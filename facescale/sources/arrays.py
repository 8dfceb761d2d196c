"""Arrays of faces: their axes, their range of values, and their ids and labels."""

import uuid
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray
from PIL import Image

from facescale.errors import InputError
from facescale.kernels.arrays import GreyArray, IndexArray, Size, runs, transposed
from facescale.sources import images
from facescale.sources.faces import Block, Faces, Part
from facescale.sources.labels import composed
from facescale.store.location import Location
from facescale.store.names import Names, names_table, to_arrow, to_text
from facescale.store.stack import block_length

_CHANNELS = (1, 3, 4)
_OVERSHOOT = 0.25  # of white: how far resizing may have pushed a float out of range
_RUN_BYTES = 1 << 22  # converted at a time


@dataclass(frozen=True)
class Layout:
    """How to turn some rows of an array into faces on the grid."""

    source: str
    size: Size
    channels: int | None  # the axis that holds colour
    white: float | None

    @classmethod
    def of(cls, array: Any, source: object, size: Size | None, white: float | None) -> "Layout":
        shape = tuple(array.shape)
        if np.dtype(array.dtype).kind not in "uif":
            raise InputError(f"{source} holds {array.dtype} values. Faces must be numbers, such as uint8.")
        channels = next((axis for axis in (3, 1) if len(shape) == 4 and shape[axis] in _CHANNELS), None)
        grid = [length for axis, length in enumerate(shape) if axis and axis != channels]
        if len(grid) != 2 or 0 in grid or (len(shape) == 3 and shape[2] in _CHANNELS and min(shape[:2]) > 4):
            raise InputError(
                f"{source} has the shape {shape}. Faces must be (face, y, x), with colour as a second or last "
                "axis. For one image, add a first axis of length 1."
            )
        return cls(str(source), size or images.own_grid((grid[1], grid[0]), source), channels, white)

    def faces(self, rows: NDArray[Any], first: int = 0) -> GreyArray:
        """Gives (face, y, x). `first` is the number of the first row, for messages."""
        levels = self._levels(np.asarray(rows), first)
        if self.channels:
            levels = np.moveaxis(levels, self.channels, 3)
            strip = levels.reshape(-1, *levels.shape[2:])
            strip = strip[..., 0] if strip.shape[2] == 1 else np.asarray(images.grey(Image.fromarray(strip)))
            levels = strip.reshape(levels.shape[:3])
        return images.fit_all(levels, self.size)

    def chroma(self, rows: NDArray[Any], first: int = 0) -> GreyArray:
        """Cb and Cr, as (face, 2, y, x). The rows must be in colour."""
        levels = np.moveaxis(self._levels(np.asarray(rows), first), self.channels or 3, 3)
        planes = images.chroma(images.rgb(Image.fromarray(levels.reshape(-1, *levels.shape[2:]))))
        return np.stack(
            [images.fit_all(np.asarray(plane).reshape(levels.shape[:3]), self.size) for plane in planes], axis=1
        )

    def _levels(self, rows: NDArray[Any], first: int) -> GreyArray:
        if rows.dtype == np.uint8 and self.white in (None, 255):
            return rows
        flat = rows.reshape(len(rows), -1).astype(np.result_type(rows, np.float32), copy=False)
        low, high = flat.min(axis=1), flat.max(axis=1)
        white = np.full(len(rows), self.white or 255, flat.dtype)
        if self.white is None and rows.dtype.kind == "f":
            # Each face is judged alone, so the result cannot depend on the chunking.
            small = np.flatnonzero(high <= 1 + _OVERSHOOT)
            white[small[(flat[small] % 1).any(axis=1)]] = 1
        room = white * _OVERSHOOT * (rows.dtype.kind == "f")
        # Values below black in a face that never nears white are standardised, not overshooting.
        wrong = ~((low >= -np.minimum(room, high * _OVERSHOOT)) & (high <= white + room))
        if wrong.any():
            row = int(wrong.argmax())
            if not np.isfinite([low[row], high[row]]).all():
                raise InputError(f"Face {first + row} of {self.source} holds NaN or infinity. Mend or remove it.")
            raise InputError(
                f"Face {first + row} of {self.source} has values from {low[row]:g} to {high[row]:g}. "
                "Black must be 0. Give the value of white with --white, such as --white 65535."
            )
        scaled = flat * (255 / white[:, None])
        return np.rint(scaled, out=scaled).clip(0, 255, out=scaled).astype(np.uint8).reshape(rows.shape)

    def values(self, rows: NDArray[Any], first: int, pixels: IndexArray | None) -> GreyArray:
        """Gives (pixel, face)."""
        result = np.empty((len(rows), self.size[0] * self.size[1] if pixels is None else len(pixels)), np.uint8)
        for run in runs(len(rows), 1 + _RUN_BYTES // max(rows[:1].nbytes, 1)):
            faces = self.faces(rows[run], first + run.start).reshape(run.stop - run.start, -1)
            result[run] = faces if pixels is None else faces.take(pixels, axis=1)
        return transposed(result)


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
    texts = [spelling(_one_text(value)) for value in values.tolist()]
    return to_text(texts) if all(texts) else pa.array([text or None for text in texts], pa.string())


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
    data: Any  # the rows, or something that loads them when it is called
    layout: Layout
    names: RowNames

    def read(self, pixels: IndexArray | None = None) -> Block:
        rows = self.data() if callable(self.data) else self.data
        return Block(self.layout.values(rows, self.names.rows.start, pixels), self.names())

    def chroma(self) -> GreyArray | None:
        if self.layout.channels is None:
            return None
        rows = self.data() if callable(self.data) else self.data
        if rows.shape[self.layout.channels] == 1:
            return None
        pieces = runs(len(rows), 1 + _RUN_BYTES // rows[:1].nbytes)
        planes = [self.layout.chroma(rows[run], self.names.rows.start + run.start) for run in pieces]
        return images.if_coloured(np.concatenate(planes))


@dataclass(frozen=True)
class ArraySource:
    """An array of faces, wherever it is kept."""

    array: Any  # has a shape and a dtype
    rows: Callable[[slice], Any]  # gives `ArrayReader.data`
    ids: NDArray[Any] | None = None
    labels: NDArray[Any] | None = None
    origin: Location | None = None
    stamp: str | None = None  # None if nothing tells whether the array has changed

    def __str__(self) -> str:
        return str(self.origin or "the array")

    def row_names(self, length: int) -> list[RowNames]:
        count = self.array.shape[0]
        for name, values in (("ids", self.ids), ("labels", self.labels)):
            if values is not None and values.shape != (count,):
                raise InputError(f"{self} has {count:,} faces, but its {name} have the shape {values.shape}.")
        return [
            RowNames(run, *(None if values is None else values[run] for values in (self.ids, self.labels)))
            for run in runs(count, length)
        ]

    def plan(self, size: Size | None, white: float | None) -> tuple[Layout, int]:
        """The layout, and the length of a part."""
        layout = Layout.of(self.array, self, size, white)
        if not self.array.shape[0]:
            raise InputError(f"There are no faces in {self}.")
        row_bytes = int(np.prod(self.array.shape[1:])) * np.dtype(self.array.dtype).itemsize
        return layout, block_length(self.array.shape[0], max(layout.size, (row_bytes, 1), key=np.prod))

    def faces(self, size: Size | None, white: float | None) -> Faces:
        layout, length = self.plan(size, white)
        made_from = self.stamp or uuid.uuid4().hex, layout.size, white, self.labels is None
        parts = []
        for names in self.row_names(length):
            start, stop = names.rows.start, names.rows.stop
            reader = ArrayReader(self.rows(names.rows), layout, names)
            parts.append(Part.of(reader, stop - start, *made_from, start, stop))
        return Faces(layout.size, parts, self.origin)
