"""An evaluation in words, for a terminal or a page."""

from collections.abc import Iterator, Mapping
from typing import Any

Scores = Mapping[str, Any]


def threshold(summary: Scores) -> Iterator[str]:
    if summary["threshold"] is not None:
        similarity = "" if summary["similarity"] is None else f", a cosine similarity of {summary['similarity']:.4g}"
        aim = f", set for an FPIR of {100 * summary['fpir']:g}%" if isinstance(summary["fpir"], float) else ""
        yield f"The threshold is a distance of {summary['threshold']:.4g}{similarity}{aim}."


def overview(scores: Scores) -> Iterator[str]:
    yield (
        f"Probes: {scores['enrolled']:,} of enrolled people, {scores['strangers']:,} of strangers and "
        f"{scores['unlabelled']:,} without a label."
    )
    decisions = [f"{count:,} {name}" for name, count in scores["decisions"].items() if count]
    yield f"First candidates: {', '.join(decisions)}."
    yield from threshold(scores)
    if scores["self_matches"]:
        yield (
            f"{scores['self_matches']:,} of the probes were matched with themselves, which flatters every score. "
            "Identify other photos than the enrolled ones, or use --exclude-self."
        )


def score_rows(scores: Scores) -> list[tuple[str, str, str, str]]:
    """Each score's name, rate, counts and 95% interval."""
    shown = [point for point in scores["cmc"] if point["rank"] in (1, 2, 3, 5, 10, 20, 50, 100, len(scores["cmc"]))]
    rows = [(f"Rank {point['rank']}", point) for point in shown]
    rows += [("Right person, and a match (DIR)", scores["dir"]), ("Wrong person, and a match", scores["misidentified"])]
    rows.append(("Stranger, and a match (FPIR)", scores["fpir"]))
    for fpir in (0.1, 0.01, 0.001):
        points = [point for point in scores["curve"] if point["fpir"]["rate"] <= fpir]
        if points and scores["strangers"] * fpir >= 1:
            rows.append((f"DIR at an FPIR of {100 * fpir:g}%", points[-1]["dir"]))
    return [
        (name, f"{s['rate']:.1%}", f"{s['count']:,} of {s['total']:,}", f"{s['low']:.1%} to {s['high']:.1%}")
        for name, s in rows
        if s["total"]
    ]
