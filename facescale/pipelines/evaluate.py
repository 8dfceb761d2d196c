"""Tally a table of matches, part by part."""

import functools
from collections import Counter
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from dask.task_spec import TaskRef

from facescale.errors import DamagedError, InputError
from facescale.kernels.arrays import BoolArray
from facescale.kernels.scores import RIGHT, STRANGER, WRONG, Histogram, closest
from facescale.pipelines.verify import check_members
from facescale.runtime.graph import Graph
from facescale.runtime.runner import Runner
from facescale.sources.opening import is_instance
from facescale.store.location import Location
from facescale.store.names import to_arrow, to_numpy, to_text
from facescale.store.record import Record, check_present, find_record, open_record
from facescale.store.tables import DECISIONS, MATCHES, read_csv

_WORST = 12
_BATCH = 1 << 17  # rows
_SAME = 1e-9  # a distance this small is between two copies of one photo


class Tally(NamedTuple):
    counts: Counter[Any]
    histogram: Histogram
    thresholds: tuple[float, float]  # the least and the greatest
    worst: dict[int, list[Record]]  # by kind: the wrong first candidates that came closest

    def plus(self, other: Tally) -> Tally:
        (low, high), worst = other.thresholds, other.worst
        return Tally(
            self.counts + other.counts,
            self.histogram.plus(other.histogram),
            (min(self.thresholds[0], low), max(self.thresholds[1], high)),
            {kind: sorted(self.worst[kind] + worst[kind], key=lambda row: row["distance"])[:_WORST] for kind in worst},
        )


def _flags(values: Any) -> BoolArray:
    return to_numpy(pc.and_kleene(values, values.is_valid()).cast(pa.uint8())).astype(bool)


def _tally(table: Any) -> Tally:
    """Every count is of single rows, so it does not matter where a table is cut."""
    if missing := [name for name in MATCHES.names if name not in table.column_names]:
        raise InputError(f"The table has no column {missing[0]}. Give the matches that `identify` made.")
    table = table.select(MATCHES.names)

    def column(name: str) -> Any:
        return table[name].cast(MATCHES.field(name).type)

    if column("rank").null_count or column("distance").null_count:
        raise InputError("Some matches have no rank or distance. Give the matches that `identify` made.")
    ranks, counts = to_numpy(column("rank")), Counter[Any]()
    right = _flags(pc.equal(column("label"), column("probe_label"))) & _flags(column("probe_enrolled"))
    for name, rows in (("rows", ranks), ("hits", ranks[right])):
        counts.update({(name, rank): count for rank, count in enumerate(np.bincount(rows).tolist())})
    if not (first := ranks == 1).all():  # all else concerns first candidates
        table, right = table.filter(to_arrow(first)), right[first]
    distances, decisions = to_numpy(column("distance")), column("decision")
    labelled = _flags(table["probe_label"].is_valid())
    enrolled = _flags(column("probe_enrolled")) & labelled
    decided = {name: _flags(pc.equal(decisions, to_text([name])[0])) for name in DECISIONS}
    kinds, matched = np.where(right, RIGHT, np.where(enrolled, WRONG, STRANGER)), decided["match"] & labelled
    flags = {
        "enrolled": enrolled,
        "strangers": labelled & ~enrolled,
        "self": distances <= _SAME,
        **{("matched", kind): matched & (kinds == kind) for kind in (RIGHT, WRONG, STRANGER)},
        **decided,
    }
    counts.update({"probes": len(table)} | {name: int(rows.sum()) for name, rows in flags.items()})
    scored, limits = labelled & ~decided["not_a_face"], pc.min_max(column("threshold")).as_py()
    return Tally(
        counts,
        Histogram.of(distances[scored], kinds[scored]),
        (np.inf, -np.inf) if limits["min"] is None else (limits["min"], limits["max"]),
        {
            kind: table.take(to_arrow(closest(distances, scored & (kinds == kind), _WORST))).cast(MATCHES).to_pylist()
            for kind in (WRONG, STRANGER)
        },
    )


def _of_frame(frame: Any) -> Tally:
    return _tally(pa.Table.from_pandas(frame, preserve_index=False))


def _batches(file: Location) -> Iterator[Any]:
    from pyarrow import parquet

    try:
        with file.open() as stream:
            coded = [name for name in parquet.ParquetFile(stream).schema_arrow.names if name == "match"]
            reader = parquet.ParquetFile(stream, read_dictionary=coded, page_checksum_verification=True)
            for batch in reader.iter_batches(_BATCH, use_threads=False):
                yield pa.Table.from_batches([batch])  # `pyarrow.table` would load pandas
    except (pa.ArrowException, OSError) as error:
        raise DamagedError.at(file, "it is not valid Parquet") from error


def _of_file(file: Location) -> Tally:
    tables = read_csv(file, MATCHES) if file.suffix == ".csv" else _batches(file)
    first = next(tables, pa.Table.from_batches([], MATCHES))
    return functools.reduce(Tally.plus, map(_tally, tables), _tally(first))


def _files(location: Location) -> list[Location]:
    check_present(location)
    if not location.is_folder():
        return [location]
    names = [name for name in location.entries() if name.endswith(".parquet") and name[0] not in "._"]
    if find_record(location) or not names:
        check_members(location, open_record(location, "matches"))
    return [location / name for name in names]


def tally(matches: Any, runner: Runner) -> Tally:
    """Of a `Location`, or a pandas, Dask or Arrow table."""
    if isinstance(matches, Location):
        graph = Graph()
        parts = [graph.add(_of_file, file, work=1) for file in _files(matches)]
    elif is_instance(matches, "dask.dataframe", "DataFrame"):
        matches = matches.optimize()
        graph = Graph(matches.__dask_graph__())
        parts = [graph.add(_of_frame, TaskRef(key), work=1) for key in matches.__dask_keys__()]
    elif isinstance(matches, pa.Table) or is_instance(matches, "pandas", "DataFrame"):
        return _tally(matches) if isinstance(matches, pa.Table) else _of_frame(matches)
    else:
        raise InputError(f"Matches must be a path or a DataFrame, not {type(matches).__name__}.")
    return runner.compute(graph, [graph.reduce(Tally.plus, parts)], "Evaluating", "parts")[0]  # type: ignore[no-any-return]
