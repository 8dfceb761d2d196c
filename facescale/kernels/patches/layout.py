"""Where the patches lie on a grid, and how their estimates are joined."""

import functools
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from facescale.kernels.arrays import FloatArray, IndexArray, Size

LANES = 64
"""Faces in one matrix product."""


class Place(NamedTuple):
    """One use of a patch's classes."""

    patch: int
    window: IndexArray  # (y, x): the pixels that the classes describe
    inside: IndexArray  # which of the window's pixels are estimated
    weights: FloatArray  # of those estimates; a pixel's weights sum to 1 over all places

    @property
    def pixels(self) -> IndexArray:
        return self.window.ravel()[self.inside]


def hann(length: int) -> FloatArray:
    return np.sin(np.pi * (np.arange(length) + 0.5) / length) ** 2


@dataclass(frozen=True)
class Layout:
    """Square patches, row by row. The last of a row or column is moved back to end with the grid.

    A tuned layout holds only the left half, which also serves the right half as its mirror image.
    Each of its patches lies in a window that is wider, so that measurements around the patch count too.
    """

    size: Size
    patch: int
    overlap: int
    blend: bool
    tuned: bool

    @property
    def shape(self) -> tuple[int, int]:
        """A patch's (height, width)."""
        return min(self.patch, self.size[1]), min(self.patch, self.size[0])

    @property
    def window(self) -> tuple[int, int]:
        side = self.patch + min(self.patch, 16) * self.tuned
        return min(side, self.size[1]), min(side, self.size[0])

    @functools.cached_property
    def corners(self) -> list[tuple[int, int]]:
        """Each patch's (top, left)."""
        bottom, right, step = self.size[1] - self.shape[0], self.size[0] - self.shape[1], self.patch - self.overlap
        right //= 1 + self.tuned
        return [(y, x) for y in [*range(0, bottom, step), bottom] for x in [*range(0, right, step), right]]

    def box(self, patch: int) -> tuple[slice, slice]:
        """The rows and columns of a patch's window."""
        (top, left), (height, width) = self.corners[patch], self.window
        top = min(max(top - (height - self.shape[0]) // 2, 0), self.size[1] - height)
        left = min(max(left - (width - self.shape[1]) // 2, 0), self.size[0] - width)
        return slice(top, top + height), slice(left, left + width)

    def inside(self, patch: int) -> IndexArray:
        """The patch's own pixels among those of its window, as (y, x)."""
        (top, left), (rows, columns) = self.corners[patch], self.box(patch)
        numbers = np.arange(np.prod(self.window)).reshape(self.window)
        return numbers[top - rows.start :, left - columns.start :][: self.shape[0], : self.shape[1]]

    def places(self) -> list[Place]:
        grid = np.arange(self.size[0] * self.size[1]).reshape(self.size[::-1])
        taper = np.outer(*map(hann, self.shape)).ravel()
        weights = taper if self.tuned or not self.blend else np.ones_like(taper)
        places = [
            Place(patch, side[self.box(patch)], self.inside(patch).ravel(), weights)
            for patch, (_, left) in enumerate(self.corners)
            for side in [grid, grid[:, ::-1]][: 1 + (self.tuned and 2 * left + self.shape[1] != self.size[0])]
        ]
        if not self.blend:  # a pixel goes to the patch in which it lies most centrally
            best, owner = np.zeros(grid.size), np.zeros(grid.size, int)
            for number, place in enumerate(places):
                won = taper > best[place.pixels]
                best[place.pixels[won]], owner[place.pixels[won]] = taper[won], number
            places = [place._replace(weights=1.0 * (owner[place.pixels] == n)) for n, place in enumerate(places)]
        total = np.zeros(grid.size)
        for place in places:
            total[place.pixels] += place.weights
        return [place._replace(weights=place.weights / total[place.pixels]) for place in places]
