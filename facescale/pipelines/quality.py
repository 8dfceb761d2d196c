"""How close faces are to their originals."""

import numpy as np

from facescale.kernels.arrays import FloatArray, IndexArray, runs
from facescale.pipelines.export import file_names
from facescale.runtime.graph import Graph
from facescale.runtime.runner import Runner
from facescale.sources.faces import Faces, Reader


def psnr_of(faces: Faces, originals: Faces, runner: Runner) -> FloatArray:
    """In the order of `faces`."""
    graph, partners = Graph({**faces.layer, **originals.layer}), _partners(faces, originals)
    starts = np.cumsum([0, *(part.count for part in originals.parts)])
    first, errors = 0, []
    for part in faces.parts:
        rows, first = partners[first : first + part.count], first + part.count
        owners = np.searchsorted(starts, rows, side="right") - 1
        readers = [originals.parts[owner].reader for owner in np.unique(owners)]
        errors.append(graph.add(_squared_errors, part.reader, readers, owners, rows - starts[owners], work=part.count))
    mean = np.concatenate(runner.compute(graph, errors, "Comparing")) / (faces.size[0] * faces.size[1])
    with np.errstate(divide="ignore"):
        return 10 * np.log10(255**2 / mean)


def _partners(faces: Faces, originals: Faces) -> IndexArray:
    """Exporting renames faces, and a folder is read in the order of those names, where 10 comes before 2."""
    ours, theirs = (file_names(source.names()["id"].to_pylist()) for source in (faces, originals))
    rows = {name: row for row, name in enumerate(theirs)}
    return np.array([rows[name] for name in ours]) if rows.keys() == set(ours) else np.arange(len(ours))


def _squared_errors(reader: Reader, originals: list[Reader], owners: IndexArray, rows: IndexArray) -> FloatArray:
    values, errors = reader.read().values, np.zeros(len(rows))
    for owner, original in zip(np.unique(owners), originals, strict=True):
        truth, own = original.read().values, np.flatnonzero(owners == owner)
        for band in runs(len(values), 256):
            difference = values[band].take(own, axis=1).astype(np.int32) - truth[band].take(rows[own], axis=1)
            errors[own] += np.square(difference).sum(axis=0)
    return errors
