"""Decode one image of any kind that Pillow reads, upright and in 8 bits."""

import contextlib
import functools
import io
import struct
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from PIL import ExifTags, Image, JpegImagePlugin

from facescale.errors import InputError
from facescale.kernels.arrays import Size
from facescale.sources.levels import RangeError, levels
from facescale.sources.plain import JPEG
from facescale.store.png import PNG

MOST_PIXELS, MOST_JPEG_PIXELS = 175_000_000, 250_000_000  # a JPEG file need not be decoded at full size
MOST_BYTES = 1 << 30
GAP = 3  # quick reductions leave at least this factor to Lanczos, which then hides their aliasing

_BACKGROUND = 255  # what shows through transparent pixels
_COMMON = {".png", ".jpg", ".jpeg", ".pgm", ".bmp", ".heic", ".heif", ".avif", ".jxl"}
_NOT_PICTURES = {"PDF", "HDF5", "MPEG", "EPS", "BUFR", "GRIB", "WMF"}
_HEIC = tuple(b"ftyp" + brand for brand in (b"heic", b"heix", b"heim", b"heis", b"hevc", b"mif1", b"msf1"))
_FAILURES = (OSError, ValueError, SyntaxError, EOFError, RuntimeError, LookupError, TypeError, struct.error)
_TURNS = {  # by EXIF orientation: the turn, and whether it reverses the upright x and y
    2: (Image.Transpose.FLIP_LEFT_RIGHT, True, False),
    3: (Image.Transpose.ROTATE_180, True, True),
    4: (Image.Transpose.FLIP_TOP_BOTTOM, False, True),
    5: (Image.Transpose.TRANSPOSE, False, False),
    6: (Image.Transpose.ROTATE_270, True, False),
    7: (Image.Transpose.TRANSVERSE, True, True),
    8: (Image.Transpose.ROTATE_90, False, True),
}


class BadImageError(Exception):
    """Why one image gives no face. `--skip-bad` passes over these."""


class Picture(NamedTuple):
    """An upright image, perhaps reduced. The point p of the whole image is at (p + shift) / factor."""

    image: Image.Image
    size: Size  # of the whole image
    factor: int = 1
    shift: Size = (0, 0)


@functools.cache
def _other_extensions() -> set[str]:
    return {extension for extension, form in Image.registered_extensions().items() if form not in _NOT_PICTURES}


def has_image_name(path: str) -> bool:
    extension = path[path.rfind(".") :].lower()
    return extension in _COMMON or extension in _other_extensions()


def is_image(head: bytes, whole: Callable[[], bytes]) -> bool:
    """Whether a file is an image, even a damaged one. Few files need more than their first 16 bytes."""
    if head.startswith((PNG, JPEG)) or head.startswith(_HEIC, 4):
        return True
    Image.init()
    with contextlib.suppress(BadImageError, *_FAILURES):
        tests = (test for form, (_, test) in Image.OPEN.items() if test and form not in _NOT_PICTURES)
        return len(head) > 15 and any(test(head[:16]) for test in tests) and bool(_opened(whole()))
    return False


def _opened(data: bytes) -> Image.Image:
    if data.startswith(_HEIC, 4) and b"avif" not in data[:32]:
        try:
            import pillow_heif
        except ImportError:
            raise BadImageError("HEIC images need an extra: pip install '.[heic]'") from None
        pillow_heif.register_heif_opener()
    most = MOST_JPEG_PIXELS if data.startswith(JPEG) else MOST_PIXELS
    try:
        image = (JpegImagePlugin.JpegImageFile if data.startswith(JPEG) else Image.open)(io.BytesIO(data))
    except Image.UnidentifiedImageError:
        raise BadImageError("it is not in a known image format" if data else "it is empty") from None
    except Image.DecompressionBombError:
        image = None
    if image is None or image.width * image.height > most:
        raise BadImageError(f"it has more than the limit of {most:,} pixels")
    if image.format in _NOT_PICTURES:
        raise BadImageError(f"it is {image.format} data, not an image")
    if image.format == "TIFF" and getattr(image, "is_animated", False):
        first = image.size
        image.seek(1)
        if image.size == first:  # a smaller page is a preview
            raise BadImageError("it has several pages, and each face needs a file of its own")
        image.seek(0)
    return image  # type: ignore[no-any-return]


def is_grey(data: bytes) -> bool:
    """Whether an image's header shows that it has no colour."""
    with contextlib.suppress(*_FAILURES):
        return Image.getmodebase(_opened(data).mode) == "L"
    return False


def picture(
    data: bytes,
    source: object,
    white: float | None = None,
    colour: bool = False,
    reduction: Callable[[Size], float] = lambda size: 1,
) -> Picture:
    """In grey, or else RGB. `reduction` tells, from the upright size, how far the image will be reduced."""
    try:
        image, factor = _opened(data), 1
        if image.format != "JPEG":
            image.load()  # some formats turn themselves upright here
        orientation = image.getexif().get(ExifTags.Base.Orientation, 1)
        turn, *reverses = _TURNS.get(orientation, (None, False, False))
        stored = image.size
        size = stored[::-1] if orientation in (5, 6, 7, 8) else stored
        if image.format == "JPEG":
            image.decodermaxblock = len(data)  # type: ignore[attr-defined]  # one call, without the GIL
            wanted = max(1, int(reduction(size) / GAP))
            drafted = image.draft(None if colour else "L", (max(1, stored[0] // wanted), max(1, stored[1] // wanted)))
            factor = round(stored[0] / drafted[1][2]) if drafted else 1
        image.load()
        image = _in_8_bits(image, white) if image.mode[0] in "IF" else image
        image = rgb(image) if colour else grey(image)
    except RangeError as error:
        raise InputError(f"{source} {error}") from None
    except _FAILURES as error:
        raise BadImageError(str(error).rstrip(".") or "it is damaged") from error
    shift = -size[0] % factor * reverses[0], -size[1] % factor * reverses[1]
    return Picture(image if turn is None else image.transpose(turn), size, factor, shift)


def _in_8_bits(image: Image.Image, white: float | None) -> Image.Image:
    """Pillow would clip 16 bits to white, and fractions to black."""
    values = np.asarray(image)
    if not np.isfinite(values).all():
        raise BadImageError("it holds NaN or infinity")
    # Cameras put 10 or 12 bits in a 16-bit file. Only PGM says so, and Pillow then stretches them.
    if white is None and image.mode != "F" and (values.max() >= 1 << 12 or image.format == "PPM"):
        white = 65535
    return Image.fromarray(levels(values[None], white)[0])


def grey(image: Image.Image) -> Image.Image:
    if image.mode == "LAB":
        image = image.convert("RGB")
    if image.has_transparency_data:
        front = image.convert("RGBA")
        flat = Image.new("L", image.size, _BACKGROUND)
        flat.paste(front.convert("L"), mask=front.getchannel("A"))
        return flat
    return image if image.mode == "L" else image.convert("L")


def rgb(image: Image.Image) -> Image.Image:
    if Image.getmodebase(image.mode) == "L":
        return grey(image).convert("RGB")
    if image.has_transparency_data and image.mode != "LAB":
        return Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA")).convert("RGB")
    return image.convert("RGB")
