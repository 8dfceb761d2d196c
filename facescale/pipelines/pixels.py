"""Choose a model's pixels: restarts side by side, and then the best of them."""

import numpy as np

from facescale.kernels import exchange, interpolation
from facescale.kernels.arrays import BoolArray, IndexArray
from facescale.kernels.eigenfaces import Eigenfaces
from facescale.runtime.graph import Graph, Ref

Scored = tuple[float, IndexArray]


def _empirical(found: Eigenfaces, count: int, allowed: BoolArray) -> IndexArray:
    return interpolation.empirical_pixels(found.vectors, count, allowed.ravel())


def _scored(found: Eigenfaces, components: int, pixels: IndexArray, allowed: BoolArray) -> Scored:
    return interpolation.coefficient_error(found, components, pixels), pixels


def _best(results: list[Scored]) -> IndexArray:
    return min(results, key=lambda result: result[0])[1]


def best_pixels(
    graph: Graph, found: Ref, tuned: bool, components: int, count: int, allowed: BoolArray, restarts: int, seed: int
) -> Ref:
    """Add tasks that give the ascending pixels. Of the tuned restarts, one is greedy, and each is polished."""
    if count == np.count_nonzero(allowed):
        return graph.share(np.flatnonzero(allowed))
    start = graph.add(_empirical, found, count, allowed)
    starts = [
        graph.add(interpolation.restart, found, components, start, allowed, seed, index, work=4)
        for index in range(restarts - tuned)
    ]
    if tuned:
        starts.append(graph.add(exchange.greedy_pixels, found, components, count, allowed, work=2))
    judge = exchange.exchanged if tuned else _scored
    return graph.add(_best, [graph.add(judge, found, components, pixels, allowed, work=4 * tuned) for pixels in starts])
