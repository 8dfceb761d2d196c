"""An evaluation's charts: what each shows, and how it is drawn as SVG."""

import math
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from facescale.kernels.arrays import FloatArray
from facescale.kernels.scores import Histogram
from facescale.report.markup import Html, tag

COLOURS = ("#1b6ca8", "#d9822b", "#7a7a7a")
_WIDTH, _HEIGHT, _LEFT, _RIGHT, _TOP, _BOTTOM = 440, 300, 52, 14, 30, 44
_BARS = 40


class Chart(NamedTuple):
    """Lines of shares from 0 to 1."""

    title: str
    x: str
    y: str
    lines: dict[str, tuple[FloatArray, FloatArray]]
    logarithmic: bool = False  # then x is a share too
    mark: float | None = None  # on x, of the threshold


def cmc(scores: Mapping[str, Any]) -> Chart | None:
    if not scores["enrolled"]:
        return None
    line = tuple(np.array([point[key] for point in scores["cmc"]]) for key in ("rank", "rate"))
    return Chart("Cumulative match curve", "Rank", "Probes whose person is found", {"": (line[0], line[1])})


def detection(scores: Mapping[str, Any]) -> Chart | None:
    points = [point for point in scores["curve"] if point["fpir"]["count"]]
    if not (points and scores["enrolled"]):
        return None
    x, y = (np.array([point[key]["rate"] for point in points]) for key in ("fpir", "dir"))
    titles = "DIR against FPIR", "Strangers who match (FPIR)", "Right matches (DIR)"
    return Chart(*titles, {"": (x, y)}, True, scores["fpir"]["rate"] or None)


def distances(histogram: Histogram, threshold: float | None) -> Chart | None:
    if not len(histogram.bins):
        return None
    within = histogram.counts.sum(axis=1).cumsum()
    low, high = histogram.edges[[0, within.searchsorted(0.999 * within[-1])]]  # one outlier must not flatten the rest
    edges, lines = np.linspace(low * 0.99, high * 1.01 + 1e-12, _BARS + 1), {}
    for name, counts in zip(("right person", "wrong person", "stranger"), histogram.counts.T, strict=True):
        if counts.any():
            shares = np.histogram(histogram.edges.clip(max=high), edges, weights=counts)[0] / counts.sum()
            lines[name] = edges.repeat(2), np.r_[0, shares.repeat(2), 0]
    return Chart("Distance of the first candidate", "Distance", "Share of each group", lines, mark=threshold)


def _ticks(low: float, high: float, least: float = 0) -> list[float]:
    rough = max((high - low) / 6, least)
    step = min(s for m in (1, 2, 5, 10) if (s := m * 10.0 ** math.floor(math.log10(rough))) >= rough)
    return [n * step for n in range(math.ceil(low / step), math.floor(high / step + 1e-9) + 1)]


def svg(chart: Chart) -> Html:
    scale: Any = np.log10 if chart.logarithmic else np.asarray
    xs, ys = (np.concatenate(axis) for axis in zip(*chart.lines.values(), strict=True))
    low, high = (math.floor(np.log10(xs.min()) - 1e-9), 0) if chart.logarithmic else (xs.min(), xs.max())
    low, high = (low, high) if high > low else (low - 0.5, high + 0.5)
    top = 1 if "" in chart.lines else ys.max() * 1.25
    right, bottom = _WIDTH - _RIGHT, _HEIGHT - _BOTTOM

    def across(x: Any) -> Any:
        return np.round(_LEFT + (x - low) / (high - low) * (right - _LEFT), 1)

    def down(y: Any) -> Any:
        return np.round(bottom - y / top * (bottom - _TOP), 1)

    def text(words: str, x: float, y: float, anchor: str = "middle", **style: Any) -> Html:
        return tag("text", words, **{"x": x, "y": y, "text_anchor": anchor, "fill": "currentColor", **style})

    parts = [
        text(chart.title, _LEFT, 16, "start", font_weight="bold", font_size=13),
        text(chart.x, (_LEFT + right) / 2, _HEIGHT - 6),
        text(chart.y, -(_TOP + bottom) / 2, 11, transform="rotate(-90)"),
    ]
    for y in _ticks(0, top, 0.01):
        parts += [
            tag("path", d=f"M{_LEFT} {down(y)}H{right}", stroke="#8884"),
            text(f"{y:.0%}", _LEFT - 5, down(y) + 4, "end"),
        ]
    for x in _ticks(low, high, chart.logarithmic or xs.dtype.kind == "i"):
        words = f"{100 * 10**x:g}%" if chart.logarithmic else f"{x:g}"
        parts += [tag("path", d=f"M{across(x)} {_TOP}V{bottom}", stroke="#8884"), text(words, across(x), bottom + 16)]
    for number, (name, (xs, ys)) in enumerate(chart.lines.items()):
        points, colour = list(zip(across(scale(xs)), down(ys), strict=True)), COLOURS[number]
        parts.append(
            tag("polyline", points=" ".join(f"{x},{y}" for x, y in points), fill="none", stroke=colour, stroke_width=2)
        )
        parts += [tag("circle", cx=x, cy=y, r=3, fill=colour) for x, y in points if len(points) <= 20]
        parts.append(text(name, right - 6 - 95 * (len(chart.lines) - 1 - number), _TOP + 14, "end", fill=colour))
    if chart.mark is not None and low <= scale(chart.mark) <= high:
        x = across(scale(chart.mark))
        parts.append(tag("path", d=f"M{x} {_TOP + 20}V{bottom}", stroke="currentColor", stroke_dasharray="4 3"))
        parts.append(text("threshold", x + 4, _TOP + 32, "start"))
    size = {"viewBox": f"0 0 {_WIDTH} {_HEIGHT}", "width": _WIDTH, "style": "max-width:100%"}
    return tag("svg", *parts, **size, role="img", aria_label=chart.title, font_size=11, font_family="sans-serif")
