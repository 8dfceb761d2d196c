"""What the commands of identification say when they are done."""

from collections.abc import Iterator

from facescale.cli.messages import Summary, count, grid
from facescale.cli.reading import found


def written(summary: Summary) -> Iterator[str]:
    yield from found(summary)
    yield f"Wrote {count(summary['faces'], 'face')} of {grid(summary)} to {summary['path']}."


def trained(summary: Summary) -> Iterator[str]:
    yield from found(summary)
    yield (
        f"Wrote a {summary['options']['method']} model to {summary['path']}: {summary['components']} components "
        f"from {summary['pixels']:,} pixels of {grid(summary)}, trained on {summary['faces']:,} faces."
    )


def enrolled(summary: Summary) -> Iterator[str]:
    yield from found(summary)
    others = [
        f"{summary[key]:,} {text}"
        for key, text in (("replaced", "replaced"), ("known", "already there"))
        if summary[key]
    ]
    yield f"{', '.join([count(summary['added'], 'face') + ' added', *others])}. {_holding(summary)}"


def identified(summary: Summary) -> Iterator[str]:
    yield from found(summary)
    rate = summary["probes"] / max(summary["seconds"], 1e-3)
    yield f"Identified {count(summary['probes'], 'face')} ({rate:,.0f}/s), and wrote {summary['path']}."
    yield from _threshold(summary)
    if decisions := [f"{count:,} {name}" for name, count in summary.get("decisions", {}).items() if count]:
        yield f"First candidates: {', '.join(decisions)}."
    if summary.get("decisions", {}).get("uncalibrated"):
        yield "There were too few people to calibrate on. Give --strangers or --threshold, or train on more people."


def _threshold(summary: Summary) -> Iterator[str]:
    if summary["threshold"] is not None:
        similarity = "" if summary["similarity"] is None else f", a cosine similarity of {summary['similarity']:.4g}"
        aim = f", set for an FPIR of {100 * summary['fpir']:g}%" if isinstance(summary["fpir"], float) else ""
        yield f"The threshold is a distance of {summary['threshold']:.4g}{similarity}{aim}."


def _holding(summary: Summary) -> str:
    people = count(summary["people"], "person", "people")
    return f"{summary['path']} holds {count(summary['faces'], 'face')} of {people}."


def removed(summary: Summary) -> Iterator[str]:
    people = count(summary["removed_people"], "person", "people")
    yield f"Erased {count(summary['removed'], 'face')} and {people}. {_holding(summary)}"
    if summary["missing"]:
        yield f"{summary['missing']:,} of those named were not there."


def paired(summary: Summary) -> Iterator[str]:
    yield from _threshold(summary)
    yield f"Wrote {count(summary['pairs'], 'pair')} to {summary['path']}, closest first."


def evaluated(summary: Summary) -> Iterator[str]:
    yield (
        f"{count(summary['probes'], 'probe')}: {summary['enrolled']:,} of enrolled people, "
        f"{summary['strangers']:,} of strangers and {summary['unlabelled']:,} without a label."
    )
    if summary["self_matches"]:
        yield (
            f"{count(summary['self_matches'], 'probe')} matched with themselves, which flatters every score. "
            "Identify other photos than the enrolled ones, or use --exclude-self."
        )
    yield from _threshold(summary)
    shown = [point for point in summary["cmc"] if point["rank"] in (1, 2, 3, 5, 10, 20, 50, 100, len(summary["cmc"]))]
    rows = [(f"Rank {point['rank']}", point) for point in shown]
    rows += [("DIR (right, and a match)", summary["dir"]), ("Wrong person, and a match", summary["misidentified"])]
    rows.append(("FPIR (strangers matched)", summary["fpir"]))
    for fpir in (0.1, 0.01, 0.001):
        points = [point for point in summary["curve"] if point["fpir"]["rate"] <= fpir]
        if points and summary["strangers"] * fpir >= 1:
            rows.append((f"DIR if FPIR were {fpir:.1%}", points[-1]["dir"]))
    for title, score in rows:
        if score["total"]:
            counts = f"{score['count']:,} of {score['total']:,}"
            yield f"{title:<27}{score['rate']:>7.1%}   {counts}; 95% interval {score['low']:.1%} to {score['high']:.1%}"
    if summary.get("report"):
        yield f"The report is {summary['report']}."


def fields(summary: Summary, indent: str = "") -> Iterator[str]:
    for key, value in summary.items():
        if isinstance(value, dict):
            yield f"{indent}{key}:"
            yield from fields(value, indent + "  ")
        elif value is not None and key != "seconds":
            yield f"{indent}{key}: {grid(summary) if key == 'size' else value}"


def demonstrated(summary: Summary) -> Iterator[str]:
    area = summary["size"][0] * summary["size"][1]
    yield "These faces are synthetic: a program drew them, and real photos are harder."
    yield f"Trained on {summary['training']} faces. The model reads {summary['pixels']} of a face's {area:,} pixels."
    yield f"Enrolled {summary['people']} other people from one photo each, and identified {summary['probes']} more."
    yield ""
    yield f"{'probe':<7}{'really':<17}{'closest':<17}{'distance':<10}decision"
    for row in summary["examples"]:
        yield f"{row['probe']:<7}{row['probe_label']:<17}{row['label']:<17}{row['distance']:<10.3f}{row['decision']}"
    yield ""
    yield f"The closest person was right for {summary['rank1']:.1%} of the photos."
    yield (f"The files are in {summary['path']}." if summary["path"] else "To keep the files: facescale demo DIR")
