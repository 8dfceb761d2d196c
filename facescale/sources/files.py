"""Read listed image files as faces."""

import contextlib
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from facescale.errors import InputError
from facescale.kernels.arrays import FloatArray, GreyArray, IndexArray, Size, runs
from facescale.sources import decoding, images, plain
from facescale.sources.cutting import cutter, widened
from facescale.sources.decoding import GAP, BadImageError
from facescale.sources.faces import Block, Faces, Fault, Faults, Part, sound
from facescale.sources.geometry import Framing, Geometry
from facescale.sources.labels import text_column
from facescale.sources.listing import Entries, Listing, Store
from facescale.store.checks import checksum
from facescale.store.names import Names, names_table, to_arrow
from facescale.store.stack import block_length

_BATCH, _BATCH_BYTES = 128, 1 << 22  # files in memory at a time
_PART_PIXELS = 1 << 23  # so that memory does not grow with the job
_PART_BYTES, _PARTS = 1 << 25, 64  # so that a few large photos still have work for every core


@dataclass(frozen=True)
class Preparation:
    """How an image becomes a face."""

    size: Size
    geometry: Geometry
    white: float | None
    model: str | None  # the file whose size all must have, if no grid was asked for
    many: bool

    def check_size(self, size: Size, source: str) -> None:
        if self.model and size != self.size:
            raise InputError(
                f"{source} is {images.shown(size)}, but {self.model} is {images.shown(self.size)}. "
                "Give one grid for all with --size, such as --size 74x90."
            )

    def planes(self, data: bytes, marks: FloatArray | None, source: str, colour: bool) -> list[GreyArray]:
        """The face in grey, or else its red, green and blue."""
        way = cutter(self.geometry, marks, self.size, self.many)
        picture = decoding.picture(data, source, self.white, colour, way.reduction)
        if self.model:
            self.check_size(picture.size if marks is None else _box_size(marks, self.geometry), source)
        planes = images.chroma(picture.image) if colour else [picture.image]
        return [way.cut(picture._replace(image=plane)) for plane in planes]

    def is_small(self, size: Size) -> bool:
        """Whether an image of this size is decoded whole, so that it can be decoded with others."""
        fits = size == self.size or not self.model
        return fits and min(size[0] / self.size[0], size[1] / self.size[1]) < 2 * GAP - 1


@dataclass(frozen=True, eq=False)
class FileReader:
    store: Store
    paths: list[str]
    entries: Entries
    marks: FloatArray | None
    table: Names
    preparation: Preparation

    def names(self) -> Names:
        return self.table

    def read(self, pixels: IndexArray | None = None) -> Block:
        return sound(*self.attempt(pixels, stop=True))

    def attempt(self, pixels: IndexArray | None = None, stop: bool = False) -> tuple[Block, Faults]:
        """`stop` gives up at the first fault."""
        faults: Faults = {}
        width, height = self.preparation.size
        values = np.zeros((width * height if pixels is None else len(pixels), len(self.paths)), np.uint8)
        for run, files in self._batches():
            values[:, run] = images.pixel_major(self._faces(run.start, files, faults), pixels)
            if faults and stop:
                break
        return Block(values, self.table), faults

    def _faces(self, first: int, files: list[bytes | BadImageError], faults: Faults) -> GreyArray:
        preparation, left = self.preparation, dict(enumerate(files, first))
        faces = np.zeros((len(files), *preparation.size[::-1]), np.uint8)
        if preparation.many and self.marks is None:
            for rows, group in plain.decoded(files, preparation.is_small):
                if len(rows) == len(files):
                    return images.fit_all(group, preparation.size, True)
                faces[rows] = images.fit_all(group, preparation.size, True)
                for row in rows:
                    del left[first + row]
        for row, data in left.items():
            try:
                faces[row - first] = self._planes(row, data, False)[0]
            except BadImageError as error:
                faults[row] = Fault(f"the image {self._shown(row)}", str(error))
        return faces

    def chroma(self) -> GreyArray | None:
        planes = np.full((len(self.paths), 3, *self.preparation.size[::-1]), images.NEUTRAL, np.uint8)
        for run, files in self._batches():
            for row, data in enumerate(files, run.start):
                with contextlib.suppress(BadImageError):  # reading the grey face reports it
                    if isinstance(data, bytes) and not decoding.is_grey(data):
                        planes[row] = self._planes(row, data, True)
        return images.if_coloured(planes)

    def only(self, rows: IndexArray) -> FileReader:
        """A reader that decodes no other files."""
        entries, marks = self.entries[rows], None if self.marks is None else self.marks[rows]
        paths, table = [self.paths[row] for row in rows], self.table.take(to_arrow(rows))
        return FileReader(self.store.only(entries), paths, entries, marks, table, self.preparation)

    def _shown(self, row: int) -> str:
        return self.store.shown(self.paths[row])

    def _batches(self) -> Iterator[tuple[slice, list[bytes | BadImageError]]]:
        start = 0
        while start < len(self.paths):
            count = int(np.searchsorted(self.entries[start : start + _BATCH, 0].cumsum(), _BATCH_BYTES))
            run = slice(start, start := start + max(count, 1))
            yield run, self.store.load(self.paths[run], self.entries[run])

    def _planes(self, row: int, data: bytes | BadImageError, colour: bool) -> list[GreyArray]:
        if isinstance(data, BadImageError):
            raise data
        return self.preparation.planes(data, None if self.marks is None else self.marks[row], self._shown(row), colour)


def _box_size(box: FloatArray, geometry: Geometry) -> Size:
    left, top, right, bottom = widened(box, geometry.margin)
    return right - left, bottom - top


def _own_size(listing: Listing, geometry: Geometry, white: float | None, skip_bad: bool) -> tuple[Size, str]:
    """The size of the first face that can be read, and its file."""
    faults: Faults = {}
    for row, path in enumerate(listing.paths):
        source = listing.store.shown(path)
        try:
            if geometry.align == "box":
                return images.own_grid(_box_size(listing.marks["box"][row], geometry), f"The box in {source}"), path
            (data,) = listing.store.load([path], listing.entries[row : row + 1])
            if isinstance(data, BadImageError):
                raise data
            return images.own_grid(decoding.picture(data, source, white).size, source), path
        except BadImageError as error:
            faults = faults or {row: Fault(f"the image {source}", str(error))}
            if not skip_bad:
                break
    raise faults[0].alone() if skip_bad else faults[0].error()


def _part_length(listing: Listing, size: Size) -> int:
    """Limits are powers of two, so that mending or removing a file seldom moves the earlier parts."""
    count, typical = len(listing.paths), 1 << int(listing.entries[:, 0].mean()).bit_length()
    limits = _PART_PIXELS // (size[0] * size[1]), max(1, count // _PARTS, _PART_BYTES // typical)
    return min(block_length(count, size), *(1 << limit.bit_length() - 1 for limit in limits))


def open_listing(listing: Listing, size: Size | None, framing: Framing, white: float | None, skip_bad: bool) -> Faces:
    geometry, model = framing.settled(listing.marks, size, listing.origin), None
    if size is None:
        size, model = _own_size(listing, geometry, white, skip_bad)
    preparation = Preparation(size, geometry, white, model, len(listing.paths) >= images.MANY)
    record, marks = geometry.record(size), listing.marks.get(geometry.align)
    parts = []
    for run in runs(len(listing.paths), _part_length(listing, size)):
        paths, entries, placed = listing.paths[run], listing.entries[run], None if marks is None else marks[run].copy()
        ids, labels = listing.ids[run] if listing.ids else paths, listing.labels and listing.labels[run]
        table = names_table(text_column(ids), labels and text_column(labels))
        reader = FileReader(listing.store.only(entries), paths, entries, placed, table, preparation)
        numbers = [checksum(array.tobytes()) for array in (entries, placed) if array is not None]
        made_from = paths, listing.ids and ids, labels, numbers, listing.stamp, size, record, white, bool(model)
        parts.append(Part.of(reader, len(paths), *made_from))
    return Faces(size, parts, listing.origin, {"ignored": listing.ignored}, record, decoded=False, fallible=True)
