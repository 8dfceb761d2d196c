"""Write small PNG files. Pillow's writer holds the GIL, and takes several times as long for each."""

import struct
from collections.abc import Mapping

import numpy as np
from isal import isal_zlib

from facescale.kernels.arrays import GreyArray

PNG = b"\x89PNG\r\n\x1a\n"
_AVERAGE = 3  # the row filter that suits photographs
_COLOUR_TYPES = {1: 0, 3: 2}  # by the number of channels


def _chunk(kind: bytes, data: bytes) -> bytes:
    return struct.pack(">I", len(data)) + kind + data + struct.pack(">I", isal_zlib.crc32(kind + data))


def png_files(images: GreyArray, texts: Mapping[str, str]) -> list[bytes]:
    """A file for each of (image, y, x, channel), grey or RGB, with these Latin-1 texts."""
    count, height, width, channels = images.shape
    rows = images.reshape(count, height, width * channels)
    guesses = np.zeros(rows.shape, np.uint16)
    guesses[:, 1:] = rows[:, :-1]
    guesses[:, :, channels:] += rows[:, :, :-channels]
    lines = np.full((count, height, 1 + width * channels), _AVERAGE, np.uint8)
    np.subtract(rows, (guesses >> 1).astype(np.uint8), out=lines[:, :, 1:])
    head = PNG + _chunk(b"IHDR", struct.pack(">IIBB3x", width, height, 8, _COLOUR_TYPES[channels]))
    head += b"".join(_chunk(b"tEXt", f"{key}\0{text}".encode("latin-1")) for key, text in texts.items())
    end = _chunk(b"IEND", b"")
    return [head + _chunk(b"IDAT", isal_zlib.compress(image.data.cast("B"), 1)) + end for image in lines]
