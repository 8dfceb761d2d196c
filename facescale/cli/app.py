"""The application that commands join, and the one API call that each makes."""

import time
from dataclasses import asdict
from typing import Any

from cyclopts import App, Parameter

import facescale as fs
from facescale.cli.messages import Lines, show

app = App(
    name="facescale",
    help="Identify millions of face images against large galleries. Start with `facescale demo`.",
    version=fs.__version__,
    default_parameter=Parameter(negative=(), show_default=False),
)


def call(verb: str, arguments: dict[str, Any], report: Lines | None = None, result: Lines | None = None) -> None:
    """Pass a command's arguments to the function of the same name, and show what it returns."""
    for group in {"run", "read", "embedding"} & set(arguments):
        arguments |= asdict(arguments.pop(group))
    as_json, _ = arguments.pop("json"), arguments.pop("debug")
    function, start = getattr(fs, verb), time.monotonic()
    returned = function(**arguments)
    summary = returned if isinstance(returned, dict) else returned.summary()
    show({**summary, "seconds": round(time.monotonic() - start, 3)}, result, report, as_json, arguments["quiet"])
