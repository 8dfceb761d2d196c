"""Print a summary as text or as JSON."""

import json
import math
import sys
from collections.abc import Callable, Iterator
from typing import Any

Summary = dict[str, Any]
Lines = Callable[[Summary], Iterator[str]]


def show(summary: Summary, result: Lines | None, report: Lines | None, as_json: bool, quiet: bool) -> None:
    """A result goes to standard output, and a report of work done to standard error."""
    if as_json:
        print(json.dumps(_finite(summary), allow_nan=False))
    elif result:
        print(*map(printable, result(summary)), sep="\n")
    if report and not quiet:
        print(*map(printable, report(summary)), sep="\n", file=sys.stderr)


def printable(text: str) -> str:
    """A file name or a label must not be able to drive the terminal."""
    return "".join(letter if letter.isprintable() else ascii(letter)[1:-1] for letter in text)


def _finite(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _finite(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_finite(item) for item in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value


def count(number: int, one: str, many: str = "") -> str:
    return f"{number:,} {one if number == 1 else many or one + 's'}"


def grid(summary: Summary) -> str:
    return "{}x{}".format(*summary["size"])
