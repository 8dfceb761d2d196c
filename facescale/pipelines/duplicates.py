"""Find pairs of labels that are probably one person, by searching a gallery against itself."""

from typing import Any

import numpy as np
import pyarrow as pa

from facescale.errors import InputError
from facescale.kernels.arrays import runs
from facescale.pipelines.searching import Shard, shard_rows
from facescale.runtime.graph import Graph
from facescale.runtime.runner import Runner
from facescale.store.gallery import Snapshot
from facescale.store.names import numbered, to_arrow, to_numpy
from facescale.store.tables import PAIRS

_TOPS = (3, 24, 192, 1536)  # a face whose last candidate is still close is searched again for more
_MOST = 20_000_000
_RUN = 1 << 15


def _too_many(threshold: float) -> InputError:
    return InputError(f"Too many people lie within the threshold {threshold:.4g}. Give a lower --threshold or --fpir.")


def _pairs(gallery: Snapshot, rows: range, others: range, threshold: float) -> Any:
    """Each of these faces, with each other person among `others` who is within the threshold."""
    shard, vectors, names = Shard(gallery, others), gallery.vectors(rows), gallery.names(rows)
    waiting, tables = np.arange(len(rows)), []
    for top in _TOPS:
        if len(waiting) * top > _MOST:
            break
        (probes, matches, distances), labels, ids, _ = shard.search(vectors[waiting], top, len(gallery))
        close = distances <= threshold
        unsettled = np.bincount(probes[close], minlength=len(waiting)) == top
        kept = np.flatnonzero(close & ~unsettled[probes])
        own, taken = waiting[probes[kept]], to_arrow(kept)
        first, second = names.take(to_arrow(own)), [column.take(taken).cast(pa.string()) for column in (labels, ids)]
        columns = [first["label"], second[0], first["id"], second[1], to_arrow(distances[kept])]
        table = pa.table([*columns, to_arrow(own + rows.start), to_arrow(matches[kept])], [*PAIRS.names, "a", "b"])
        tables.append(table.filter(pa.compute.not_equal(table["label_a"], table["label_b"])))
        if not len(waiting := waiting[unsettled]):
            return pa.concat_tables(tables)
    raise _too_many(threshold)


def _closest(threshold: float, tables: list[Any]) -> Any:
    """Each pair of labels once, at its closest faces, with the earlier face first."""
    table = pa.concat_tables(tables)
    if len(table) > _MOST:
        raise _too_many(threshold)
    labels, ids = (
        pa.chunked_array([*table[f"{n}_a"].chunks, *table[f"{n}_b"].chunks], pa.string()) for n in ("label", "id")
    )
    rows, distances = np.stack([to_numpy(table["a"]), to_numpy(table["b"])]), to_numpy(table["distance"])
    people = np.sort(numbered(labels)[0].reshape(2, -1).astype(np.int64), axis=0)
    order = np.lexsort([rows.max(axis=0), rows.min(axis=0), distances])
    order = order[np.sort(np.unique((people[0] * len(labels) + people[1])[order], return_index=True)[1])]
    first, second = (to_arrow(order + len(table) * side[order]) for side in (rows[0] > rows[1], rows[0] < rows[1]))
    columns = [labels.take(first), labels.take(second), ids.take(first), ids.take(second), to_arrow(distances[order])]
    return pa.table(columns, schema=PAIRS)


def close_pairs(gallery: Snapshot, threshold: float, runner: Runner) -> Any:
    """An Arrow table of `PAIRS`, closest first."""
    graph, shards = Graph(), shard_rows(gallery)
    shared = graph.share(gallery)
    tasks = [
        graph.add(_pairs, shared, shard[run], others, threshold, work=1)
        for number, shard in enumerate(shards)
        for run in runs(len(shard), min(_RUN, max(1024, len(shard) // 8)))
        for others in shards[number:]
    ]
    return runner.compute(graph, [graph.add(_closest, threshold, tasks)], "Comparing", "blocks")[0]
