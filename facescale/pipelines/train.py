"""Train a model: eigenfaces, then the best pixels, the matrix B and the calibration."""

import functools
from dataclasses import asdict, dataclass, replace

from facescale.errors import InputError
from facescale.kernels.appearance import Appearance
from facescale.kernels.arrays import BoolArray, IndexArray, Size
from facescale.kernels.eigenfaces import Eigenfaces, Fold
from facescale.kernels.encoding import Encoder
from facescale.kernels.masking import View, coefficient_map
from facescale.pipelines import validation
from facescale.pipelines.census import Census
from facescale.pipelines.eigenfaces import eigenfaces
from facescale.pipelines.pixels import best_pixels
from facescale.pipelines.sampling import people_of, sampled
from facescale.runtime.graph import Graph
from facescale.runtime.runner import Runner
from facescale.sources.faces import Faces
from facescale.store.model import ModelData, distance_of
from facescale.store.record import Record

_RANK = 400  # eigenfaces beyond the components describe what the pixels must not be misled by
MOST_PIXELS = 4096


@dataclass(frozen=True)
class Training:
    method: str
    components: int | None
    pixels: int | None
    restarts: int
    seed: int
    metric: str
    mirror: bool

    @property
    def tuned(self) -> bool:
        return self.method == "tuned"


def usual_components(method: str) -> int:
    return 128 if method == "tuned" else 80


def usual_pixels(method: str, components: int, allowed: int) -> int:
    return allowed if method == "pca" else min((3 if method == "tuned" else 2) * components, allowed, MOST_PIXELS)


def train(
    faces: Faces, options: Training, allowed: BoolArray, reused: IndexArray | None, runner: Runner
) -> tuple[ModelData, Record]:
    """The model, and a census of its faces. It keeps no label, since galleries copy it and must forget people."""
    room, fold = int(allowed.sum()), Fold(faces.size, options.mirror)
    _check(faces, options, min(len(faces) * fold.copies - 1, allowed.size), room)
    wanted = options.components or usual_components(options.method)
    rank = max(_RANK, 2 * (wanted if options.tuned else options.pixels or 2 * wanted))
    found = eigenfaces(faces, options.mirror, wanted if options.method == "pca" else rank, wanted, runner)
    _check(faces, options, len(found.variances), room)
    components = min(wanted, len(found.variances), options.pixels or room)
    count = options.pixels or usual_pixels(options.method, components, room)
    options = replace(options, components=components, pixels=count)

    graph, names = Graph(faces.layer), faces.names()
    people, shared = people_of(names), graph.share(found)
    if reused is None:
        pixels = best_pixels(graph, shared, options.tuned, components, count, allowed, options.restarts, options.seed)
    else:
        pixels = graph.share(reused)
    folds = sampled(graph, faces, people)
    if options.tuned and options.metric == "cosine":
        metric = validation.learned_metric(graph, fold, components, pixels, folds, people.max() + 1 < len(people))
    else:
        fit = functools.update_wrapper(functools.partial(_coefficients, options, faces.size), _coefficients)
        used = 2 * rank if options.tuned else components
        metric = validation.eigenface_metric(graph, fit, distance_of(options.metric), fold, used, shared, pixels, folds)
    screen = graph.add(validation.screen, fold, shared, components, pixels, folds)
    learned, screen = runner.compute(graph, [metric, screen], "Choosing pixels and metric", "steps")

    census = Census.of(names).summary()
    fields = {"faces": len(faces), "people": census["people"], "inputs": faces.fingerprint, "geometry": faces.geometry}
    model = ModelData.of(
        found,
        View(learned.encoder, screen),
        allowed,
        learned.curve,
        learned.appearance and (learned.appearance, learned.centres),
        options=asdict(options),
        settings=learned.settings,
        **fields,
    )
    return model, census


def _coefficients(options: Training, size: Size, found: Eigenfaces, pixels: IndexArray) -> Encoder:
    appearance = Appearance.of(found, size) if options.tuned else None
    matrix = coefficient_map(options.method, options.metric, found, options.components or 0, pixels, appearance)
    return Encoder.rounding(matrix, pixels, found.mean[pixels])


def _check(faces: Faces, options: Training, rank: int, room: int) -> None:
    if rank < 1 or len(faces) < 2:
        raise InputError(f"Training needs at least two different faces, which {faces} does not have.")
    if options.components and options.components > rank:
        raise InputError(
            f"--components is {options.components:,}, but the {len(faces):,} faces of {faces} allow at most "
            f"{rank:,}. Ask for fewer components, or train on more faces."
        )
    if options.pixels and options.method == "pca":
        raise InputError("--method pca reads every pixel. Leave out --pixels and --pixels-from.")
    if not (options.components or 1) <= (options.pixels or room) <= room:
        raise InputError(
            f"The model would read {options.pixels or room:,} pixels. --pixels must be at least --components, "
            f"and at most the {room:,} that the grid and --allowed leave."
        )
