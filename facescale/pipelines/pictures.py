"""Fetch a few faces to look at."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow.compute as pc

from facescale.kernels.arrays import GreyArray, IndexArray, transposed
from facescale.runtime.graph import Graph
from facescale.runtime.runner import Runner
from facescale.sources.faces import Faces, Reader
from facescale.sources.selection import subset
from facescale.store.names import positions, to_text

Wanted = tuple[str, str | None]
"""A face's id and its label."""


def _faces(reader: Reader) -> GreyArray:
    return transposed(reader.read().values)


def fetched(faces: Faces, rows: IndexArray, runner: Runner) -> GreyArray:
    """These rows, which ascend, as (face, y, x)."""
    graph = Graph(faces.layer)
    blocks = runner.compute(graph, [graph.add(_faces, part.reader) for part in subset(faces, rows).parts])
    return np.concatenate(blocks).reshape(len(rows), *faces.size[::-1])


def _holding(faces: Faces, wanted: set[Wanted]) -> dict[Wanted, int]:
    """The rows of those that are here. One id may name different people in two sources, so labels must agree."""
    ids, start = to_text([name for name, _ in wanted]), 0
    rows: dict[Wanted, int] = {}
    for part in faces.parts:
        names = part.names()
        for row in np.flatnonzero(positions(pc.index_in(names["id"], value_set=ids)) >= 0).tolist():
            name, label = names["id"][row].as_py(), names["label"][row].as_py()
            rows |= {
                key: start + row for key in wanted if key[0] == name and (label is None or key[1] in (label, None))
            }
        start += part.count
    return rows


def pictures(
    sources: Sequence[Faces], rows: Sequence[Any], probes: int, runner: Runner
) -> dict[tuple[str, str], GreyArray]:
    """The faces of some matches, by their column and id. `probes` is the number in the whole job.

    If two sources hold one id, the probe is in the one that has as many faces as there were probes, or else in
    the one given first, and the enrolled face is in the other.
    """
    ordered = sorted(sources, key=lambda source: len(source) != probes)
    found: dict[tuple[str, str], GreyArray] = {}
    for column, label, candidates in (("probe", "probe_label", ordered), ("match", "label", ordered[::-1])):
        wanted = {(row[column], row[label] if isinstance(row[label], str) else None) for row in rows}
        for source in candidates:
            if held := _holding(source, wanted):
                places = np.unique(list(held.values()))
                faces = fetched(source, places, runner)
                found |= {(column, key[0]): faces[places.searchsorted(row)] for key, row in held.items()}
                wanted -= set(held)
    return found
