"""Linear measurements of a face: the matrix F, and the part of it that one window can explain."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse

from facescale.kernels.arrays import BoolArray, FloatArray, GreyArray, IndexArray, Size, runs

Sparse = Any

NAMES = ("block", "point", "bicubic", "lanczos")

_HELD = 0.85  # of a functional's squared weights must lie in a window, for it to be used there
_FADE = 0.98  # the correlation of neighbouring pixels in images at large


def _cubic(t: FloatArray) -> FloatArray:
    """Keys's kernel with a = −1/2, as in Pillow."""
    return np.where(t < 1, (1.5 * t - 2.5) * t * t + 1, (t < 2) * (((-0.5 * t + 2.5) * t - 4) * t + 2))


def reduction(name: str, large: int, small: int) -> FloatArray:
    """One axis of a named reduction, as (small, large). Any ratio serves."""
    ratio, pixels = large / small, np.arange(large)
    centres = (np.arange(small)[:, None] + 0.5) * ratio
    t = np.abs(pixels + 0.5 - centres) / ratio
    weights = {
        "block": lambda: ((ratio + 1) / 2 - t * ratio).clip(0, 1),
        "point": lambda: pixels == (2 * np.arange(small)[:, None] + 1) * large // (2 * small),
        "bicubic": lambda: _cubic(t),
        "lanczos": lambda: (t < 3) * np.sinc(t) * np.sinc(t / 3),
    }[name]()
    return weights / weights.sum(axis=1, keepdims=True)


def reduced(values: GreyArray, name: str, size: Size, small: Size) -> GreyArray:
    """Faces as a named reduction leaves them, rounded to whole grey levels. Both are (pixel, face)."""
    down, across = (scipy.sparse.csr_array(reduction(name, size[n], small[n])) for n in (1, 0))
    across = scipy.sparse.kron(scipy.sparse.eye_array(small[1]), across, "csr")
    result = np.empty((small[0] * small[1], values.shape[1]), np.uint8)
    for run in runs(values.shape[1], 64):
        rows = (down @ values[:, run].reshape(size[1], -1)).reshape(small[1] * size[0], -1)
        result[:, run] = np.rint(across @ rows).clip(0, 255)
    return result


class Local(NamedTuple):
    """The functionals that a window holds."""

    rows: IndexArray
    matrix: FloatArray  # (row, pixel of the window)
    stray: FloatArray  # (row, row): the covariance of what they take from beyond it, for each unit of roughness


@dataclass(frozen=True, eq=False)
class Measurement:
    matrix: Sparse  # (functional, pixel)
    size: Size
    squares: Sparse  # (pixel, functional): each functional's squared weights, as shares of their sum

    @classmethod
    def named(cls, name: str, size: Size, small: Size) -> Measurement:
        down, across = (scipy.sparse.csr_array(reduction(name, size[n], small[n])) for n in (1, 0))
        return cls.of(scipy.sparse.kron(down, across, "csr"), size)

    @classmethod
    def of(cls, matrix: FloatArray | Sparse, size: Size) -> Measurement:
        sparse = scipy.sparse.csr_array(matrix, dtype=np.float64)
        squares = sparse.power(2)
        return cls(sparse, size, (scipy.sparse.diags_array(1 / squares.sum(axis=1).clip(1e-300)) @ squares).T.tocsr())

    @classmethod
    def visible(cls, mask: BoolArray) -> Measurement:
        """A functional for every pixel, which is zero where the pixel is missing."""
        return cls.of(scipy.sparse.diags_array(mask.ravel() * 1.0), mask.shape[::-1])

    def shares(self, pixels: IndexArray) -> FloatArray:
        """How much of each functional lies on these pixels."""
        return self.squares[pixels.ravel()].sum(axis=0)

    def held(self, window: IndexArray) -> IndexArray:
        return np.flatnonzero(self.shares(window) >= _HELD)

    def local(self, window: IndexArray, rows: IndexArray | None = None) -> Local:
        """A pixel beyond the window is taken for the nearest one within it, give or take a random walk."""
        rows, width = self.held(window) if rows is None else rows, self.size[0]
        entries = self.matrix[rows].tocoo()
        (ys, xs), (y, x) = np.divmod(window.ravel(), width), np.divmod(entries.col, width)
        near_y, near_x = y.clip(ys.min(), ys.max()), x.clip(xs.min(), xs.max())
        nearest = (near_y - ys[0]) * window.shape[1] + np.abs(near_x - xs[0])
        matrix = scipy.sparse.coo_array((entries.data, (entries.row, nearest)), (len(rows), window.size)).toarray()
        if not (beyond := (near_y != y) | (near_x != x)).any():
            return Local(rows, matrix, np.zeros((len(rows), len(rows))))
        top, left = min(y.min(), ys.min()), min(x.min(), xs.min())
        errors = np.zeros((len(rows), max(y.max(), ys.max()) + 1 - top, max(x.max(), xs.max()) + 1 - left))
        for sign, at_y, at_x in ((1, y, x), (-1, near_y, near_x)):
            np.add.at(
                errors, (entries.row[beyond], at_y[beyond] - top, at_x[beyond] - left), sign * entries.data[beyond]
            )
        down, across = (_FADE ** np.abs(np.subtract.outer(*[np.arange(n)] * 2)) for n in errors.shape[1:])
        stray = (down @ errors @ across).reshape(len(rows), -1) @ errors.reshape(len(rows), -1).T
        return Local(rows, matrix, stray / (2 * (1 - _FADE)))


class Guess(NamedTuple):
    """One way in which some faces may really have been measured."""

    noise: float  # its deviation, in grey levels
    measurement: Measurement | None = None  # where it is not the stated one; it has the same rows
    doubt: float = 0.0  # the log-likelihood, for each patch, that it must make up to be believed


def guesses(name: str | None, size: Size, small: Size) -> list[Guess]:
    """For faces of unknown noise. Those said to be block averages may also have met another filter."""
    noisy = [Guess(0.0), Guess(4.0), Guess(9.0, doubt=0.6)]
    others = ("lanczos", "point") if name == "block" else ()
    doubt = max(0.3, 1.2 * small[0] / size[0])  # at small factors, a wrong filter is likelier and costs more
    return noisy + [Guess(0.0, Measurement.named(other, size, small), doubt) for other in others]


def slopes(patterns: FloatArray, window: IndexArray) -> FloatArray:
    """Differences down each of (pattern, pixel), whose squares sum to its roughness.

    Roughness is how fast the mean squared difference of two pixels grows with their distance.
    """
    lag = min(4, len(window) - 1)
    step = lag * window.shape[1]
    return (patterns[:, step:] - patterns[:, : window.size - step]) / max(lag * (window.size - step), 1) ** 0.5
