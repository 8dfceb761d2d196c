"""Decode small, plain JPEG, PNG and PGM files together, to the very pixels that Pillow gives one at a time.

Opening a small image in Pillow costs more than decoding it, and holds the GIL. Any file that is unusual or damaged
is passed over here, and left for Pillow to read or refuse.
"""

import re
import struct
import zlib
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
from isal import isal_zlib
from PIL import Image

from facescale.kernels.arrays import GreyArray, Size, runs, transposed
from facescale.store.png import PNG

JPEG = b"\xff\xd8\xff"

_LONGEST_SIDE = 640
_GROUP_PIXELS = 1 << 23
_PNG_HEADER, _PNG_CHUNK = struct.Struct(">16xIIBB3s"), struct.Struct(">I4s")
_PNG_CHANNELS = {0: 1, 2: 3, 4: 2, 6: 4}  # by colour type
_PNG_IDLE = {b"IHDR", b"pHYs", b"gAMA", b"cHRM", b"sRGB", b"iCCP", b"sBIT", b"bKGD", b"tIME", b"tEXt"}
_FEWEST_PNGS = 16  # fewer fill too little of a vector register
_JPEG_IDLE = {0xC4, 0xDB, 0xE0, 0xFE}  # tables, JFIF and comments
_JPEG_TALLEST = 65500
_JPEG_MARKER = re.compile(rb"\xff[^\x00]")
_PGM = re.compile(rb"P5\s+(\d{1,4})\s+(\d{1,4})\s+255\s")


class _Form(NamedTuple):
    """What files must share to be decoded together."""

    decode: Callable[[Any, Size, list[Any]], GreyArray | None]
    detail: Any
    size: Size  # with any padding


_Split = tuple[_Form, Size, Any]
"""A file's form, its size, and the rest of its data."""


class _Jpeg(NamedTuple):
    """A JPEG file's header, apart from its size."""

    before: bytes
    after: bytes  # up to the scan's own header
    scan: bytes
    unit: Size  # the pixels that are coded together


def decoded(files: Sequence[object], wanted: Callable[[Size], bool]) -> Iterator[tuple[list[int], GreyArray]]:
    """Groups of one size: their places among `files`, and their grey faces as (face, y, x)."""
    groups: dict[_Form, list[tuple[int, Size, Any]]] = defaultdict(list)
    form = None
    for number, data in enumerate(files):
        if isinstance(data, bytes) and (found := _split(data, form)):
            form, size, body = found
            if min(size) > 0 and max(size) <= _LONGEST_SIDE and wanted(size):
                groups[form].append((number, size, body))
    for form, members in groups.items():
        for run in runs(len(members), _GROUP_PIXELS // (form.size[0] * form.size[1])):
            numbers, sizes, bodies = zip(*members[run], strict=True)
            if (faces := form.decode(form.detail, form.size, list(bodies))) is None:
                continue
            for width, height in dict.fromkeys(sizes):
                rows = [row for row, size in enumerate(sizes) if size == (width, height)]
                some = faces if len(rows) == len(faces) else faces[rows]
                yield [numbers[row] for row in rows], some[:, :height, :width]


def _split(data: bytes, last: _Form | None) -> _Split | None:
    try:
        if data.startswith(JPEG):
            return _split_jpeg(data, last.detail if last and last.decode is _jpegs else None)
        if data.startswith(PNG):
            return _split_png(data)
    except struct.error, IndexError:
        return None
    if (header := _PGM.match(data)) and len(data) == header.end() + int(header[1]) * int(header[2]):
        size = int(header[1]), int(header[2])
        return _Form(_pgms, None, size), size, data[header.end() :]
    return None


def _pgms(detail: None, size: Size, bodies: list[bytes]) -> GreyArray:
    return np.frombuffer(b"".join(bodies), np.uint8).reshape(-1, *size[::-1])


def _split_png(data: bytes) -> _Split | None:
    width, height, bits, colour, methods = _PNG_HEADER.unpack_from(data)
    if bits != 8 or colour not in _PNG_CHANNELS or any(methods) or max(width, height) > _LONGEST_SIDE:
        return None
    start, pieces = len(PNG), []
    while (chunk := _PNG_CHUNK.unpack_from(data, start))[1] != b"IEND":
        end = start + 8 + chunk[0]
        if chunk[1] == b"IDAT":
            pieces.append(data[start + 8 : end])
        elif (
            chunk[1] not in _PNG_IDLE
            or data.startswith((b"tEXtRaw profile", b"tEXtXML:", b"tEXtexif"), start + 4)  # may hold an orientation
            or zlib.crc32(data[start + 4 : end]) != int.from_bytes(data[end : end + 4])
        ):
            return None
        start = end + 4
    return _Form(_pngs, _PNG_CHANNELS[colour], (width, height)), (width, height), b"".join(pieces)


def _pngs(channels: int, size: Size, bodies: list[bytes]) -> GreyArray | None:
    if len(bodies) < _FEWEST_PNGS:
        return None
    from facescale.kernels import pixels

    width, height = size
    length, inflated = height * (1 + width * channels), []
    for body in bodies:
        stream = isal_zlib.decompressobj()
        try:
            inflated.append(stream.decompress(body, length + 1))
        except isal_zlib.error:  # type: ignore[misc]
            return None
        if not stream.eof or len(inflated[-1]) != length:
            return None
    lines = transposed(np.frombuffer(b"".join(inflated), np.uint8).reshape(-1, length), 1024)
    lines = lines.reshape(height, -1, len(bodies))
    if lines[:, 0].max() > 4:
        return None
    colours = pixels.unfiltered(lines, channels)
    if channels % 2 == 0 and colours[:, :, -1].min() < 255:
        return None
    return (pixels.luma(colours) if channels > 2 else colours[:, :, 0]).transpose(2, 0, 1)


def _split_jpeg(data: bytes, header: _Jpeg | None) -> _Split | None:
    """`header` is the last file's, which this one is likely to share."""
    if not (
        header
        and data.startswith(header.before)
        and data.startswith(header.after + header.scan, len(header.before) + 4)
    ):
        header = _jpeg_header(data)
    if header is None or not data.endswith(b"\xff\xd9"):
        return None
    height, width = struct.unpack_from(">HH", data, len(header.before))
    padded = width + -width % header.unit[0], height + -height % header.unit[1]
    start = len(header.before) + 4 + len(header.after) + len(header.scan)
    return _Form(_jpegs, header, padded), (width, height), memoryview(data)[start:-2]


def _jpeg_header(data: bytes) -> _Jpeg | None:
    """The header of a baseline file in grey or YCbCr that has one scan, no restarts and no orientation."""
    start, frame = 2, 0
    while (segment := struct.unpack_from(">BBH", data, start))[:2] != (0xFF, 0xDA):
        if segment[:2] == (0xFF, 0xC0):
            frame = start
        elif segment[0] != 0xFF or segment[1] not in _JPEG_IDLE:
            return None
        start += 2 + segment[2]
    bits, count = struct.unpack_from(">B4xB", data, frame + 4)
    components = data[frame + 10 : frame + 10 + 3 * count]
    if not frame or bits != 8 or data[start + 4] != count:
        return None
    if count == 1:
        unit = 8, 8
    elif components[::3] == b"\1\2\3" and components[4::3] == b"\x11\x11" and components[1] in b"\x11\x21\x12\x22":
        unit = 8 * (components[1] >> 4), 8 * (components[1] & 15)
    else:
        return None
    return _Jpeg(data[: frame + 5], data[frame + 9 : start], data[start : start + 2 + segment[2]], unit)


def _jpegs(header: _Jpeg, size: Size, scans: list[Any]) -> GreyArray | None:
    """A file's scan starts afresh just as a restart interval does, so files with one header join into a tall image."""
    if any(map(_JPEG_MARKER.search, scans)) or any(scan[-1:] in (b"", b"\xff") for scan in scans):
        return None  # a stray marker could move the later faces
    (width, height), strips = size, []
    interval = struct.pack(">HHH", 0xFFDD, 4, width * height // (header.unit[0] * header.unit[1]))
    for run in runs(len(scans), _JPEG_TALLEST // height):
        tall = height * (run.stop - run.start)
        pieces = [header.before, struct.pack(">HH", tall, width), header.after, interval, header.scan]
        for number, body in enumerate(scans[run]):
            pieces += body, (0xFFD0 + number % 8).to_bytes(2)
        pieces[-1] = b"\xff\xd9"
        try:
            image = Image.frombytes("L", (width, tall), b"".join(pieces), "jpeg", "L", "")
        except ValueError:
            return None
        strips.append(np.asarray(image).reshape(-1, height, width))
    return strips[0] if len(strips) == 1 else np.concatenate(strips)
