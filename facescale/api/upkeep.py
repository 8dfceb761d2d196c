"""Keep a gallery right: erase people, and find those who are enrolled twice."""

from collections.abc import Iterable
from typing import Any, Unpack

from facescale.api import checking as checked
from facescale.api.gallery import Gallery, shown_threshold
from facescale.api.running import RunOptions, running
from facescale.api.written import Written
from facescale.errors import InputError
from facescale.pipelines.calibrate import threshold_for
from facescale.pipelines.duplicates import close_pairs
from facescale.pipelines.remove import remove as erase
from facescale.sources.labels import composed
from facescale.sources.tables import read_table
from facescale.store.checks import fingerprint
from facescale.store.gallery import Snapshot
from facescale.store.location import Location, Where
from facescale.store.record import check_present
from facescale.store.tables import PAIRS, TableFormat

Texts = str | int | Iterable[str | int] | None


def _texts(values: Texts) -> list[str]:
    return [] if values is None else list(map(str, values)) if _is_list(values) else [str(values)]  # type: ignore[arg-type]


def _is_list(values: Texts) -> bool:
    return isinstance(values, Iterable) and not isinstance(values, str)


def _listed(file: Location) -> tuple[list[str], list[str]]:
    """The labels and the ids in a table, or the labels on the lines of any other file."""
    check_present(file)
    if file.suffix not in (".csv", ".tsv", ".parquet"):
        try:
            return [*filter(None, map(str.strip, file.read().decode("utf-8-sig").splitlines()))], []
        except UnicodeDecodeError as error:
            raise InputError(f"{file} is not UTF-8 text. Save it as UTF-8, with one label on each line.") from error
    table = read_table(file, ("label", "id"))
    labels, ids = (table.columns.get(name, ()) for name in ("label", "id"))
    if both := [row for row, pair in enumerate(zip(labels, ids, strict=False)) if all(pair)]:
        raise InputError(
            f"There is a label and an id on {table.place(both[0])}. "
            "Keep the label to erase the person, or the id to erase one face."
        )
    return [*filter(None, labels)], [*filter(None, ids)]


def remove(
    gallery: Gallery | Where,
    labels: Texts = None,
    *more: str,
    id: Texts = None,
    from_: Where | None = None,
    missing_ok: bool = False,
    **options: Unpack[RunOptions],
) -> Gallery:
    """Erase people by label, or single faces by `id`, from every file of a gallery. All or nothing.

    `from_` is a file with a label on each line, or a table with a `label` or an `id` column.

    >>> gallery = fs.enroll(images, "leavers.zarr", model="faces.zarr", labels=labels)
    >>> gallery.people - fs.remove(gallery, labels[0]).people
    1
    """
    listed = _listed(Location.of(from_)) if from_ is not None else ([], [])
    people, faces = [*_texts(labels), *_texts(more), *listed[0]], [*_texts(id), *listed[1]]
    if not (people or faces):
        raise InputError("Nothing is named for removal. Give labels, --id, or --from with a file that lists some.")
    with running(options, RunOptions) as runner:
        return Gallery(*erase(Snapshot.open(Location.of(gallery)), [*map(composed, people)], faces, missing_ok, runner))


def duplicates(
    gallery: Gallery | Where,
    out: Where | None = None,
    *,
    fpir: float | None = None,
    threshold: float | None = None,
    overwrite: bool = False,
    **options: Unpack[RunOptions],
) -> Any:
    """Pairs of labels that are probably one person, closest first, as a pandas DataFrame.

    With `out`, they are written there instead, as Parquet or as one `.csv` file. By chance alone, about a share
    `fpir` of the faces will be in a pair.

    >>> list(fs.duplicates("staff.zarr"))
    ['label_a', 'label_b', 'id_a', 'id_b', 'distance']
    """
    fpir, threshold = checked.deciding(fpir, threshold)
    with running(options, RunOptions) as runner:
        snapshot = Snapshot.open(Location.of(gallery))
        if fpir is not None:
            threshold = threshold_for(snapshot, fpir)
        if threshold is None:
            raise InputError(f"{snapshot.location} has too few people to calibrate on. Give a --threshold.")
        if out is None:
            return close_pairs(snapshot, threshold, runner).to_pandas()
        target = Location.of(out)
        form = TableFormat(PAIRS, csv=target.suffix == ".csv")
        output, job = form.output(target, "pairs", overwrite), fingerprint(snapshot.manifest, threshold, form.csv)
        finished = output.claim(job, [snapshot.location])
        pairs = close_pairs(snapshot, threshold, runner)
    summary = {"pairs": len(pairs), "fpir": fpir, **shown_threshold(threshold, snapshot.space)}
    if not finished:
        form.write_whole(output, job, pairs, **summary)
    return Written(path=str(target), kind="pairs", **summary)
