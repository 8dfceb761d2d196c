"""Cut one face out of a picture and put it on the grid, with anti-aliasing.

Coordinates here are Pillow's: pixel 0 covers 0 to 1.
"""

import math
from dataclasses import dataclass

import numpy as np
from PIL import Image

from facescale.kernels.arrays import FloatArray, GreyArray, Size
from facescale.sources.decoding import GAP, BadImageError, Picture
from facescale.sources.geometry import Geometry
from facescale.sources.images import centre, fit_all, shown

_MOST_STRETCH = 4  # between the two axes of a face that three landmarks give
_FARTHEST = 1e6  # pixels from the origin
_APRON = 3  # pixels that interpolation reads beyond the face


@dataclass(frozen=True)
class Box:
    """A box in whole pixels, or else the whole image. It is centre-cropped to the grid's shape."""

    size: Size
    edges: tuple[int, int, int, int] | None = None
    many: bool = False

    def _kept(self, whole: Size) -> tuple[int, int, int, int]:
        x, y, far_x, far_y = self.edges or (0, 0, *whole)
        left, top, right, bottom = centre((far_x - x, far_y - y), self.size)
        return x + left, y + top, x + right, y + bottom

    def reduction(self, whole: Size) -> float:
        left, top, right, bottom = self._kept(whole)
        return min((right - left) / self.size[0], (bottom - top) / self.size[1])

    def cut(self, picture: Picture) -> GreyArray:
        left, top, right, bottom = self._kept(picture.size)
        if min(left, top) < 0 or right > picture.size[0] or bottom > picture.size[1]:
            across, down = (right - left) / self.size[0], (bottom - top) / self.size[1]
            return Warp(self.size, np.array([[across, 0, left], [0, down, top]])).cut(picture)
        if picture.factor == 1:
            plane = picture.image.crop((left, top, right, bottom)) if self.edges else picture.image
            return fit_all(np.asarray(plane)[None], self.size, self.many)[0]
        x, y, far_x, far_y = (np.add((left, top, right, bottom), picture.shift * 2) / picture.factor).tolist()
        return np.asarray(picture.image.resize(self.size, Image.Resampling.LANCZOS, (x, y, far_x, far_y), GAP))


@dataclass(frozen=True, eq=False)
class Warp:
    size: Size
    matrix: FloatArray  # takes (x, y, 1) on the grid to (x, y) in the whole image

    def reduction(self, whole: Size) -> float:
        return float(np.linalg.norm(self.matrix[:, :2], -2))

    def cut(self, picture: Picture) -> GreyArray:
        """Sample at least as finely as the image's own pixels, then reduce with Lanczos. Edges are repeated."""
        (width, height), image = self.size, picture.image
        middle = self.matrix @ (width / 2, height / 2, 1)
        if (middle < 0).any() or (middle > picture.size).any():
            raise BadImageError(f"its face lies outside the image, which is {shown(picture.size)}")
        matrix = (self.matrix + np.outer(picture.shift, (0, 0, 1))) / picture.factor
        factor = max(1, int(self.reduction(picture.size) / picture.factor / GAP))
        corners = matrix @ [[0, width, 0, width], [0, 0, height, height], [1, 1, 1, 1]]
        near = np.floor(corners.min(axis=1)).astype(int) - _APRON * factor
        far = np.ceil(corners.max(axis=1)).astype(int) + _APRON * factor
        start, stop = np.maximum(near, 0), np.minimum(far, image.size)
        region = np.asarray(image.reduce(factor, (*start.tolist(), *stop.tolist())), np.float32)
        before, after = -((near - start) // factor), -((stop - far) // factor)
        region = np.pad(region, [(before[1], after[1]), (before[0], after[0])], "edge")
        matrix = (matrix - np.outer(start - before * factor, (0, 0, 1))) / factor
        fine = math.ceil(np.linalg.norm(matrix[:, :2], 2) - 1e-6) or 1
        steps = (matrix / (fine, fine, 1)).ravel().tolist()
        face = Image.fromarray(region).transform(
            (width * fine, height * fine), Image.Transform.AFFINE, steps, Image.Resampling.BICUBIC
        )
        return np.asarray(face.resize(self.size, Image.Resampling.LANCZOS)).round().clip(0, 255).astype(np.uint8)


def widened(box: FloatArray, margin: float) -> tuple[int, int, int, int]:
    """A box's left, top, right and bottom, with `margin` times its width and height added on each side."""
    if not (np.abs(box) < _FARTHEST).all():
        raise BadImageError("it has no face box")
    extra = (box[2:] - box[:2]) * margin
    left, top, right, bottom = np.floor(np.r_[box[:2] - extra, box[2:] + extra] + 0.5).astype(int).tolist()
    if min(right - left, bottom - top) < 2:
        raise BadImageError("its face box is under 2 pixels across, and boxes must be in pixels")
    return left, top, right, bottom


def aligning(points: FloatArray, template: FloatArray) -> FloatArray:
    """The map that takes the template to the points: exact for two or three, and the nearest similarity for five."""
    if not (np.abs(points) < _FARTHEST).all():
        raise BadImageError("it lacks some landmarks")
    found, wanted = ((xy[: len(points)] + 0.5) @ (1, 1j) for xy in (points, template))
    if abs(found[1] - found[0]) < 2:
        raise BadImageError("its eyes are under 2 pixels apart, and landmarks must be in pixels")
    # Some tools mean the person's left, and others the viewer's. A face is never mirrored to suit them.
    for pair, beyond, sign in ([0, 1], found[2:], 1), ([3, 4], found[:2], -1):
        if pair[1] < len(found):
            left, right = found[pair]
            if (sign * ((beyond.mean() - left) / (right - left or 1)).imag if len(beyond) else (right - left).real) < 0:
                found[pair] = right, left
    if len(found) == 3:
        matrix = np.linalg.lstsq(np.c_[wanted.real, wanted.imag, np.ones(3)], np.c_[found.real, found.imag])[0].T
        if not np.linalg.cond(matrix[:, :2]) < _MOST_STRETCH:
            raise BadImageError("its eyes and nose do not form a face")
        return matrix
    turn, shift = np.linalg.lstsq(np.c_[wanted, np.ones(len(wanted))], found)[0]
    return np.array([[turn.real, -turn.imag, shift.real], [turn.imag, turn.real, shift.imag]])


def cutter(geometry: Geometry, marks: FloatArray | None, size: Size, many: bool) -> Box | Warp:
    """`marks` is one face's box, or its landmarks as x, y, x, y and so on."""
    if marks is None:
        return Box(size, None, many)
    if geometry.template is None:
        return Box(size, widened(marks, geometry.margin), many)
    return Warp(size, aligning(marks.reshape(-1, 2), geometry.template))
