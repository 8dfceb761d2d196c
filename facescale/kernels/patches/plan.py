"""Share a face's pixels among the estimators, and apply them to many faces."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from facescale.kernels.arrays import BoolArray, FloatArray, GreyArray, IndexArray, float_tile, grey_levels, runs
from facescale.kernels.patches.layout import LANES, Layout, Place
from facescale.kernels.patches.linear import Linear, Whole
from facescale.kernels.patches.measurements import Measurement
lazy from facescale.kernels.patches.mixture import Mixture

_WITNESSES = 8  # places that judge how a face was measured
_NEAR, _FAR = 5, 16  # between these distances from a visible pixel, the whole face takes over from the patches
_FADING = 8  # pixels
_TILE = 512  # faces at a time, which stay in the cache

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
    if (unseen := missing & (total == 0)).any():  # patches fade out before their reach ends, or that would be a seam
        fading = 1 - distance_transform_edt(~unseen.reshape(visible.shape)).ravel() / _FADING
        far = np.maximum(far, fading * missing)
    scale = (1 - far) / np.where(total > 0, total, 1)
    places = [place._replace(weights=place.weights * scale[place.pixels]) for place in places]
    return [place for place in places if place.weights.any()], far


@dataclass(frozen=True, eq=False)
class Plan:
    """Everything that a job needs from a prior."""

    area: int
    cells: Sequence[Linear]  # which share no pixel
    mixtures: Sequence[Mixture]
    whole: Whole | None

    def restore(self, values: NDArray[Any], uncertainty: bool = False) -> GreyArray:
        """(measurement, face) gives (pixel, face): the estimate, or else its standard deviation.

        Pixels that the plan does not estimate are 0.
        """
        levels = self._levels(values)
        order, out, done = np.argsort(levels, kind="stable"), np.zeros((self.area, len(levels)), np.uint8), 0
        values = values.take(order, axis=1) if levels.any() else values
        for level, count in enumerate(np.bincount(levels).tolist()):
            for run in runs(count, _TILE):
                faces, length = slice(done + run.start, done + run.stop), run.stop - run.start
                tile = float_tile(values[:, faces], LANES if self.mixtures and not self.whole else _TILE)
                if self.mixtures or self.whole or uncertainty:
                    out[:, faces] = grey_levels(self._summed(tile, level, uncertainty))[:, :length]
                else:
                    for cell in self.cells:
                        out[cell.pixels, faces] = grey_levels(cell.estimate(tile))[:, :length].astype(np.uint8)
            done += count
        return out.take(np.argsort(order), axis=1) if levels.any() else out

    def _summed(self, tile: FloatArray, level: int, uncertainty: bool) -> FloatArray:
        total = np.zeros((self.area, tile.shape[1]), np.float32)
        for mixture in self.mixtures:
            mixture.add(tile, level, uncertainty, total)
        linear = [(cell, cell.estimate) for cell in self.cells]
        for piece, estimate in linear + ([(self.whole.inner, self.whole.estimate)] if self.whole else []):
            total[piece.pixels] += piece.variances[:, None] if uncertainty else estimate(tile)
        return np.sqrt(total) if uncertainty else total

    def _levels(self, values: NDArray[Any]) -> IndexArray:
        """Which guess explains each face best."""
        levels = np.zeros(values.shape[1], np.intp)
        if self.mixtures and len(self.mixtures[0].levels) > 1:
            # Steps of the golden ratio spread the witnesses over both rows and columns.
            witnesses = np.unique((np.arange(1, 1 + _WITNESSES) * 0.618034 % 1 * len(self.mixtures)).astype(int))
            for run in runs(len(levels), _TILE):
                tile = float_tile(values[:, run], LANES)
                scores = sum(self.mixtures[number].likelihoods(tile) for number in witnesses)
                levels[run] = np.argmax(scores, axis=0)[: run.stop - run.start]
        return levels
