"""Train a model: eigenfaces, then the best pixels and the matrix B."""

from dataclasses import asdict, dataclass, replace

import numpy as np

from facescale.errors import InputError
from facescale.kernels import interpolation
from facescale.kernels.arrays import BoolArray, IndexArray
from facescale.kernels.eigenfaces import Eigenfaces
from facescale.kernels.encoding import Encoder
from facescale.pipelines.census import Census
from facescale.pipelines.eigenfaces import eigenfaces
from facescale.runtime.graph import Graph, one_blas_thread
from facescale.runtime.runner import Runner
from facescale.sources.faces import Faces
from facescale.store.model import ModelData

_COMPONENTS = 80
_RANK = 400  # eigenfaces beyond the components describe what the pixels must not be misled by


@dataclass(frozen=True)
class Training:
    method: str
    components: int | None
    pixels: int | None
    restarts: int
    seed: int
    metric: str
    mirror: bool


def train(faces: Faces, options: Training, runner: Runner) -> ModelData:
    width, height = faces.size
    allowed = np.ones((height, width), bool)
    _check(faces, options, min(len(faces) * (1 + options.mirror) - 1, width * height))
    wanted = options.components or _COMPONENTS
    rank = wanted if options.method == "pca" else max(_RANK, 2 * (options.pixels or 2 * wanted))
    found = eigenfaces(faces, options.mirror, rank, wanted, runner)
    _check(faces, options, len(found.variances))
    components = min(wanted, len(found.variances), options.pixels or wanted)
    count = width * height if options.method == "pca" else options.pixels or min(2 * components, width * height)
    options = replace(options, components=components, pixels=count)
    pixels = np.arange(count) if count == allowed.size else _best_pixels(found, options, allowed, runner)
    with one_blas_thread():
        matrix = interpolation.least_squares_map(found.vectors[:components], pixels)
    if options.metric == "mahalanobis":
        matrix /= np.sqrt(found.variances[:components, None])
    encoder = Encoder.rounding(matrix, pixels, found.mean[pixels])
    census = Census.of(faces.names()).summary()
    return ModelData.of(
        found,
        encoder,
        faces.size,
        asdict(options),
        faces=len(faces),
        **census,
        inputs=faces.fingerprint,
        geometry=faces.geometry,
    )


def _check(faces: Faces, options: Training, rank: int) -> None:
    if rank < 1 or len(faces) < 2:
        raise InputError(f"Training needs at least two different faces, which {faces} does not have.")
    if options.components and options.components > rank:
        raise InputError(
            f"--components is {options.components:,}, but the {len(faces):,} faces of {faces} allow at most "
            f"{rank:,}. Ask for fewer components, or train on more faces."
        )
    area = faces.size[0] * faces.size[1]
    if options.pixels and options.method == "pca":
        raise InputError("--method pca reads every pixel. Leave out --pixels.")
    if options.pixels and not (options.components or 1) <= options.pixels <= area:
        raise InputError(
            f"--pixels is {options.pixels:,}. It must be at least --components, and at most the grid's {area:,}."
        )


def _start(found: Eigenfaces, count: int, allowed: BoolArray) -> IndexArray:
    return interpolation.empirical_pixels(found.vectors, count, allowed.ravel())


def _best(found: Eigenfaces, components: int, results: list[IndexArray]) -> IndexArray:
    return min(results, key=lambda pixels: interpolation.coefficient_error(found, components, pixels))


def _best_pixels(found: Eigenfaces, options: Training, allowed: BoolArray, runner: Runner) -> IndexArray:
    graph = Graph()
    shared = graph.share(found)
    start = graph.add(_start, shared, options.pixels, allowed)
    restarts = [
        graph.add(interpolation.restart, shared, options.components, start, allowed, options.seed, index, work=1)
        for index in range(options.restarts)
    ]
    best = graph.add(_best, shared, options.components, restarts)
    return runner.compute(graph, [best], "Choosing pixels", "restarts")[0]  # type: ignore[no-any-return]
