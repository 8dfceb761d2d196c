"""The grid, and whole images fitted to it."""

import numpy as np
from PIL import Image

from facescale.errors import InputError
from facescale.kernels.arrays import GreyArray, IndexArray, Size, transposed
from facescale.sources.decoding import GAP, BadImageError, picture

LARGEST_GRID = 256 * 256
NEUTRAL = 128  # in all three planes, for a face that has no colour
MANY = 4096  # faces in a job that repay the time that Numba takes to load


def shown(size: Size) -> str:
    return f"{size[0]}x{size[1]}"


def parse_size(size: object) -> Size | None:
    """A grid from `"74x90"` or `(74, 90)`."""
    if size is None:
        return None
    try:
        sides = size.lower().replace("×", "x").split("x") if isinstance(size, str) else size
        width, height = (int(str(side)) for side in sides)  # type: ignore[attr-defined]
    except TypeError, ValueError:
        raise InputError(f"--size is {size!r}. Give the width and height in pixels, such as 74x90.") from None
    if min(width, height) < 1 or width * height > LARGEST_GRID:
        raise InputError(f"--size {shown((width, height))} is outside 1x1 to 256x256 pixels in area. Try 74x90.")
    return width, height


def own_grid(size: Size, source: object) -> Size:
    """The faces' own size, as their grid."""
    if size[0] * size[1] > LARGEST_GRID:
        raise InputError(f"{source} is {shown(size)}, more than 256x256 in area. Give a grid, such as --size 74x90.")
    return size


def decode(data: bytes, source: object) -> Image.Image:
    """An upright, 8-bit grey image."""
    try:
        return picture(data, source).image
    except BadImageError as error:
        raise InputError(f"Cannot read the image {source}: {error}. Mend it, and run the command again.") from error


def chroma(image: Image.Image) -> list[Image.Image]:
    """The red, green and blue planes. Cb and Cr in 8 bits could not give a pixel's colour back exactly."""
    return list(image.split())


def if_coloured(planes: GreyArray) -> GreyArray | None:
    return planes if (planes != planes[:, :1]).any() else None


def centre(whole: Size, size: Size) -> tuple[int, int, int, int]:
    """The left, top, right and bottom of the largest centred box of the grid's shape, in whole pixels."""
    scale = min(whole[0] / size[0], whole[1] / size[1])
    width, height = max(1, round(size[0] * scale)), max(1, round(size[1] * scale))
    left, top = (whole[0] - width) // 2, (whole[1] - height) // 2
    return left, top, left + width, top + height


def fit_all(images: GreyArray, size: Size, many: bool = False) -> GreyArray:
    """Centre-crop (face, y, x) to the grid's shape, and resize. `many` picks the faster of two equal ways."""
    left, top, right, bottom = centre((images.shape[2], images.shape[1]), size)
    images = images[:, top:bottom, left:right]
    if images.shape[:0:-1] == size:
        return images
    gentle = max(images.shape[2] / size[0], images.shape[1] / size[1]) < 2 * GAP
    if many and gentle:
        from facescale.kernels.pixels import resized

        return resized(images, size)
    result = np.empty((len(images), size[1], size[0]), np.uint8)
    for face, image in enumerate(map(Image.fromarray, images)):
        # Pillow's versions differ in which side they resize first, and the rounding between the two shows it.
        narrow = image.resize((size[0], image.height), Image.Resampling.LANCZOS) if gentle else image
        result[face] = np.asarray(narrow.resize(size, Image.Resampling.LANCZOS, reducing_gap=GAP))
    return result


def pixel_major(faces: GreyArray, pixels: IndexArray | None) -> GreyArray:
    """These pixels of (face, y, x), or else all, as (pixel, face)."""
    if faces.strides[0] == 1:
        values = faces.transpose(1, 2, 0).reshape(-1, len(faces))
        return values if pixels is None else values[pixels]
    rows = faces.reshape(len(faces), -1)
    return transposed(rows if pixels is None else rows.take(pixels, axis=1))
