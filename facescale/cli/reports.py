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
    yield (
        f"{', '.join([count(summary['added'], 'face') + ' added', *others])}. {summary['path']} holds "
        f"{count(summary['faces'], 'face')} of {count(summary['people'], 'person', 'people')}."
    )


def identified(summary: Summary) -> Iterator[str]:
    yield from found(summary)
    rate = summary["probes"] / max(summary["seconds"], 1e-3)
    yield f"Identified {count(summary['probes'], 'face')} ({rate:,.0f}/s), and wrote {summary['path']}."
    if decisions := [f"{count:,} {name}" for name, count in summary.get("decisions", {}).items() if count]:
        yield f"First candidates: {', '.join(decisions)}."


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
