"""What a command says when it is done."""

import json
import math
import sys
from collections.abc import Callable, Iterator
from typing import Any

Summary = dict[str, Any]


def show(verb: str, summary: Summary, as_json: bool, quiet: bool) -> None:
    """A result goes to standard output, and a report of work done to standard error."""
    if as_json:
        print(json.dumps(_finite(summary), allow_nan=False))
    elif verb in _RESULTS:
        print(*map(printable, _RESULTS[verb](summary)), sep="\n")
    if verb in _REPORTS and not quiet:
        print(*map(printable, _REPORTS[verb](summary)), sep="\n", file=sys.stderr)


def printable(text: str) -> str:
    """A file name or a label must not be able to drive the terminal."""
    return "".join(letter if letter.isprintable() else ascii(letter)[1:-1] for letter in text)


def _finite(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _finite(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_finite(item) for item in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value


def _count(number: int, one: str, many: str = "") -> str:
    return f"{number:,} {one if number == 1 else many or one + 's'}"


def _grid(summary: Summary) -> str:
    return "{}x{}".format(*summary["size"])


def _found(summary: Summary) -> Iterator[str]:
    census = summary.get("found", summary)
    if census.get("largest"):
        largest = f"{census['largest']['label']}, with {_count(census['largest']['faces'], 'face')}"
        yield f"Found {_count(census['people'], 'person', 'people')}. The largest group is {largest}."
    elif "largest" in census:
        yield "The faces have no labels. To give them some, see --labels."
    if summary.get("ignored"):
        yield f"Ignored {_count(summary['ignored'], 'file')} that held no image."


def _written(summary: Summary) -> Iterator[str]:
    yield from _found(summary)
    yield f"Wrote {_count(summary['faces'], 'face')} of {_grid(summary)} to {summary['path']}."


def _trained(summary: Summary) -> Iterator[str]:
    yield from _found(summary)
    yield (
        f"Wrote a {summary['options']['method']} model to {summary['path']}: {summary['components']} components "
        f"from {summary['pixels']:,} pixels of {_grid(summary)}, trained on {summary['faces']:,} faces."
    )


def _enrolled(summary: Summary) -> Iterator[str]:
    yield from _found(summary)
    others = [
        f"{summary[key]:,} {text}"
        for key, text in (("replaced", "replaced"), ("known", "already there"))
        if summary[key]
    ]
    yield (
        f"{', '.join([_count(summary['added'], 'face') + ' added', *others])}. {summary['path']} holds "
        f"{_count(summary['faces'], 'face')} of {_count(summary['people'], 'person', 'people')}."
    )


def _identified(summary: Summary) -> Iterator[str]:
    yield from _found(summary)
    rate = summary["probes"] / max(summary["seconds"], 1e-3)
    yield f"Identified {_count(summary['probes'], 'face')} ({rate:,.0f}/s), and wrote {summary['path']}."
    if decisions := [f"{count:,} {name}" for name, count in summary.get("decisions", {}).items() if count]:
        yield f"First candidates: {', '.join(decisions)}."


def _fields(summary: Summary, indent: str = "") -> Iterator[str]:
    for key, value in summary.items():
        if isinstance(value, dict):
            yield f"{indent}{key}:"
            yield from _fields(value, indent + "  ")
        elif value is not None and key != "seconds":
            yield f"{indent}{key}: {_grid(summary) if key == 'size' else value}"


def _demonstrated(summary: Summary) -> Iterator[str]:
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


_Lines = Callable[[Summary], Iterator[str]]
_RESULTS: dict[str, _Lines] = {"inspect": _fields, "demo": _demonstrated}
_REPORTS: dict[str, _Lines] = {
    "ingest": _written,
    "export": _written,
    "train": _trained,
    "enroll": _enrolled,
    "identify": _identified,
}
