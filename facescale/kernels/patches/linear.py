"""Estimators that are one matrix: the paper's, and the whole face's for what no patch can see."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import scipy.sparse

from facescale.kernels.arrays import FloatArray, GreyArray, IndexArray, Size, runs
from facescale.kernels.eigenfaces import Eigenfaces
from facescale.kernels.patches.layout import Layout, Place
from facescale.kernels.patches.measurements import Measurement, slopes
from facescale.kernels.recovery import recovery_map, remaining_variance

_CELL = 8  # the side of the squares that are estimated by one product
_DIRECT = 1 << 24  # the most weights that a map from every functional to every pixel may have


class Linear(NamedTuple):
    """Some pixels from some measurements, with their blending weights."""

    rows: IndexArray
    pixels: IndexArray
    matrix: FloatArray  # (pixel, row)
    variances: FloatArray

    def estimate(self, values: FloatArray) -> FloatArray:
        return self.matrix @ values[self.rows]


class Whole(NamedTuple):
    """Like `Linear`, about the mean face, and by way of a few combinations of the measurements."""

    inner: Linear
    combine: FloatArray  # (combination, measurement)
    offset: FloatArray  # (pixel, 1)

    def estimate(self, values: FloatArray) -> FloatArray:
        return self.inner.estimate(self.combine @ values) + self.offset


def patch_sums(band: GreyArray, layout: Layout, patches: Sequence[int], top: int) -> FloatArray:
    """Each patch's S Sᵀ. `band` is (y, x, face), from the row `top`. The sums are whole numbers, and exact."""
    area = layout.shape[0] * layout.shape[1]
    sums = np.zeros((len(patches), area, area))
    for total, (rows, columns) in zip(sums, map(layout.box, patches), strict=True):
        firsts = np.zeros(area)
        for run in runs(band.shape[2], 1024):
            # About the middle grey, 1,024 products stay within the whole numbers of float32.
            values = np.subtract(band[rows.start - top : rows.stop - top, columns, run], 128, dtype=np.float32)
            values = values.reshape(area, -1)
            total += values @ values.T
            firsts += values.sum(axis=1)
        total += 128 * (firsts + firsts[:, None]) + 128**2 * band.shape[2]
    return sums


def from_patch(moments: FloatArray, place: Place, measurement: Measurement, noise: float) -> Linear:
    """Muresan and Parks, equation 2, where `moments` is Q⁻¹."""
    local, keep = measurement.local(place.window), place.weights > 0
    cross = moments @ local.matrix.T
    measured = local.matrix @ cross
    if local.stray.any():
        measured += np.trace(slopes(slopes(moments, place.window).T, place.window)) * local.stray
    matrix, weights = recovery_map(cross[keep], measured, noise**2), place.weights[keep]
    variances = remaining_variance(np.diagonal(moments)[keep], cross[keep], matrix)
    return Linear(local.rows, place.pixels[keep], matrix * weights[:, None], variances * weights)


def merged(pieces: Sequence[Linear], size: Size, measurements: int) -> list[Linear]:
    """The same sum as overlapping pieces give, as pieces that share no pixel."""
    width, height = size
    weights = np.concatenate([piece.matrix.ravel() for piece in pieces])
    pixels = np.concatenate([piece.pixels.repeat(len(piece.rows)) for piece in pieces])
    rows = np.concatenate([np.tile(piece.rows, len(piece.pixels)) for piece in pieces])
    total = scipy.sparse.csr_array((weights, (pixels, rows)), (width * height, measurements))
    variances, cells = np.zeros(width * height, np.float32), []
    for piece in pieces:
        variances[piece.pixels] += piece.variances
    grid, covered = np.arange(width * height).reshape(height, width), np.diff(total.indptr) > 0
    for cell in (grid[down, across].ravel() for down in runs(height, _CELL) for across in runs(width, _CELL)):
        if len(cell := cell[covered[cell]]):
            used = np.unique((part := total[cell]).indices)
            cells.append(Linear(used, cell, part[:, used].toarray().astype(np.float32), variances[cell]))
    return cells


def from_whole(found: Eigenfaces, measurement: Measurement, weights: FloatArray, noise: float) -> Whole:
    """Recovery in the class of whole faces. White noise stands for the eigenfaces that were left out."""
    factor, functionals, pixels = found.factor(), measurement.matrix, np.flatnonzero(weights)
    rest, count = float(found.variances[-1]), functionals.shape[0]
    if count * len(factor) <= _DIRECT and count < len(factor):
        combine = np.eye(count)
    else:
        combine = np.linalg.qr(functionals @ factor)[0].T
    functionals = combine @ functionals
    seen = functionals @ factor
    cross = factor[pixels] @ seen.T + rest * functionals.T[pixels]
    matrix = recovery_map(cross, seen @ seen.T + rest * functionals @ functionals.T, noise**2)
    variances = remaining_variance(np.square(factor[pixels]).sum(axis=1) + rest, cross, matrix)
    offset, weights = found.mean[pixels] - matrix @ (functionals @ found.mean), weights[pixels, None]
    inner = Linear(np.arange(len(combine)), pixels, matrix * weights, variances * weights[:, 0])
    return Whole(inner, combine, offset[:, None] * weights)
