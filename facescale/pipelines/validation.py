"""What only held-out people can tell: the best metric, how close strangers come, and how odd a face can be.

Each of the six ways to halve the folds is fitted on one half and tried on the other.
"""

import functools
import itertools
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from facescale.kernels import metric, screening
from facescale.kernels.appearance import Appearance
from facescale.kernels.arrays import FloatArray, IndexArray, Size, transposed
from facescale.kernels.calibration import Curve
from facescale.kernels.eigenfaces import Eigenfaces, Fold, of_sample
from facescale.kernels.encoding import Encoder, Tables, features
from facescale.kernels.exchange import greedy_pixels
from facescale.kernels.metric import Blend, Scatter, Tone
from facescale.kernels.screening import Screen
from facescale.kernels.search.space import Distance, all_distances
from facescale.pipelines.sampling import Sample, joined
from facescale.runtime.graph import Graph, Ref

_TRIED = 200  # faces of a fold
_ENROLLED = 0.3  # of a person's photos
_LOOK_ALIKES = 100  # pairs of people, among whom one is taken to look alike
_RANK = 256  # of the class that recovers hidden pixels
_REFUSED = (0.015, 0.005, 0.005)  # the share of held-out faces that each of the screen's scores may refuse


class Trial(NamedTuple):
    accuracies: FloatArray
    strangers: FloatArray  # distances between the two held-out folds
    couples: int  # the pairs of people that those are of


class Learned(NamedTuple):
    encoder: Encoder
    curve: Curve | None
    appearance: Appearance | None = None  # on the metric's own scale, if that is not grey
    centres: FloatArray | None = None  # (pixel, table)
    settings: dict[str, Any] | None = None


def _halvings(count: int) -> list[tuple[Sequence[int], Sequence[int]]]:
    halves = itertools.combinations(range(count), count // 2) if count > 1 else ()
    return [(fitted, [fold for fold in range(count) if fold not in fitted]) for fitted in halves]


def _tried(distance: Distance, vectors: FloatArray, held: list[Sample]) -> Trial:
    distances, people = all_distances(distance, vectors, vectors), np.concatenate([fold.people for fold in held])
    first, same = np.arange(len(people)) < len(held[0].people), people[:, None] == people
    # People enrol their best photos, which strangers come closer to. Here those are each person's most typical.
    oddity = (distances * same).sum(axis=1)
    enrolled = (same & (oddity < oddity[:, None])).sum(axis=1) < _ENROLLED * same.sum(axis=1)
    strangers = distances[enrolled[:, None] & (first[:, None] != first)]
    couples = len(np.unique(people[first])) * len(np.unique(people[~first]))
    return Trial(metric.expected_accuracy(distances, people), strangers.astype(np.float32), couples)


def _curve(trials: Sequence[Trial]) -> Curve | None:
    curve = Curve.of_pairs(np.concatenate([np.empty(0), *(trial.strangers for trial in trials)]))
    # A few people are unlikely to include two who look alike, so thin evidence errs towards `unknown`.
    caution = 1 + _LOOK_ALIKES / max(sum(trial.couples for trial in trials), 1)
    return curve and Curve([rate * caution for rate in curve.rates], curve.distances)


def _eigenface_trial(
    fit: Callable[[Eigenfaces, IndexArray], Encoder],
    distance: Distance,
    fold: Fold,
    rank: int,
    pixels: IndexArray,
    fitted: list[Sample],
    held: list[Sample],
) -> list[Trial]:
    found = of_sample(fold, joined(*(sample.first(_TRIED) for sample in fitted)).faces.T, rank)
    held = [sample.first(_TRIED) for sample in held]
    if not len(found.variances):
        return []
    return [_tried(distance, fit(found, pixels).encode(joined(*held).faces[:, pixels].T), held)]


def _calibrated(encoder: Encoder, trials: list[list[Trial]]) -> Learned:
    return Learned(encoder, _curve([trial for some in trials for trial in some]))


def eigenface_metric(
    graph: Graph,
    fit: Callable[..., Encoder],
    distance: Distance,
    fold: Fold,
    rank: int,
    found: Ref,
    pixels: Ref,
    folds: list[Ref],
) -> Ref:
    """Add tasks that give the `Learned` of a metric on eigenface coefficients. `fit` uses `rank` eigenfaces."""
    trials = [
        graph.add(
            _eigenface_trial, fit, distance, fold, rank, pixels, *([folds[n] for n in half] for half in halves), work=1
        )
        for halves in _halvings(len(folds))
    ]
    return graph.add(_calibrated, graph.add(fit, found, pixels), trials)


def _tables(tone: Tone, pixels: IndexArray, folds: list[Sample]) -> Tables:
    return tone.tables(np.concatenate([fold.faces[:_TRIED, pixels] for fold in folds]))


def _mirrored(fold: Fold, sample: Sample) -> Sample:
    flipped = sample.faces.reshape(len(sample.faces), -1, fold.size[0])[:, :, ::-1].reshape(sample.faces.shape)
    return joined(sample, Sample(flipped, sample.people)) if fold.mirror else sample


def _scatter(fold: Fold, sample: Sample, pixels: IndexArray, tables: Tables) -> Scatter:
    return metric.scatter(*_mirrored(fold, sample), pixels, tables, fold.size)


def _metric_trials(
    blends: list[Blend], components: int, pixels: IndexArray, tables: Tables, fitted: list[Scatter], held: list[Sample]
) -> list[Trial]:
    mean, matrices = metric.discriminants(functools.reduce(Scatter.plus, fitted), blends, components)
    held = [sample.first(_TRIED) for sample in held]
    centred = features(joined(*held).faces[:, pixels], tables) - mean
    return [_tried("cosine", centred @ matrix.T, held) for matrix in matrices]


def _chosen(
    fold: Fold,
    components: int,
    pixels: IndexArray,
    folds: list[Sample],
    blends: list[Blend],
    *candidates: Any,
) -> Learned:
    """`candidates` are each tone, its tables, its folds' scatters and its halvings' trials, one after another."""
    options = [
        (tone, tables, scatters, blend, [halving[number] for halving in halvings])
        for tone, tables, scatters, halvings in zip(*[iter(candidates)] * 4, strict=True)
        for number, blend in enumerate(blends)
    ]
    tone, tables, scatters, blend, trials = max(options, key=lambda option: sum(t.accuracies.sum() for t in option[-1]))
    mean, (matrix,) = metric.discriminants(functools.reduce(Scatter.plus, scatters), [blend], components)
    few = joined(*(sample.first(4 * _TRIED // len(folds)) for sample in folds))
    appearance = Appearance.of(of_sample(fold, tone.scale()[few.faces.T], _RANK), fold.size, tone.scale())
    everyone = _mirrored(fold, joined(*folds)).faces
    centres = np.stack([np.bincount(pixel, minlength=256) for pixel in transposed(everyone)]) @ (tables / len(everyone))
    settings = {**tone._asdict(), **blend._asdict()}
    return Learned(Encoder.rounding(matrix, pixels, mean, tables), _curve(trials), appearance, centres, settings)


def learned_metric(graph: Graph, fold: Fold, components: int, pixels: Ref, folds: list[Ref], taught: bool) -> Ref:
    """Add tasks that give the `Learned` of the best metric. Unless some people have several photos, it is fixed."""
    choosing = taught and len(folds) > 1
    tones, blends = (metric.TONES, metric.BLENDS) if choosing else ([metric.UNTAUGHT[0]], [metric.UNTAUGHT[1]])
    candidates: list[Any] = []
    for tone in tones:
        tables = graph.add(_tables, tone, pixels, folds)
        scatters = [graph.add(_scatter, fold, sample, pixels, tables) for sample in folds]
        halves = [([scatters[n] for n in fitted], [folds[n] for n in held]) for fitted, held in _halvings(len(folds))]
        trials = [graph.add(_metric_trials, blends, components, pixels, tables, *half, work=1) for half in halves]
        candidates += [tone, tables, scatters, trials]
    return graph.add(_chosen, fold, components, pixels, folds, blends, *candidates, work=2)


def screen(fold: Fold, found: Eigenfaces, components: int, read: IndexArray, folds: list[Sample]) -> Screen | None:
    """The test for non-faces, on the most telling of the pixels that are read."""
    if len(folds) < 2 or len(read) < 16:
        return None
    size: Size = fold.size
    allowed = np.isin(np.arange(size[0] * size[1]), read)
    pixels = np.sort(greedy_pixels(found, components, min(screening.PIXELS, len(read)), allowed))
    values = [_mirrored(fold, sample).faces[:, pixels].T for sample in folds]
    scores = [
        Screen.fitted(np.hstack(values[:held] + values[held + 1 :]), pixels, size).scores(values[held])
        for held in range(len(folds))
    ]
    least = np.quantile(np.hstack(scores), _REFUSED, axis=1).diagonal()
    # An image is refused only if it is likelier among other images, or has a fifth of the dullest faces' contrast.
    return Screen.fitted(np.hstack(values), pixels, size).refusing(np.r_[np.minimum(least[:2], 0), least[2] / 25])
