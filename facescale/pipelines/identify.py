"""Find each probe's closest enrolled people."""

from dataclasses import asdict, dataclass
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from facescale.kernels.arrays import IndexArray, renumbered
from facescale.kernels.encoding import Encoder
from facescale.kernels.processor import use_integers
from facescale.pipelines.searching import Searcher
from facescale.runtime.graph import Graph, Ref
from facescale.runtime.runner import Runner
from facescale.sources.faces import Faces, Reader
from facescale.store.checks import fingerprint
from facescale.store.gallery import Snapshot
from facescale.store.location import Location
from facescale.store.names import positions, to_arrow, to_text
from facescale.store.record import Record
from facescale.store.tables import DECISIONS, MATCHES, TableFormat

_MATCH, _UNKNOWN, _NOT_A_FACE, _UNCALIBRATED = range(len(DECISIONS))


@dataclass(frozen=True)
class Matching:
    top: int
    threshold: float | None
    exclude_self: bool


@dataclass(frozen=True)
class Matcher:
    """All that a worker needs beside the probes. B is its largest part."""

    encoder: Encoder
    searcher: Searcher
    options: Matching
    probes: int  # in the whole job

    def matches(self, reader: Reader) -> tuple[Any, IndexArray]:
        """The table for some probes, and how many of them got each decision at rank 1."""
        block, enrolled = reader.read(self.encoder.pixels), self.searcher.enrolled()
        components, pixels = self.encoder.weights.shape
        integers = use_integers(self.probes * components * (4 * pixels + len(enrolled.ids)))
        excluded = None
        if self.options.exclude_self:
            excluded = positions(pc.index_in(block.names["id"], value_set=enrolled.ids))
        found = enrolled.index.search(self.encoder.encode(block.values, integers), self.options.top, integers, excluded)

        probes = block.names.append_column("enrolled", pc.is_in(block.names["label"], value_set=enrolled.people))
        ranks = np.ones(len(found.probes), np.int32)
        if self.options.top > 1 or len(ranks) != len(probes):
            ranks += np.arange(len(ranks), dtype=np.int32) - np.searchsorted(found.probes, found.probes)
            probes = probes.take(to_arrow(found.probes))
        rows = found.rows
        threshold = self.options.threshold
        if threshold is None:
            thresholds, decisions = (
                pa.nulls(len(rows), pa.float64()),
                np.full(len(rows), _UNCALIBRATED, np.int8),
            )
        else:
            thresholds = to_arrow(np.full(len(rows), threshold, np.float64))
            decisions = np.where(found.distances <= threshold, _MATCH, _UNKNOWN).astype(np.int8)
        columns = [
            *probes.columns,
            to_arrow(ranks),
            _coded(enrolled.people, enrolled.index.space.people[rows]),
            _coded(enrolled.ids, rows),
            to_arrow(found.distances),
            thresholds,
            pa.DictionaryArray.from_arrays(to_arrow(decisions), to_text(list(DECISIONS))),
        ]
        return pa.table(columns, MATCHES.names), np.bincount(decisions[ranks == 1], minlength=len(DECISIONS))


def _coded(texts: Any, rows: IndexArray) -> Any:
    """These rows of distinct texts. Parquet writes a dictionary whole, so it holds only what is used."""
    used, numbers = map(to_arrow, renumbered(rows))
    return pa.DictionaryArray.from_arrays(numbers, texts.take(used), safe=False)


def _start(faces: Faces, gallery: Snapshot, encoder: Encoder, options: Matching) -> tuple[Graph, Ref]:
    graph = Graph(faces.layer)
    return graph, graph.share(Matcher(encoder, Searcher(gallery), options, len(faces)))


def _frame(matcher: Matcher, reader: Reader) -> Any:
    return matcher.matches(reader)[0].cast(MATCHES).to_pandas()


def identify_lazily(faces: Faces, gallery: Snapshot, encoder: Encoder, options: Matching, runner: Runner) -> Any:
    """The matches as a Dask DataFrame."""
    import dask.dataframe

    graph, matcher = _start(faces, gallery, encoder, options)
    frames = [graph.add(_frame, matcher, part.reader, work=part.count) for part in faces.parts]
    if runner.has_own_client:  # those workers will be gone when this returns
        results, graph = runner.compute(graph, frames, "Identifying"), Graph()
        frames = [graph.share(result) for result in results]
    keys, meta = [frame.key for frame in frames], MATCHES.empty_table().to_pandas()
    return dask.dataframe.from_graph(graph.tasks, meta, [None] * (len(keys) + 1), keys, "matches")


def _write(matcher: Matcher, reader: Reader, form: TableFormat, stage: Location, part: str) -> str:
    """The file's name ends with its counts of decisions, so that resuming need not read it."""
    table, counts = matcher.matches(reader)
    name = ".".join([part, *map(str, counts)])
    form.write_part(stage / name, table)
    return name


def identify(
    faces: Faces,
    gallery: Snapshot,
    encoder: Encoder,
    options: Matching,
    target: Location,
    overwrite: bool,
    runner: Runner,
) -> Record:
    """Write the matches, and return a summary of them."""
    form = TableFormat(MATCHES, csv=target.suffix == ".csv")
    output = form.output(target, "matches", overwrite)
    settings = fingerprint(gallery.manifest, asdict(options), form.csv)
    job = fingerprint(settings, faces.fingerprint)
    summary = {
        "probes": len(faces),
        "enrolled": len(gallery),
        "people": gallery.manifest["people"],
        **asdict(options),
    }
    if output.claim(job, [faces.origin, gallery.location]):
        return summary
    with output.staging() as staged:
        graph, matcher = _start(faces, gallery, encoder, options)
        done, files = {name.partition(".")[0]: name for name in staged}, []
        for number, part in enumerate(faces.parts):
            name = fingerprint(settings, part.fingerprint, number)
            if name in done:
                files.append(graph.share(done[name]))
            else:
                files.append(graph.add(_write, matcher, part.reader, form, output.stage, name, work=part.count))
        joined = [graph.add(form.join, output.stage, job, files)] if form.csv else []
        files = runner.compute(graph, [*files, *joined], "Identifying")[: len(files)]
        totals = np.array([file.split(".")[1:] for file in files], np.int64).sum(axis=0)
        summary["decisions"] = dict(zip(DECISIONS, totals.tolist(), strict=True))
        form.publish(output, job, files, **summary)
    return summary
