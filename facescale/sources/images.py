"""Turn an image of any kind into grey pixels on a grid."""

import io

import numpy as np
from PIL import Image, ImageOps

from facescale.errors import InputError
from facescale.kernels.arrays import GreyArray, Size

LARGEST_GRID = 256 * 256
NEUTRAL = 128  # the Cb and Cr of grey
_BACKGROUND = 255  # what shows through transparent pixels


def shown(size: Size) -> str:
    return f"{size[0]}x{size[1]}"


def parse_size(size: object) -> Size | None:
    """A grid from `"74x90"` or `(74, 90)`."""
    if size is None:
        return None
    try:
        sides = size.lower().replace("×", "x").split("x") if isinstance(size, str) else size
        width, height = (int(str(side)) for side in sides)  # type: ignore[attr-defined]
    except (TypeError, ValueError):
        raise InputError(f"--size is {size!r}. Give the width and height in pixels, such as 74x90.") from None
    if min(width, height) < 1 or width * height > LARGEST_GRID:
        raise InputError(f"--size {shown((width, height))} is outside 1x1 to 256x256 pixels in area. Try 74x90.")
    return width, height


def own_grid(size: Size, source: object) -> Size:
    """The faces' own size, as their grid."""
    if size[0] * size[1] > LARGEST_GRID:
        raise InputError(f"{source} is {shown(size)}, more than 256x256 in area. Give a grid, such as --size 74x90.")
    return size


def decode(data: bytes, source: object, *, colour: bool = False) -> Image.Image:
    """An upright, 8-bit grey image, or else one in RGB."""
    try:
        image: Image.Image = Image.open(io.BytesIO(data))
        ImageOps.exif_transpose(image, in_place=True)
        return rgb(image) if colour else grey(image)
    except Image.UnidentifiedImageError:
        cause = "it is not in a known image format" if data else "it is empty"
    except (OSError, ValueError, SyntaxError, EOFError, Image.DecompressionBombError) as error:
        cause = str(error).rstrip(".")
    raise InputError(f"Cannot read the image {source}: {cause}. Mend it or remove it, and run the command again.")


def grey(image: Image.Image) -> Image.Image:
    if image.mode.startswith("I"):  # Pillow would clip 16 bits to white
        return Image.fromarray(np.rint(np.asarray(image).clip(0, 65535) / 257).astype(np.uint8))
    if image.has_transparency_data:
        front = image.convert("RGBA")
        flat = Image.new("L", image.size, _BACKGROUND)
        flat.paste(front.convert("L"), mask=front.getchannel("A"))
        return flat
    return image if image.mode == "L" else image.convert("L")


def rgb(image: Image.Image) -> Image.Image:
    if Image.getmodebase(image.mode) == "L":
        return grey(image).convert("RGB")
    if image.has_transparency_data:
        return Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA")).convert("RGB")
    return image.convert("RGB")


def chroma(image: Image.Image) -> list[Image.Image]:
    """The Cb and Cr planes. Grey is exactly NEUTRAL, where Pillow's tables may be one below."""
    colours = np.asarray(image)
    planes = np.array(image.convert("YCbCr"))[..., 1:]
    planes[(colours[..., 0] == colours[..., 1]) & (colours[..., 1] == colours[..., 2])] = NEUTRAL
    return [Image.fromarray(planes[..., plane]) for plane in range(2)]


def if_coloured(planes: GreyArray) -> GreyArray | None:
    return planes if (planes != NEUTRAL).any() else None


def fitted(image: Image.Image, size: Size) -> GreyArray:
    """Centre-crop to the grid's shape, in whole pixels, and resize. Gives (y, x)."""
    if image.size != size:
        scale = min(image.width / size[0], image.height / size[1])
        width, height = max(1, round(size[0] * scale)), max(1, round(size[1] * scale))
        left, top = (image.width - width) // 2, (image.height - height) // 2
        image = image.crop((left, top, left + width, top + height)).resize(size, Image.Resampling.LANCZOS)
    return np.asarray(image)


def fit_all(images: GreyArray, size: Size) -> GreyArray:
    """Fit (face, y, x) to the grid."""
    if images.shape[:0:-1] == size:
        return images
    result = np.empty((len(images), size[1], size[0]), np.uint8)
    for face, image in enumerate(images):
        result[face] = fitted(Image.fromarray(image), size)
    return result
