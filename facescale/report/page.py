"""The report: one HTML page that needs nothing else, and runs no script."""

from collections.abc import Mapping, Sequence
from typing import Any

from facescale.kernels.arrays import GreyArray
from facescale.kernels.scores import Histogram
from facescale.report import charts, wording
from facescale.report.markup import Html, picture, table, tag

OPENING = b'<!doctype html>\n<html lang="en" data-made-by="facescale">'
_STYLE = Html(
    "body{font:15px/1.5 system-ui,sans-serif;max-width:920px;margin:2em auto;padding:0 1em;color:#222}"
    "table{border-collapse:collapse}td,th{padding:.2em 1.5em .2em 0;text-align:left;border-bottom:1px solid #ddd}"
    "svg{margin:1em 1em 0 0}.pairs{display:grid;grid-template-columns:repeat(auto-fill,minmax(270px,1fr));gap:1.5em}"
    ".pair{display:grid;grid-template-columns:1fr 1fr;gap:0 .6em;align-content:start;font-size:13px}"
    ".pair p{grid-column:span 2;margin:.2em 0}figure{margin:0;overflow-wrap:anywhere}figure img{display:block}"
    "small,footer{color:#666}footer{margin-top:3em}"
)
_POLICY = "default-src 'none'; img-src data:; style-src 'unsafe-inline'"

Pictures = Mapping[tuple[str, str], GreyArray]
"""Faces by their column, `probe` or `match`, and their id."""


def summary(scores: wording.Scores, histogram: Histogram) -> Html:
    """The scores and the charts. It holds no face and no name."""
    drawn = charts.cmc(scores), charts.detection(scores), charts.distances(histogram, scores["threshold"])
    return tag(
        "div",
        *(tag("p", line) for line in wording.overview(scores)),
        table(wording.score_rows(scores), ("Score", "Rate", "Probes", "95% interval")),
        *(charts.svg(chart) for chart in drawn if chart),
    )


def _pair(row: Mapping[str, Any], pictures: Pictures) -> Html:
    sides = [
        tag(
            "figure",
            picture(pictures[column, row[column]], title) if (column, row[column]) in pictures else "",
            tag("figcaption", f"{title}: ", tag("bdi", row[label]), tag("div", tag("small", row[column]))),
        )
        for column, label, title in (("probe", "probe_label", "Probe"), ("match", "label", "Closest"))
    ]
    return tag("div", *sides, tag("p", f"Distance {row['distance']:.4g}: ", tag("b", row["decision"])), class_="pair")


def worst(title: str, rows: Sequence[Mapping[str, Any]], pictures: Pictures) -> list[Html]:
    return [tag("h2", title), tag("div", *(_pair(row, pictures) for row in rows), class_="pairs")] if rows else []


def page(title: str, *sections: Html) -> bytes:
    head = tag(
        "head",
        tag("meta", charset="utf-8"),
        tag("meta", name="viewport", content="width=device-width"),
        tag("meta", http_equiv="Content-Security-Policy", content=_POLICY),
        tag("title", title),
        tag("style", _STYLE),
    )
    footer = (
        "A match is a lead for a person to review. The intervals treat probes as independent, so they are too "
        "narrow when a few people have many photos each."
    )
    return OPENING + f"{head}{tag('body', tag('h1', title), *sections, tag('footer', footer))}</html>\n".encode()
