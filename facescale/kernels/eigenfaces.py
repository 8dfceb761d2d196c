"""Eigenfaces from sums over blocks (Nguyen and Peraire, section 2).

With mirror images among the training faces, every eigenface is either symmetric or antisymmetric. So the
problem splits into two halves, each of half the size, and no mirror image is ever made.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from facescale.kernels.arrays import FloatArray, GreyArray, Size, runs

_RANK = 1e-7  # beyond this relative eigenvalue, an eigenface is rounding error
_FACES = 1024  # converted to floats at a time


class Eigenfaces(NamedTuple):
    """A class of faces: its mean, and its covariance as eigenvectors and eigenvalues, largest first."""

    mean: FloatArray  # (pixel,)
    vectors: FloatArray  # (rank, pixel)
    variances: FloatArray  # (rank,)

    def factor(self) -> FloatArray:
        """The (pixel, rank) matrix whose product with its own transpose is the covariance."""
        return np.ascontiguousarray(self.vectors.T * np.sqrt(self.variances))


class Half(NamedTuple):
    """The leading eigenvalues and eigenvectors of one half's scatter matrix."""

    values: FloatArray
    vectors: FloatArray  # (coordinate, value)


class Sums(NamedTuple):
    """What a pass over some faces adds up."""

    count: int  # type: ignore[assignment]
    total: FloatArray  # (pixel,)
    products: list[FloatArray]  # one for each half

    @classmethod
    def of(cls, values: GreyArray | FloatArray, products: list[FloatArray]) -> Sums:
        total = values.sum(axis=1, dtype=np.uint32 if values.dtype == np.uint8 else np.float64)
        return cls(values.shape[1], total.astype(np.float64), products)

    def plus(self, other: Sums) -> Sums:
        products = [left + right for left, right in zip(self.products, other.products, strict=True)]
        return Sums(self.count + other.count, self.total + other.total, products)


@dataclass(frozen=True)
class Fold:
    """Splits faces into their symmetric and antisymmetric halves, or leaves them whole.

    Whole numbers stay whole, so Gram matrices are exact in float64 and no chunking can change them.
    """

    size: Size
    mirror: bool

    @property
    def copies(self) -> int:
        """How many times each face counts, which is also how much folding multiplies squared lengths."""
        return 2 if self.mirror else 1

    @property
    def sides(self) -> list[int]:
        """The number of coordinates in each half."""
        return [len(half) for half in self.halves(np.empty((self.size[0] * self.size[1], 0)))]

    def halves(self, values: GreyArray | FloatArray, dtype: type = np.float64) -> list[FloatArray]:
        """Shapes: (pixel, face), for whole rows of the grid, gives (coordinate, face) for each half."""
        if not self.mirror:
            return [values.astype(dtype)]
        width, faces = self.size[0], values.shape[1]
        rows = values.reshape(len(values) // width, width, faces)
        left, right = rows[:, : width // 2], rows[:, ::-1][:, : width // 2]
        even, odd = np.add(left, right, dtype=dtype), np.subtract(left, right, dtype=dtype)
        if width % 2:  # two copies of the middle column weigh as much as one sum
            even = np.concatenate([even, rows[:, [width // 2] * 2]], axis=1)
        return [half.reshape(len(rows) * half.shape[1], faces) for half in (even, odd)]

    def whole(self, half: int, vectors: FloatArray) -> FloatArray:
        """The unit faces that have these unit vectors as one half. (vector, coordinate) gives (vector, pixel)."""
        if not self.mirror:
            return vectors
        (width, height), count = self.size, len(vectors)
        rows = vectors.reshape(count, height, vectors.shape[1] // height) / np.sqrt(2)
        faces = np.empty((count, height, width))
        faces[..., : width // 2] = rows[..., : width // 2]
        np.multiply(rows[..., : width // 2], -1 if half else 1, out=faces[..., ::-1][..., : width // 2])
        if width % 2:
            faces[..., width // 2] = rows[..., width // 2 :].sum(axis=2)
        return faces.reshape(count, width * height)

    def mean(self, sums: Sums) -> FloatArray:
        mean = (sums.total / max(sums.count, 1)).reshape(-1, self.size[0])
        return ((mean + mean[:, ::-1]) / 2 if self.mirror else mean).ravel()

    def centre(self, sums: Sums, half: int) -> FloatArray:
        """One half of the mean, as a column."""
        return self.halves(self.mean(sums)[:, None])[half]


def face_grams(fold: Fold, values: GreyArray) -> Sums:
    """The face × face Gram matrices over a band of rows. Bands' totals are joined, not added."""
    return Sums(0, np.zeros(0), [half.T @ half for half in fold.halves(values)])


def face_weights(grams: Sums, half: int, rank: int) -> Half:
    """For each eigenvalue, the combination of the faces that is its unit eigenvector."""
    gram = grams.products[half]
    if half == 0:
        means = gram.mean(axis=0)
        gram = gram - means - means[:, None] + means.mean()
    # Centring leaves rounding errors in proportion to the uncentred matrix.
    values, weights = _leading(gram, rank, noise=1e-13 * float(np.trace(grams.products[half])))
    if half == 0:
        weights = weights - weights.mean(axis=0)
    return Half(values, weights / np.sqrt(values))


def combined(fold: Fold, values: GreyArray, *weights: Half) -> Sums:
    """The rows of each half's eigenvectors that lie in this band."""
    rows = [half @ part.vectors for half, part in zip(fold.halves(values), weights, strict=True)]
    return Sums.of(values, rows)


def from_bands(fold: Fold, rank: int, weights: list[Half], bands: list[Sums]) -> Eigenfaces:
    sums = Sums(bands[0].count, np.concatenate([band.total for band in bands]), [])
    halves = [
        Half(part.values, np.concatenate([band.products[half] for band in bands])) for half, part in enumerate(weights)
    ]
    return from_halves(fold, rank, sums, halves)


def of_sample(fold: Fold, values: GreyArray | FloatArray, rank: int) -> Eigenfaces:
    """The eigenfaces of a few faces, given as (pixel, face), in one step."""
    grams = face_grams(fold, values)
    weights = [face_weights(grams, half, rank) for half in range(fold.copies)]
    return from_bands(fold, rank, weights, [combined(fold, values, *weights)])


def pixel_grams(fold: Fold, values: GreyArray) -> Sums:
    """The pixel × pixel Gram matrices over a block of faces."""
    products = [np.zeros((side, side)) for side in fold.sides]
    for faces in runs(values.shape[1], 4 * _FACES):
        for product, half in zip(products, fold.halves(values[:, faces]), strict=True):
            product += half @ half.T
    return Sums.of(values, products)


def pixel_half(fold: Fold, grams: Sums, half: int, rank: int) -> Half:
    gram, centre = grams.products[half], fold.centre(grams, half)
    return _leading(gram - grams.count * centre * centre.T, rank, noise=1e-13 * float(np.trace(gram)))


def scatter_products(fold: Fold, values: GreyArray, mean: FloatArray, blocks: list[FloatArray]) -> Sums:
    """Multiply a float32 block of vectors for each half by the faces' scatter matrix, without forming it."""
    centres = fold.halves(mean[:, None], np.float32)
    products = [np.zeros(block.shape) for block in blocks]
    for faces in runs(values.shape[1], _FACES):
        halves = fold.halves(values[:, faces], np.float32)
        for product, half, centre, block in zip(products, halves, centres, blocks, strict=True):
            half -= centre
            product += half @ (half.T @ block)
    return Sums(0, np.zeros(0), products)


def from_halves(fold: Fold, rank: int, sums: Sums, halves: list[Half]) -> Eigenfaces:
    """Merge the halves, cut them at the rank, and fix each sign."""
    values = np.concatenate([half.values for half in halves])
    order = np.argsort(-values, kind="stable")[:rank]
    order = order[values[order] > _RANK * values.max(initial=0)]
    vectors, first = np.empty((len(order), len(sums.total))), 0
    for number, half in enumerate(halves):
        own = (order >= first) & (order < first + len(half.values))
        vectors[own] = fold.whole(number, half.vectors.take(order[own] - first, axis=1).T.copy())
        first += len(half.values)
    for vector in vectors:
        vector *= np.sign(vector[np.abs(vector).argmax()])
    return Eigenfaces(fold.mean(sums), vectors, values[order] / max(fold.copies * sums.count - 1, 1))


def _leading(matrix: FloatArray, rank: int, noise: float) -> Half:
    # NumPy's solver releases the GIL, so the halves are solved side by side.
    values, vectors = np.linalg.eigh(matrix)
    kept = np.flatnonzero(values > noise)[::-1][:rank]
    return Half(values[kept], vectors[:, kept])
