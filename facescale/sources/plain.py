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

PNG, JPEG = b"\x89PNG\r\n\x1a\n", b"\xff\xd8\xff"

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

    decode: Callable[["_Form", list[Any]], GreyArray | None]
    size: Size
    header: bytes = b""
    detail: Any = None


def decoded(files: Sequence[object], wanted: Callable[[Size], bool]) -> Iterator[tuple[list[int], GreyArray]]:
    """Groups of one size: their places among `files`, and their grey faces as (face, y, x)."""
    groups: dict[_Form, list[tuple[int, Any]]] = defaultdict(list)
    form = None
    for number, data in enumerate(files):
        if isinstance(data, bytes) and (found := _split(data, form)):
            form = found[0]
            groups[form].append((number, found[1]))
    for form, members in groups.items():
        width, height = form.size
        if min(width, height) > 0 and max(width, height) <= _LONGEST_SIDE and wanted(form.size):
            for run in runs(len(members), _GROUP_PIXELS // (width * height)):
                if (faces := form.decode(form, [body for _, body in members[run]])) is not None:
                    yield [number for number, _ in members[run]], faces


def _split(data: bytes, last: _Form | None) -> tuple[_Form, Any] | None:
    """A file's form, and what differs among files of that form."""
    try:
        if data.startswith(JPEG):
            form = last if last and last.header and data.startswith(last.header) else _jpeg_form(data)
            return (form, memoryview(data)[len(form.header) : -2]) if form and data.endswith(b"\xff\xd9") else None
        if data.startswith(PNG):
            return _split_png(data)
    except (struct.error, IndexError):
        return None
    if (header := _PGM.match(data)) and len(data) == header.end() + int(header[1]) * int(header[2]):
        return _Form(_pgms, (int(header[1]), int(header[2]))), data[header.end() :]
    return None


def _pgms(form: _Form, bodies: list[bytes]) -> GreyArray:
    return np.frombuffer(b"".join(bodies), np.uint8).reshape(-1, *form.size[::-1])


def _split_png(data: bytes) -> tuple[_Form, Any] | None:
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
    return _Form(_pngs, (width, height), detail=_PNG_CHANNELS[colour]), b"".join(pieces)


def _pngs(form: _Form, bodies: list[bytes]) -> GreyArray | None:
    if len(bodies) < _FEWEST_PNGS:
        return None
    from facescale.kernels import pixels

    (width, height), channels = form.size, form.detail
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


def _jpeg_form(data: bytes) -> _Form | None:
    """The form of a baseline file in grey or YCbCr that has one scan, no restarts and no orientation."""
    start, frame = 2, 0
    while (segment := struct.unpack_from(">BBH", data, start))[:2] != (0xFF, 0xDA):
        if segment[:2] == (0xFF, 0xC0):
            frame = start
        elif segment[0] != 0xFF or segment[1] not in _JPEG_IDLE:
            return None
        start += 2 + segment[2]
    bits, height, width, count = struct.unpack_from(">BHHB", data, frame + 4)
    components = data[frame + 10 : frame + 10 + 3 * count]
    if not frame or bits != 8 or data[start + 4] != count:
        return None
    if count == 1:
        unit = 8, 8
    elif components[::3] == b"\1\2\3" and components[4::3] == b"\x11\x11" and components[1] in b"\x11\x21\x12\x22":
        unit = 8 * (components[1] >> 4), 8 * (components[1] & 15)
    else:
        return None
    return _Form(_jpegs, (width, height), data[: start + 2 + segment[2]], (frame, start, unit))


def _jpegs(form: _Form, scans: list[Any]) -> GreyArray | None:
    """A file's scan starts afresh just as a restart interval does, so files with one header join into a tall image."""
    if any(map(_JPEG_MARKER.search, scans)) or any(scan[-1:] in (b"", b"\xff") for scan in scans):
        return None  # a stray marker could move the later faces
    (width, height), header, (frame, scan, unit) = form.size, form.header, form.detail
    columns, rows = -(-width // unit[0]), -(-height // unit[1])
    padded, strips = rows * unit[1], []
    for run in runs(len(scans), _JPEG_TALLEST // padded):
        tall, interval = padded * (run.stop - run.start), struct.pack(">HHH", 0xFFDD, 4, columns * rows)
        pieces = [header[: frame + 5], tall.to_bytes(2), header[frame + 7 : scan], interval, header[scan:]]
        for number, body in enumerate(scans[run]):
            pieces += body, (0xFFD0 + number % 8).to_bytes(2)
        pieces[-1] = b"\xff\xd9"
        try:
            image = Image.frombytes("L", (width, tall), b"".join(pieces), "jpeg", "L", "")
        except ValueError:
            return None
        strips.append(np.asarray(image).reshape(-1, padded, width)[:, :height])
    return strips[0] if len(strips) == 1 else np.concatenate(strips)
