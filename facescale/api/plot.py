"""Plots, as `facescale.plot`. Each takes and returns Matplotlib axes, and makes them if `ax` is None."""

import itertools
import os
from collections.abc import Sequence
from typing import Any, Unpack

import numpy as np
from PIL import Image

import facescale as fs
from facescale.api.evaluate import Evaluation, faces_of
from facescale.api.model import Model
from facescale.api.reading import ReadOptions, opened
from facescale.api.running import running
from facescale.errors import InputError
from facescale.kernels.arrays import GreyArray, Size
from facescale.pipelines.pictures import fetched
from facescale.report import charts, sheets
from facescale.sources.images import parse_size
from facescale.sources.selection import subset
from facescale.store.location import Location, Where
from facescale.store.tables import MATCHES, read_csv

Axes = Any


def _axes(ax: Axes, width: float = 6, height: float = 4) -> Axes:
    if ax is not None:
        return ax
    try:
        from matplotlib import pyplot
    except ImportError as error:
        raise InputError('Plots need Matplotlib. Install the plot extra: pip install ".[plot]"') from error
    return pyplot.subplots(figsize=(width, height), layout="constrained")[1]


def _sheet(ax: Axes, images: Any, columns: int, captions: Sequence[str] = (), headings: Sequence[str] = ()) -> Axes:
    height, width = np.shape(images[0])[:2]
    if captions:  # room under each face
        images = [
            np.pad(np.atleast_3d(face), [(0, height // 3), (0, 0), (0, 0)], constant_values=255) for face in images
        ]
    picture, step = sheets.sheet(images, columns), (len(images[0]) + sheets.GAP, width + sheets.GAP)
    ax = _axes(ax, 1.2 * columns + 0.2, 1.2 * columns * len(picture) / picture.shape[1] + 0.5)
    ax.imshow(picture, interpolation="nearest")
    ax.set_axis_off()
    for number, words in enumerate(captions):
        place = number % columns * step[1] + width / 2, number // columns * step[0] + height + 1
        ax.text(*place, words, ha="center", va="top", fontsize=7, color="black", parse_math=False)
    for number, words in enumerate(headings):
        ax.text(number * step[1] + width / 2, -2, words, ha="center", va="bottom", fontsize=8)
    return ax


def _first(source: Any, count: int, size: Size | None, options: Any, geometry: Any = None) -> tuple[GreyArray, Any]:
    with running({**options, "quiet": True}) as runner:
        found = opened(source, size, options, runner, None, geometry)
        rows = np.arange(min(count, len(found)))
        return fetched(found, rows, runner), subset(found, rows).names()


def _short(text: Any) -> str:
    return str(text) if len(str(text)) <= 20 else f"…{str(text)[-19:]}"


def faces(
    source: Any, count: int = 24, *, size: Size | str | None = None, ax: Axes = None, **options: Unpack[ReadOptions]
) -> Axes:
    """A sheet of the first faces of any source, with their labels.

    >>> ax = fs.plot.faces("photos", 8)
    """
    images, names = _first(source, count, parse_size(size), options)
    return _sheet(ax, images, min(len(images), 8), [_short(row["label"] or row["id"]) for row in names.to_pylist()])


def eigenfaces(model: Model, count: int = 11, *, ax: Axes = None) -> Axes:
    """The mean face, and the first eigenfaces.

    >>> ax = fs.plot.eigenfaces(fs.load("faces.zarr"))
    """
    images = [np.rint(model.mean).astype(np.uint8), *map(sheets.stretched, model.eigenfaces[:count])]
    return _sheet(ax, images, min(len(images), 6), ["mean", *map(str, range(1, len(images)))])


def pixels(model: Model, *, ax: Axes = None) -> Axes:
    """The pixels that a model reads, on its mean face.

    >>> ax = fs.plot.pixels(fs.load("faces.zarr"))
    """
    ax = _sheet(_axes(ax, 4, 4.5), [sheets.marked(model.mean, model.pixels)], 1)
    ax.set_title(f"{len(model.pixels):,} of {model.mean.size:,} pixels")
    return ax


def reconstructions(
    source: Any, model: Model, count: int = 4, *, mask: Any = None, ax: Axes = None, **options: Unpack[ReadOptions]
) -> Axes:
    """The first faces, each beside its reconstruction.

    >>> ax = fs.plot.reconstructions("probes", fs.load("faces.zarr"), mask="mask.png")
    """
    images = _first(source, count, model.size, options, model.summary()["geometry"])[0]
    mask = mask[: len(images)] if np.ndim(mask) == 3 else mask
    estimates = fs.reconstruct(images, model, mask=mask)["image"].values
    pairs, across = [*itertools.chain(*zip(images, estimates, strict=True))], min(len(images), 4)
    return _sheet(ax, pairs, 2 * across, headings=["original", "estimate"] * across)


def upscaling(
    source: Any, prior: Any, factor: float = 4, count: int = 3, *, ax: Axes = None, **options: Unpack[ReadOptions]
) -> Axes:
    """The first faces, reduced by `factor` and then enlarged again in three ways.

    >>> ax = fs.plot.upscaling("probes", fs.train_prior(images, method="paper"))
    """
    prior = fs.load(prior) if isinstance(prior, str | os.PathLike) else prior
    images = _first(source, count, prior.size, options, prior.summary()["geometry"])[0]
    small = fs.downscale(images, factor)["image"].values
    columns = [
        [np.asarray(Image.fromarray(face).resize(prior.size, kind)) for face in small]
        for kind in (Image.Resampling.NEAREST, Image.Resampling.BICUBIC)
    ]
    rows = zip(images, *columns, fs.upscale(small, prior)["image"].values, strict=True)
    return _sheet(ax, [*itertools.chain(*rows)], 4, headings=["original", "small", "bicubic", "estimate"])


def _first_rows(matches: Any, count: int) -> list[dict[str, Any]]:
    if isinstance(matches, str | os.PathLike):
        import dask.dataframe

        location = Location.of(matches)
        if location.suffix == ".csv":
            return list(next(read_csv(location, MATCHES))[:count].to_pylist())
        matches = dask.dataframe.read_parquet(location.url)
    matches = matches.partitions[0].compute() if hasattr(matches, "partitions") else matches
    return list(matches.head(count).to_dict("records"))


def candidates(
    matches: Where | Any, *sources: Any, count: int = 4, top: int = 5, ax: Axes = None, **options: Unpack[ReadOptions]
) -> Axes:
    """The first probes of some matches, each beside its candidates. `sources` hold the probes and the enrolled faces.

    >>> ax = fs.plot.candidates(fs.identify("probes", "staff.zarr", top=3).compute(), "probes", "photos")
    """
    groups: list[list[dict[str, Any]]] = []
    for row in _first_rows(matches, 1000 * count):
        groups += [[]] if row["rank"] == 1 or not groups else []
        groups[-1].append(row)
    groups = [group[:top] for group in groups[:count]]
    with running({**options, "quiet": True}) as runner:
        found = faces_of(sources, [*itertools.chain(*groups)], 0, options, runner)
    blank, columns = np.full_like(next(iter(found.values())), 255), 1 + max(map(len, groups))
    cells = []
    for group in groups:
        own = [(("probe", group[0]["probe"]), f"probe\n{_short(group[0]['probe'])}")]
        own += [(("match", r["match"]), f"{_short(r['label'])}\n{r['distance']:.3g}, {r['decision']}") for r in group]
        cells += [(found.get(key, blank), words) for key, words in own] + [(blank, "")] * (columns - len(own))
    return _sheet(ax, [face for face, _ in cells], columns, [words for _, words in cells])


def _chart(ax: Axes, chart: charts.Chart | None, label: str | None, lacking: str) -> Axes:
    if chart is None:
        raise InputError(f"This curve needs probes of {lacking}, and these matches have none.")
    ax = _axes(ax)
    for name, (x, y) in chart.lines.items():
        ax.plot(x, y, marker="o" if len(x) <= 20 else None, label=name or label)
    if chart.mark is not None:
        ax.axvline(chart.mark, color="grey", linestyle="--")
    ax.set(title=chart.title, xlabel=chart.x, ylabel=chart.y, xscale="log" if chart.logarithmic else "linear")
    ax.yaxis.set_major_formatter("{x:.0%}")
    if ax.get_legend_handles_labels()[0]:
        ax.legend()
    return ax


def cmc(evaluation: Evaluation, *, label: str | None = None, ax: Axes = None) -> Axes:
    """The share of probes whose person is found by each rank.

    >>> ax = fs.plot.cmc(fs.evaluate(fs.identify("probes", "staff.zarr", top=5)))
    """
    ax = _chart(ax, charts.cmc(evaluation), label, "enrolled people")
    ax.locator_params("x", integer=True)
    return ax


def dir(evaluation: Evaluation, *, label: str | None = None, ax: Axes = None) -> Axes:
    """DIR against FPIR, over all thresholds. The dashed line is at the threshold that was used.

    >>> ax = fs.plot.dir(fs.evaluate(fs.identify("probes", "staff.zarr")))
    """
    return _chart(ax, charts.detection(evaluation), label, "both strangers and enrolled people")


def distances(evaluation: Evaluation, *, ax: Axes = None) -> Axes:
    """How far first candidates are: the right people, the wrong ones, and those of strangers.

    >>> ax = fs.plot.distances(fs.evaluate(fs.identify("probes", "staff.zarr")))
    """
    return _chart(ax, charts.distances(evaluation.tally.histogram, evaluation["threshold"]), None, "faces")
