"""Score matches, and split a set of faces so that the scores are fair."""

import os
from collections.abc import Sequence
from typing import Any, Unpack

import numpy as np
lazy import xarray

from facescale.api import checking as checked
from facescale.api.faces import open_faces
from facescale.api.reading import ReadOptions, opened
from facescale.api.running import Options, running
from facescale.errors import InputError
from facescale.kernels.arrays import Size, random_turns
from facescale.kernels.scores import RIGHT, STRANGER, WRONG, operating_points, share
from facescale.pipelines.evaluate import Tally, tally
from facescale.pipelines.pictures import pictures
from facescale.report import page
from facescale.report.markup import Html
from facescale.runtime.runner import Runner
from facescale.store.checks import checksum, fingerprint
from facescale.store.location import Location, Where
from facescale.store.output import Output
from facescale.store.record import Record, find_record
from facescale.store.tables import DECISIONS

_SHOWN = (112, 128)  # the grid of a face in a report


class Evaluation(dict[str, Any]):
    """The scores of some matches, by the names that `facescale evaluate --json` prints.

    Each score has its `rate`, its `count` and `total`, and the `low` and `high` ends of a 95% interval.
    """

    def __init__(self, counted: Tally, similarity: bool = False) -> None:
        counts, (low, high) = counted.counts, counted.thresholds
        enrolled, strangers = counts["enrolled"], counts["strangers"]
        top = max(key[1] for key, count in counts.items() if key[0] == "rows" and count)
        hits = np.cumsum([counts["hits", rank] for rank in range(1, top + 1)])
        decided = counts["uncalibrated"] == 0
        super().__init__(
            kind="evaluation",
            probes=counts["probes"],
            enrolled=enrolled,
            strangers=strangers,
            unlabelled=counts["probes"] - enrolled - strangers,
            self_matches=counts["self"],
            decisions={name: counts[name] for name in DECISIONS},
            threshold=low if low == high else None,
            similarity=1 - low if low == high and similarity else None,
            rank1=share(hits[0], enrolled),
            dir=share(counts["matched", RIGHT], enrolled * decided),
            fpir=share(counts["matched", STRANGER], strangers * decided),
            misidentified=share(counts["matched", WRONG], enrolled * decided),
            cmc=[{"rank": rank + 1, **share(count, enrolled)} for rank, count in enumerate(hits)],
            curve=operating_points(counted.histogram, enrolled, strangers),
        )
        self.tally = counted

    def _repr_html_(self) -> str:
        return page.summary(self, self.tally.histogram)

    def __repr__(self) -> str:
        scores = [f"{name} {self[name]['rate']:.1%}" for name in ("rank1", "dir", "fpir") if self[name]["total"]]
        own = [f"{self['self_matches']:,} matched with themselves"] if self["self_matches"] else []
        return f"<facescale.Evaluation of {self['probes']:,} probes: {', '.join(scores + own)}>"


def evaluate(
    matches: Any, *, report: Where | None = None, faces: Any = None, overwrite: bool = False, **options: Unpack[Options]
) -> Evaluation:
    """Score matches against their probes' labels: the CMC curve, and DIR against FPIR.

    `matches` is a path, or a pandas or Dask DataFrame, and need not fit in memory. `report` is an HTML file to
    write. It shows the worst cases' faces only if `faces` gives their source, or a list of sources.

    >>> fs.evaluate(fs.identify("probes", "staff.zarr"))["rank1"]["rate"] > 0.5
    True
    """
    location = Location.of(matches) if isinstance(matches, str | os.PathLike) else None
    sources = [] if faces is None else faces if isinstance(faces, list | tuple) else [faces]
    if sources and report is None:
        raise InputError("--faces are shown in the report. Give --report too, or leave them out.")
    with running(options) as runner:
        output = None if report is None else Output(Location.of(report), "report", overwrite, _is_report)
        if output:
            output.claim(None, [location])
        counted = tally(location or matches, runner)
        if not counted.counts["enrolled"] + counted.counts["strangers"]:
            raise InputError(
                f"No probe of {location or 'the matches'} has a label, so nothing can be scored. "
                "Identify faces that have labels; see --labels."
            )
        record: Record = (find_record(location) if location and location.is_folder() else None) or {}
        scores = Evaluation(counted, record.get("similarity") is not None)
        if output:
            title = f"Evaluation of {location.name}" if location else "Evaluation"
            data = page.page(title, *report_sections(scores, sources, options, runner))
            with output.staging():
                output.publish(fingerprint(checksum(data)), {}, {"": data})
            scores["report"] = str(output.target)
    return scores


def _is_report(file: Location) -> bool:
    with file.open() as stream:
        return stream.read(len(page.OPENING)) == page.OPENING


def faces_of(sources: Sequence[Any], rows: list[Record], probes: int, options: Any, runner: Runner) -> page.Pictures:
    """The probes and the enrolled faces that these rows of matches name."""
    found = pictures([opened(source, _SHOWN, options, runner) for source in sources], rows, probes, runner)
    if rows and not found:
        raise InputError(f"The faces given hold none of the matches' ids, such as {rows[0]['probe']}. Check --faces.")
    return found


def report_sections(scores: Evaluation, sources: Sequence[Any], options: Any, runner: Runner) -> list[Html]:
    sections, worst = [page.summary(scores, scores.tally.histogram)], scores.tally.worst
    if sources:
        found = faces_of(sources, worst[WRONG] + worst[STRANGER], scores["probes"], options, runner)
        sections += page.worst("Enrolled people who came closest to someone else", worst[WRONG], found)
        sections += page.worst("Strangers who came closest to someone", worst[STRANGER], found)
    return sections


def split(
    faces: Any,
    *,
    training: float = 0.5,
    strangers: float = 0.0,
    photos: int = 1,
    seed: int = 0,
    size: Size | str | None = None,
    **options: Unpack[ReadOptions],
) -> tuple[xarray.Dataset, xarray.Dataset, xarray.Dataset]:
    """Split labelled faces by person into lazy Datasets: to train on, to enrol, and to identify.

    A share `training` of the people train. Of the others, a share `strangers` are only probes, and the rest
    enrol `photos` random photos each. Nobody is both trained on and tested.

    >>> training, enrolled, probes = fs.split("photos")
    >>> set(training["label"].values) & set(probes["label"].values)
    set()
    """
    dataset = open_faces(faces, size, **options)
    labels = dataset["label"].values
    if not all(isinstance(label, str) for label in labels):
        raise InputError("Splitting by person needs a label for every face. See --labels.")
    if not (0 < training < 1 and 0 <= strangers < 1):
        raise InputError("`training` and `strangers` are shares of the people, between 0 and 1.")
    random = np.random.default_rng(checked.whole("seed", seed, 0, 2**63 - 1))
    names, people = np.unique(labels.astype(str), return_inverse=True)
    people, trained = random.permutation(len(names))[people], round(training * len(names))
    known = trained + round((1 - strangers) * (len(names) - trained))
    photo = random_turns(people, random)
    enrolled = (people >= trained) & (people < known) & (photo < checked.whole("photos", photos, 1, 10**9))
    roles = people < trained, enrolled, (people >= trained) & ~enrolled
    if not all(role.any() for role in roles):
        raise InputError(f"{len(labels):,} faces of {len(names):,} people leave a part of the split empty. Give more.")
    first, second, third = (dataset.isel(face=np.flatnonzero(role)) for role in roles)
    return first, second, third
