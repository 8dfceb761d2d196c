"""Eigenfaces as Dask graphs. The shape of the data picks one of three ways."""

import numpy as np

from facescale.errors import FacescaleError
from facescale.kernels import eigenfaces as kernel
from facescale.kernels.arrays import FloatArray, GreyArray, runs
from facescale.kernels.eigenfaces import Eigenfaces, Fold, Sums
from facescale.kernels.subspace import Subspace
from facescale.runtime.graph import Graph, Ref
from facescale.runtime.runner import Runner
from facescale.sources.faces import Faces, Reader

LARGEST_GRAM = 4096
"""The longest side of a Gram matrix. Solving a larger one is slower than passing over the faces."""

_BANDS = 8
_GROUP = 4096  # faces that share one partial sum
_PASSES = 50
_NARROW = 24  # passes with this many times fewer vectors than its side also beat a smaller Gram matrix
_TITLE = "Finding eigenfaces"


def eigenfaces(faces: Faces, mirror: bool, rank: int, exact: int, runner: Runner) -> Eigenfaces:
    """Up to `rank` eigenfaces. Where they must be found by iteration, the first `exact` have converged."""
    fold = Fold(faces.size, mirror)
    # The symmetric half holds somewhat more than half of the leading eigenfaces.
    side, width = min(len(faces), fold.sides[0]), max(int(rank * (0.65 if mirror else 1)), exact + 16)
    if side > LARGEST_GRAM or (faces.decoded and side > max(LARGEST_GRAM // 2, _NARROW * width)):
        return _by_passes(faces, fold, rank, exact, width, runner)
    graph = Graph(faces.layer)
    result = (_by_bands if len(faces) <= fold.sides[0] else _by_blocks)(graph, faces, fold, rank)
    return runner.compute(graph, [result], _TITLE, "steps")[0]  # type: ignore[no-any-return]


def _values(*readers: Reader) -> GreyArray:
    blocks = [reader.read().values for reader in readers]
    return blocks[0] if len(blocks) == 1 else np.hstack(blocks)


def _band(values: GreyArray, pixels: slice) -> GreyArray:
    return values[pixels]


def _joined(*pieces: GreyArray) -> GreyArray:
    return np.hstack(pieces)


def _by_bands(graph: Graph, faces: Faces, fold: Fold, rank: int) -> Ref:
    """Few faces: sum the face × face Gram matrix over bands of pixels."""
    width, height = faces.size
    blocks = [graph.add(_values, part.reader, work=1) for part in faces.parts]
    bands = [
        graph.add(_joined, *(graph.add(_band, block, pixels) for block in blocks))
        for pixels in runs(width * height, width * -(-height // _BANDS))
    ]
    grams = graph.reduce(Sums.plus, [graph.add(kernel.face_grams, fold, band, work=1) for band in bands])
    weights = [graph.add(kernel.face_weights, grams, half, rank, work=1) for half in range(fold.copies)]
    rows = [graph.add(kernel.combined, fold, band, *weights, work=1) for band in bands]
    return graph.add(kernel.from_bands, fold, rank, weights, rows)


def _groups(faces: Faces) -> list[list[Ref]]:
    readers = [part.reader for part in faces.parts]
    return [readers[run] for run in runs(len(readers), max(1, _GROUP // faces.parts[0].count))]


def _pixel_grams(fold: Fold, readers: list[Reader]) -> Sums:
    return kernel.pixel_grams(fold, _values(*readers))


def _by_blocks(graph: Graph, faces: Faces, fold: Fold, rank: int) -> Ref:
    """Many faces: sum the pixel × pixel Gram matrix over blocks of faces."""
    grams = graph.reduce(Sums.plus, [graph.add(_pixel_grams, fold, group, work=1) for group in _groups(faces)])
    halves = [graph.add(kernel.pixel_half, fold, grams, half, rank, work=1) for half in range(fold.copies)]
    return graph.add(kernel.from_halves, fold, rank, grams, halves)


def _totals(reader: Reader) -> Sums:
    return Sums.of(_values(reader), [])


def _products(fold: Fold, reader: Reader, operands: tuple[FloatArray, list[FloatArray]]) -> Sums:
    return kernel.scatter_products(fold, _values(reader), *operands)


def _extended(subspace: Subspace, sums: Sums, half: int, width: int) -> Subspace:
    return subspace.extended(sums.products[half], width)


def _by_passes(faces: Faces, fold: Fold, rank: int, exact: int, width: int, runner: Runner) -> Eigenfaces:
    """Many faces of many pixels: multiply a few vectors by the covariance, pass after pass."""
    graph = Graph(faces.layer)
    totals = [graph.add(_totals, part.reader, work=part.count) for part in faces.parts]
    (sums,) = runner.compute(graph, [graph.reduce(Sums.plus, totals)], f"{_TITLE}, the mean")
    subspaces = [Subspace.start(side, width) for side in fold.sides]
    for number in range(1, _PASSES + 1):
        graph = Graph(faces.layer)
        operands = graph.share((fold.mean(sums), [subspace.block.astype(np.float32) for subspace in subspaces]))
        products = [graph.add(_products, fold, part.reader, operands, work=part.count) for part in faces.parts]
        total = graph.reduce(Sums.plus, products)
        results = [graph.add(_extended, subspace, total, half, width) for half, subspace in enumerate(subspaces)]
        subspaces = runner.compute(graph, results, f"{_TITLE}, pass {number}")
        values = -np.sort(-np.concatenate([subspace.values for subspace in subspaces]))[:exact]
        if all(subspace.settled(values[-1], values[0]) for subspace in subspaces):
            return kernel.from_halves(fold, rank, sums, [subspace.half(width) for subspace in subspaces])
    raise FacescaleError(f"The eigenfaces of {faces} did not settle in {_PASSES} passes. Use fewer --components.")
