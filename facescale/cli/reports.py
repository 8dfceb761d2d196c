"""What the commands of identification say when they are done."""

from collections.abc import Iterator

from facescale.cli.messages import Summary, count, grid
from facescale.cli.reading import found
from facescale.report import wording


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
    yield from wording.threshold(summary)
    if decisions := [f"{count:,} {name}" for name, count in summary.get("decisions", {}).items() if count]:
        yield f"First candidates: {', '.join(decisions)}."
    if summary.get("decisions", {}).get("uncalibrated"):
        yield "There were too few people to calibrate on. Give --strangers or --threshold, or train on more people."


def _holding(summary: Summary) -> str:
    people = count(summary["people"], "person", "people")
    return f"{summary['path']} holds {count(summary['faces'], 'face')} of {people}."


def removed(summary: Summary) -> Iterator[str]:
    people = count(summary["removed_people"], "person", "people")
    yield f"Erased {count(summary['removed'], 'face')} and {people}. {_holding(summary)}"
    if summary["missing"]:
        yield f"{summary['missing']:,} of those named were not there."


def paired(summary: Summary) -> Iterator[str]:
    yield from wording.threshold(summary)
    yield f"Wrote {count(summary['pairs'], 'pair')} to {summary['path']}, closest first."


def evaluated(summary: Summary) -> Iterator[str]:
    yield from wording.overview(summary)
    for name, rate, counts, interval in wording.score_rows(summary):
        yield f"{name:<32}{rate:>7}   {counts}; 95% interval {interval}"
    if summary.get("report"):
        yield f"The report is {summary['report']}"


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
    yield f"Enrolled {summary['people']} other people from one photo each, and identified {summary['probes']} photos."
    yield ""
    yield f"{summary['rank1']:6.1%}  of enrolled people's photos had the right person closest"
    yield f"{summary['masked_rank1']:6.1%}  did so with the mouth and nose masked"
    yield f"{summary['dir']:6.1%}  were close enough to be called a match"
    yield f"{summary['fpir']:6.1%}  of unknown people's photos were wrongly matched, where the aim is 1%"
    gain = summary["upscaled_psnr"] - summary["bicubic_psnr"]
    yield f"{gain:+4.1f} dB over bicubic, in upscaling faces 4 times"
    yield ""
    yield f"Open the report in a browser: {summary['report']}"
