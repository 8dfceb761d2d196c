"""Find each probe's closest enrolled people."""

import functools
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa

from facescale.kernels.arrays import BoolArray, FloatArray, IndexArray, runs
from facescale.kernels.calibration import Curve
from facescale.pipelines.calibrate import NEIGHBOURS
from facescale.pipelines.probes import Prober, Probes, joined
from facescale.pipelines.searching import Found, Shard, merged, shard_rows
from facescale.runtime.graph import Graph, Ref
from facescale.runtime.runner import Runner
from facescale.sources.faces import Faces, Reader
from facescale.store.checks import fingerprint
from facescale.store.gallery import Snapshot
from facescale.store.location import Location
from facescale.store.names import Names, to_arrow, to_text
from facescale.store.output import Output
from facescale.store.record import Record
from facescale.store.tables import DECISIONS, MATCHES, TableFormat

_MATCH, _UNKNOWN, _NOT_A_FACE, _UNCALIBRATED = range(len(DECISIONS))
_BATCH_VALUES, _BATCH_ROWS = 1 << 23, 1 << 18  # of the probes that share one reading of each shard

Finish = Callable[[Probes, Found], Any]
"""What a worker makes of one part's candidates."""


@dataclass(frozen=True)
class Search:
    """Some faces against a gallery."""

    faces: Faces
    gallery: Snapshot
    prober: Prober
    top: int
    exclude_self: bool = False
    masks: BoolArray | None = None  # one for each face

    def tasks(self, graph: Graph, finishes: Mapping[int, Finish]) -> list[Ref]:
        """Add a task for each of the numbered parts.

        A gallery of one shard stays in each worker. A larger one is read shard by shard for each batch of parts.
        """
        parts, shards, prober = self.faces.parts, shard_rows(self.gallery), graph.share(self.prober)
        starts = np.cumsum([0, *(part.count for part in parts)]).tolist()
        options = self.top, len(self.faces), self.exclude_self

        def reading(number: int) -> tuple[Any, ...]:
            masks = None if self.masks is None else self.masks[starts[number] : starts[number + 1]]
            return prober, parts[number].reader, masks

        if len(shards) == 1:
            whole = graph.share(Shard(self.gallery))
            return [
                graph.add(_match, f, whole, *options, *reading(n), work=parts[n].count) for n, f in finishes.items()
            ]
        gallery, numbers, results = graph.share(self.gallery), list(finishes), []
        longest = min(_BATCH_VALUES // self.gallery.space["components"], _BATCH_ROWS // self.top)
        for run in runs(len(numbers), max(1, longest // max(part.count for part in parts))):
            probes = [graph.add(Prober.probes, *reading(number)) for number in numbers[run]]
            ends = np.cumsum([0, *(parts[number].count for number in numbers[run])]).tolist()
            batch, shares = graph.add(joined, probes), np.diff(np.linspace(0, ends[-1], len(shards) + 1).round())
            found = [
                graph.add(_search_shard, gallery, rows, batch, *options, work=int(share))
                for rows, share in zip(shards, shares, strict=True)
            ]
            while len(found) > 1:
                found = [graph.add(merged, self.top, found[group]) for group in runs(len(found), 4)]
            results += [
                graph.add(_finish, finishes[number], own, found[0], first)
                for number, own, first in zip(numbers[run], probes, ends, strict=False)
            ]
        return results


def _match(
    finish: Finish, shard: Shard, top: int, total: int, exclude_self: bool, prober: Prober, reader: Reader, masks: Any
) -> Any:
    probes = prober.probes(reader, masks)
    return finish(probes, shard.search(probes.vectors, top, total, probes.names, exclude_self))


def _search_shard(
    gallery: Snapshot, rows: range, batch: tuple[FloatArray, Names], top: int, total: int, exclude_self: bool
) -> Found:
    return Shard(gallery, rows).search(batch[0], top, total, batch[1], exclude_self)


def _finish(finish: Finish, probes: Probes, batch: Found, first: int) -> Any:
    last = first + len(probes.names)
    run = slice(*batch.candidates.probes.searchsorted([first, last]).tolist())
    own = batch.candidates.take(np.arange(run.start, run.stop))
    own = own._replace(probes=own.probes - first)
    return finish(probes, Found(own, batch.labels[run], batch.ids[run], batch.enrolled[first:last]))


def _table(probes: Probes, found: Found) -> tuple[Any, IndexArray]:
    """The matches of some probes, and how many of them got each decision at rank 1."""
    numbers, _, distances = found.candidates
    names, ranks = probes.names.append_column("enrolled", found.enrolled), np.ones(len(numbers), np.int32)
    thresholds, are_faces = probes.thresholds, probes.are_faces
    if len(numbers) != len(names) or (numbers[1:] == numbers[:-1]).any():
        ranks += np.arange(len(ranks), dtype=np.int32) - np.searchsorted(numbers, numbers)
        names, thresholds, are_faces = names.take(to_arrow(numbers)), thresholds[numbers], are_faces[numbers]
    decisions, unset = np.where(distances <= thresholds, np.int8(_MATCH), np.int8(_UNKNOWN)), np.isnan(thresholds)
    decisions[unset], decisions[~are_faces] = _UNCALIBRATED, _NOT_A_FACE
    limits = pa.Array.from_buffers(
        pa.float64(), len(unset), [to_arrow(~unset).buffers()[1] if unset.any() else None, pa.py_buffer(thresholds)]
    )
    columns = [*names.columns, to_arrow(ranks), found.labels, found.ids, to_arrow(distances), limits]
    columns.append(pa.DictionaryArray.from_arrays(to_arrow(decisions), to_text(list(DECISIONS))))
    return pa.table(columns, MATCHES.names), np.bincount(decisions[ranks == 1], minlength=len(DECISIONS))


def _frame(probes: Probes, found: Found) -> Any:
    return _table(probes, found)[0].cast(MATCHES).to_pandas()


def identify_lazily(search: Search, runner: Runner) -> Any:
    """The matches as a Dask DataFrame."""
    import dask.dataframe

    graph = Graph(search.faces.layer)
    frames = search.tasks(graph, dict.fromkeys(range(len(search.faces.parts)), _frame))
    if runner.has_own_client:  # those workers will be gone when this returns
        results, graph = runner.compute(graph, frames, "Identifying"), Graph()
        frames = [graph.share(result) for result in results]
    keys, meta = [frame.key for frame in frames], MATCHES.empty_table().to_pandas()
    return dask.dataframe.from_graph(graph.tasks, meta, [None] * (len(keys) + 1), keys, "matches")


def _write(form: TableFormat, stage: Location, part: str, probes: Probes, found: Found) -> str:
    """The file's name ends with its counts of decisions, so that resuming need not read it."""
    table, counts = _table(probes, found)
    name = ".".join([part, *map(str, counts)])
    form.write_part(stage / name, table)
    return name


def identify(
    search: Search, form: TableFormat, output: Output, settings: str, summary: Record, runner: Runner
) -> Record:
    """Write the matches to a claimed output, and return their summary. `settings` names all but the faces."""
    job, graph = fingerprint(settings, search.faces.fingerprint), Graph(search.faces.layer)
    names = [fingerprint(settings, part.fingerprint, number) for number, part in enumerate(search.faces.parts)]
    with output.staging() as staged:
        done = {name.partition(".")[0]: name for name in staged}
        writers = {n: functools.partial(_write, form, output.stage, x) for n, x in enumerate(names) if x not in done}
        tasks = iter(search.tasks(graph, writers))
        files = [graph.share(done[name]) if name in done else next(tasks) for name in names]
        files = runner.compute(graph, files, "Identifying")
        if form.csv:  # apart, or else Dask would redo the finished parts of a worker that is lost
            runner.compute(graph := Graph(), [graph.add(form.join, output.stage, job, tuple(files))])
        totals = np.array([file.split(".")[1:] for file in files], np.int64).sum(axis=0)
        summary = summary | {"decisions": dict(zip(DECISIONS, totals.tolist(), strict=True))}
        form.publish(output, job, files, **summary)
    return summary


def _distances(probes: Probes, found: Found) -> FloatArray:
    return found.candidates.distances.reshape(len(probes.names), -1)[probes.are_faces]


def strangers_curve(strangers: Faces, gallery: Snapshot, prober: Prober, runner: Runner) -> Curve | None:
    """How close these people, who are known not to be enrolled, come to the gallery's faces."""
    graph, search = Graph(strangers.layer), Search(strangers, gallery, prober, NEIGHBOURS)
    tasks = search.tasks(graph, dict.fromkeys(range(len(strangers.parts)), _distances))
    neighbours = np.concatenate(runner.compute(graph, tasks, "Calibrating"))
    return Curve.of_neighbours(neighbours, len(gallery), duplicates=False) if len(neighbours) else None
