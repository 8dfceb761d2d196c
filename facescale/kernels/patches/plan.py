"""Share a face's pixels among the estimators, and apply them to many faces."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from facescale.kernels.arrays import BoolArray, FloatArray, GreyArray, IndexArray, runs
from facescale.kernels.patches.layout import LANES, Layout, Place
from facescale.kernels.patches.linear import Linear, Whole
from facescale.kernels.patches.measurements import Measurement

if TYPE_CHECKING:
    from facescale.kernels.patches.mixture import Mixture

NOISES = (0.0, 3.0, 6.0, 12.0)
"""The deviations of noise, in grey levels, among which each small face's likelihood chooses."""

_DOUBT = 0.0
_WITNESSES = 8  # places that judge a face's noise
_NEAR, _FAR = 3, 12  # between these distances from a visible pixel, the whole face takes over from the patches
_TILE = 256  # faces at a time, which stay in the cache

Shares = tuple[list[Place], FloatArray]
"""The places that have work, and each pixel's weight for the estimate from the whole face."""


def for_upscaling(layout: Layout, measurement: Measurement) -> Shares:
    """Patches serve if each can see a functional, and each functional is seen. Otherwise the whole face does."""
    places, area = layout.places(), layout.size[0] * layout.size[1]
    held = [measurement.held(place.window) for place in places]
    if all(map(len, held)) and len(np.unique(np.concatenate(held))) == len(measurement.held(np.arange(area))):
        return [place for place in places if place.weights.any()], np.zeros(area)
    return [], np.ones(area)


def for_filling(layout: Layout, visible: BoolArray) -> Shares:
    """A patch counts for less at a pixel, the farther that is from the visible pixels of its window."""
    from scipy.ndimage import distance_transform_edt

    missing, places, total = ~visible.ravel(), [], np.zeros(visible.size)
    for place in layout.places():
        if not missing[place.window].all() and missing[place.pixels].any():
            distance = distance_transform_edt(missing[place.window]).ravel()[place.inside]
            places.append(place._replace(weights=place.weights * missing[place.pixels] / distance.clip(1) ** 4))
            total[place.pixels] += places[-1].weights
    far = ((distance_transform_edt(~visible).ravel() - _NEAR) / (_FAR - _NEAR)).clip(0, 1)
    far[missing & (total == 0)] = 1
    scale = (1 - far) / np.where(total > 0, total, 1)
    places = [place._replace(weights=place.weights * scale[place.pixels]) for place in places]
    return [place for place in places if place.weights.any()], far


def _grey(levels: FloatArray) -> FloatArray:
    """Ready to be cast, which rounds down."""
    levels += 0.5
    return levels.clip(0, 255, out=levels)


@dataclass(frozen=True, eq=False)
class Plan:
    """Everything that a job needs from a prior."""

    area: int
    cells: Sequence[Linear]  # which share no pixel
    mixtures: Sequence["Mixture"]
    whole: Whole | None

    def restore(self, values: NDArray[Any], uncertainty: bool = False) -> GreyArray:
        """(measurement, face) gives (pixel, face): the estimate, or else its standard deviation.

        Pixels that the plan does not estimate are 0.
        """
        out = np.zeros((self.area, values.shape[1]), np.uint8)
        for level, faces in self._by_noise(values):
            tile = _tile(values[:, faces], LANES if self.mixtures and not self.whole else _TILE)
            count = faces.stop - faces.start if isinstance(faces, slice) else len(faces)
            if self.mixtures or self.whole or uncertainty:
                out[:, faces] = _grey(self._summed(tile, level, uncertainty))[:, :count]
            else:
                for cell in self.cells:
                    out[cell.pixels, faces] = _grey(cell.estimate(tile))[:, :count].astype(np.uint8)
        return out

    def _summed(self, tile: FloatArray, level: int, uncertainty: bool) -> FloatArray:
        total = np.zeros((self.area, tile.shape[1]), np.float32)
        for mixture in self.mixtures:
            mixture.add(tile, level, uncertainty, total)
        linear = [(cell, cell.estimate) for cell in self.cells]
        for piece, estimate in linear + ([(self.whole.inner, self.whole.estimate)] if self.whole else []):
            total[piece.pixels] += piece.variances[:, None] if uncertainty else estimate(tile)
        return np.sqrt(total) if uncertainty else total

    def _by_noise(self, values: NDArray[Any]) -> Iterator[tuple[int, slice | IndexArray]]:
        """Tiles of faces that have one level of noise."""
        tiles = runs(values.shape[1], _TILE)
        if not self.mixtures or len(self.mixtures[0].levels) == 1:
            yield from ((0, faces) for faces in tiles)
            return
        levels = np.concatenate([self._levels(_tile(values[:, faces], LANES)) for faces in tiles])[: values.shape[1]]
        for level in np.unique(levels):
            faces = np.flatnonzero(levels == level)
            yield from ((level, faces[run]) for run in runs(len(faces), _TILE))

    def _levels(self, tile: FloatArray) -> IndexArray:
        witnesses = self.mixtures[:: -(-len(self.mixtures) // _WITNESSES)]
        scores = np.mean([mixture.likelihoods(tile) for mixture in witnesses], axis=0)
        return np.argmax(scores - _DOUBT * np.arange(len(scores))[:, None], axis=0)


def _tile(values: NDArray[Any], multiple: int) -> FloatArray:
    tile = np.zeros((len(values), values.shape[1] + -values.shape[1] % multiple), np.float32)
    tile[:, : values.shape[1]] = values
    return tile
