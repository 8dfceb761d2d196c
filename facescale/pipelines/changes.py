"""What every change to a gallery keeps up: few segments, the count of people, and the calibration."""

import numpy as np
import pyarrow as pa

from facescale.kernels.arrays import BoolArray
from facescale.pipelines.calibrate import calibration
from facescale.runtime.graph import Graph
from facescale.runtime.runner import Runner
from facescale.store.gallery import Snapshot
from facescale.store.names import to_arrow
from facescale.store.record import Record
from facescale.store.segment import Keys, Segment, among, capacity
from facescale.store.writer import Writer


def keys_of(segments: list[Segment], labels: bool) -> Keys:
    """The keys of these segments' labels, or else of their ids, with any repeats."""
    keys = (segment.keys() for segment in segments)
    return np.sort(np.concatenate([np.empty(0, np.uint64), *(some[(some & 1) == labels] for some in keys)]))


def distinct(keys: Keys) -> Keys:
    return keys[np.r_[True, keys[1:] != keys[:-1]]] if len(keys) else keys


def rewritten(writer: str, segment: Segment, kept: BoolArray) -> Segment | None:
    """The segment with only these faces, or None if that leaves none."""
    if kept.all() or not kept.any():
        return segment if kept.any() else None
    return Segment.write(segment.gallery, writer, segment.vectors()[kept], segment.names().filter(to_arrow(kept)))


def manifest_fields(writer: Writer, before: Snapshot, segments: list[Segment], changed: int, runner: Runner) -> Record:
    """For the gallery that has these segments, once `changed` faces have been added or erased."""
    people = before.manifest["people"] + _more_people(before.segments, segments)
    entries = [segment.entry for segment in _merged(writer, segments, runner)]
    after = Snapshot(before.location, before.number, before.manifest | {"segments": entries, "people": people})
    return {"segments": entries, "people": people, "calibration": calibration(after, changed, runner)}


def _more_people(before: list[Segment], after: list[Segment]) -> int:
    shared = {segment.name for segment in before} & {segment.name for segment in after}
    old, new = (distinct(keys_of([s for s in side if s.name not in shared], labels=True)) for side in (before, after))
    gained, lost = new[~among(new, old)], old[~among(old, new)]
    for segment in after:
        if segment.name in shared:
            gained, lost = gained[~segment.holds(gained)], lost[~segment.holds(lost)]
    return len(gained) - len(lost)


def _merged(writer: Writer, segments: list[Segment], runner: Runner) -> list[Segment]:
    """Join neighbours of like size, so that a face is rewritten about as often as its segment doubles."""
    groups: list[list[Segment]] = []
    sizes: list[int] = []
    for segment in segments:
        group, size = [segment], len(segment)
        while sizes and sizes[-1] < 2 * size and sizes[-1] + size <= capacity(writer.space["components"]):
            group, size = groups.pop() + group, sizes.pop() + size
        groups.append(group)
        sizes.append(size)
    graph = Graph()
    tasks = [graph.add(_join, writer.name, tuple(group)) for group in groups if len(group) > 1]
    joined = iter(runner.compute(graph, tasks))
    return [next(joined) if len(group) > 1 else group[0] for group in groups]


def _join(writer: str, segments: tuple[Segment, ...]) -> Segment:
    vectors = np.concatenate([segment.vectors() for segment in segments])
    return Segment.write(segments[0].gallery, writer, vectors, pa.concat_tables(s.names() for s in segments))
