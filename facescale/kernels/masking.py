"""What a model reads, and how it encodes and reconstructs, when some pixels are hidden."""

import functools
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from facescale.kernels.appearance import Appearance
from facescale.kernels.arrays import BoolArray, FloatArray, GreyArray, IndexArray
from facescale.kernels.calibration import Curve
from facescale.kernels.eigenfaces import Eigenfaces
from facescale.kernels.encoding import Encoder
from facescale.kernels.interpolation import least_squares_map, nearest_free
from facescale.kernels.screening import Screen
from facescale.kernels.search.space import Distance, all_distances

_MOST = 1536  # visible pixels that are read; those far from every hidden one would add little
_DRAWS = 256
_DOUBT = 4  # by this much a real face may seem less likely than the drawn ones that a masked screen knows


class View(NamedTuple):
    """A way to read a face."""

    encoder: Encoder
    screen: Screen | None

    def __call__(self, values: GreyArray, integers: bool) -> tuple[FloatArray, BoolArray]:
        """From the encoder's pixels, as (pixel, face): each image's vector, and whether it is a face."""
        vectors = self.encoder.encode(values, integers)
        if self.screen is None:
            return vectors, (values != values[0]).any(axis=0) | (len(values) == 1)
        return vectors, self.screen.passes(
            values[self.encoder.pixels.searchsorted(self.screen.encoder.pixels)], integers
        )


def substitutes(method: str, pixels: IndexArray, visible: BoolArray, hidden: IndexArray | None = None) -> IndexArray:
    """The visible pixels that stand in for a model's own, ascending. `visible` is (y, x).

    The tuned method takes those nearest to the `hidden` pixels that it must recover.
    """
    seen = visible.ravel()[pixels]
    if method == "pca" or (method == "bpim" and visible.sum() <= len(pixels)):
        return np.flatnonzero(visible)
    if method == "bpim":  # section 3.4
        return np.sort(nearest_free(np.stack(np.divmod(np.r_[pixels[seen], pixels[~seen]], visible.shape[1])), visible))
    if visible.sum() <= _MOST:
        return np.flatnonzero(visible)
    from scipy.ndimage import distance_transform_edt

    others = np.ones(visible.size, bool)
    others[pixels[~seen] if hidden is None else hidden] = False
    remoteness = distance_transform_edt(others.reshape(visible.shape)).ravel()
    remoteness += np.random.default_rng(0).random(visible.size)  # ties must not favour the top of the face
    remoteness[pixels], remoteness[~visible.ravel()] = 0, np.inf
    return np.sort(np.argsort(remoteness)[: max(_MOST, seen.sum())])


def coefficient_map(
    method: str, metric: str, faces: Eigenfaces, components: int, pixels: IndexArray, appearance: Appearance | None
) -> FloatArray:
    """B for eigenface coefficients: by optimal recovery if `method` is tuned, or else by least squares."""
    head = faces.vectors[:components]
    if method == "tuned" and appearance is not None:
        matrix = appearance.recovery(np.arange(head.shape[1]), pixels, head.astype(np.float32))
    else:
        matrix = least_squares_map(head, pixels)
    return matrix / np.sqrt(faces.variances[:components, None]) if metric == "mahalanobis" else matrix


@dataclass(frozen=True, eq=False)
class Masker:
    """Makes a model's view through any mask."""

    method: str
    metric: str
    distance: Distance
    view: View
    allowed: BoolArray
    faces: Eigenfaces | None  # for the published methods
    appearance: Appearance
    centres: FloatArray  # (pixel, table): the mean of each feature

    def through(self, visible: BoolArray) -> View:
        own, screen = self.view
        if visible.ravel()[own.pixels].all():
            return self.view
        pixels = substitutes(self.method, own.pixels, visible & self.allowed)
        if self.faces is None:
            # The same weights recover each table's features, and B is folded into them.
            count, tables = len(own.scales), own.tables.shape[1]
            rows = own.matrix.reshape(count, -1, tables).swapaxes(1, 2).reshape(count * tables, -1).astype(np.float32)
            matrix = self.appearance.recovery(own.pixels, pixels, rows)
            matrix = matrix.reshape(count, tables, -1).swapaxes(1, 2).reshape(count, -1)
        else:
            matrix = coefficient_map(self.method, self.metric, self.faces, len(own.scales), pixels, None)
        encoder = Encoder.rounding(matrix, pixels, self.centres[pixels].ravel(), own.tables)
        return View(encoder, screen and self._screen(screen, pixels))

    def _screen(self, screen: Screen, read: IndexArray) -> Screen | None:
        if np.isin(screen.encoder.pixels, read).all():
            return screen
        if len(read) < len(screen.encoder.pixels):
            return None
        size, free = self.appearance.size, np.zeros(self.allowed.size, bool)
        free[read] = True
        points = np.stack(np.divmod(screen.encoder.pixels, size[0]))
        pixels = np.sort(nearest_free(points, free.reshape(self.allowed.shape)))
        fitted = Screen.fitted(self._draws[pixels], pixels, size)
        return fitted.refusing(screen.limits * [1, 1, 0.25] - [_DOUBT, _DOUBT, 0])

    @functools.cached_property
    def _draws(self) -> GreyArray:
        return self.appearance.draws(2 * _DRAWS, np.arange(self.allowed.size))

    @functools.cached_property
    def _enrolled(self) -> FloatArray:
        return self.view.encoder.encode(self._draws[self.view.encoder.pixels, _DRAWS:])

    def _curve(self, view: View) -> Curve | None:
        probes = view.encoder.encode(self._draws[view.encoder.pixels, :_DRAWS])
        return Curve.of_pairs(all_distances(self.distance, probes, self._enrolled).ravel())

    @functools.cached_property
    def _plain_curve(self) -> Curve | None:
        return self._curve(self.view)

    def shrinkage(self, view: View, fpir: float, enrolled: int) -> float:
        """By what factor a mask moves the threshold, judged on faces drawn from the model's class."""
        if view is self.view:
            return 1
        masked, plain = self._curve(view), self._plain_curve
        return masked.threshold(fpir, enrolled) / plain.threshold(fpir, enrolled) if masked and plain else np.nan
