"""Find how close strangers come to a gallery's faces, and from that a threshold."""

import numpy as np
import pyarrow as pa

from facescale.kernels.arrays import FloatArray, IndexArray, runs
from facescale.kernels.calibration import Curve
from facescale.kernels.processor import use_integers
from facescale.kernels.search.index import Index
from facescale.kernels.search.space import Distance
from facescale.runtime.graph import Graph
from facescale.runtime.runner import Runner
from facescale.store.gallery import Snapshot
from facescale.store.names import Names, numbered, to_arrow
from facescale.store.record import Record
from facescale.store.segment import Segment

NEIGHBOURS = 16
_FEWEST, _ENOUGH = 20, 100  # people: to calibrate at all, and to outweigh a model's held-out people
_PRODUCTS = 2e11  # bounds the sample, so that calibrating takes seconds at any size
_STALE = 0.1  # the share of the faces that may change before the sample is drawn again


def calibration(gallery: Snapshot, changed: int, runner: Runner) -> Record | None:
    """The manifest's calibration, once `changed` more faces have been added or erased."""
    known = gallery.manifest["calibration"]
    if gallery.manifest["people"] < _FEWEST:
        return None
    if known and known["changed"] + changed <= _STALE * known["faces"]:
        return {**known, "changed": known["changed"] + changed}
    return {"faces": len(gallery), "changed": 0, "curve": _sampled_curve(gallery, runner)}


def threshold_for(gallery: Snapshot, fpir: float) -> float | None:
    """For the gallery's present size. None if there is nothing to set one from."""
    own, model = (gallery.manifest["calibration"] or {}).get("curve"), gallery.model()
    held_out = model.curve() if model else None
    curve = Curve(*own) if own and (held_out is None or gallery.manifest["people"] >= _ENOUGH) else held_out
    return curve.threshold(fpir, len(gallery)) if curve and len(gallery) else None


def _sampled_curve(gallery: Snapshot, runner: Runner) -> Curve | None:
    """Search a sample of the faces against itself."""
    distance, components = gallery.space["distance"], gallery.space["components"]
    count = min(len(gallery), int(np.sqrt(_PRODUCTS / (100 if distance == "l1" else 1) / max(components, 64))))
    rows = np.sort(np.random.default_rng(0).choice(len(gallery), count, replace=False))
    graph, pieces, start = Graph(), [], 0
    for segment in gallery.segments:
        if len(inside := rows[(rows >= start) & (rows < start + len(segment))] - start):
            pieces.append(graph.add(_taken, segment, inside))
        start += len(segment)
    sample = graph.add(_indexed, distance, pieces)
    found = [graph.add(_neighbours, sample, run, work=run.stop - run.start) for run in runs(count, 4096)]
    return runner.compute(graph, [graph.add(_curve, sample, found)], "Calibrating")[0]  # type: ignore[no-any-return]


def _taken(segment: Segment, rows: IndexArray) -> tuple[FloatArray, Names]:
    return segment.vectors()[rows], segment.names().take(to_arrow(rows))


def _indexed(distance: Distance, pieces: list[tuple[FloatArray, Names]]) -> Index:
    vectors, names = zip(*pieces, strict=True)
    return Index(distance, np.concatenate(vectors), numbered(pa.concat_tables(names)["label"])[0])


def _neighbours(sample: Index, run: slice) -> FloatArray:
    vectors, people = sample.space.vectors.values, sample.space.people
    found = sample.search(vectors[run], NEIGHBOURS + 1, use_integers(len(people) * vectors.size))
    distances = np.where(people[found.rows] == people[run][found.probes], np.inf, found.distances)
    return np.sort(distances.reshape(run.stop - run.start, -1), axis=1)[:, :-1]


def _curve(sample: Index, found: list[FloatArray]) -> Curve | None:
    counts = np.bincount(sample.space.people)
    rivals = counts.sum() - counts @ counts // counts.sum()
    return Curve.of_neighbours(np.concatenate(found), int(rivals)) if len(counts) > 1 else None
