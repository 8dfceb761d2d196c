"""Options that several functions share, and the checks of numbers that users type."""

import math
import numbers
import os
from collections.abc import Mapping, Sequence
from typing import Any, TypedDict

from facescale.errors import InputError
from facescale.runtime.runner import Runner
from facescale.sources.opening import Reading


class ReadOptions(TypedDict, total=False):
    """How to read faces."""

    labels: Any
    """`"folder"`, `"filename"`, `"stem"` or `"none"`; for an array, a label for each face."""
    label_pattern: str | None
    """A regular expression whose first group finds the label in a face's path."""
    white: float | None
    """The value of a white pixel in an array."""


class RunOptions(TypedDict, total=False):
    """Where work runs. The default is the active `distributed.Client`, or else threads."""

    workers: int | None
    """Start this many local worker processes."""
    scheduler: str | os.PathLike[str] | None
    """Join the Dask cluster with this address or scheduler file."""
    quiet: bool
    """Show no progress."""


class Options(ReadOptions, RunOptions, total=False):
    pass


def reading(options: Mapping[str, Any]) -> Reading:
    return Reading(**{name: options[name] for name in ReadOptions.__annotations__ if name in options})


def runner(options: Mapping[str, Any], known: type = Options) -> Runner:
    check_known(options, known)
    workers, scheduler = options.get("workers"), options.get("scheduler")
    return Runner(whole("workers", workers, 1, 1024), scheduler, options.get("quiet", False))


def check_known(options: Mapping[str, Any], known: type) -> None:
    if unknown := set(options) - set(known.__annotations__):
        raise TypeError(f"unexpected keyword argument {min(unknown)!r}")


def whole(name: str, value: Any, least: int, most: int) -> Any:
    """A whole number within limits, or None."""
    if value is None:
        return None
    if isinstance(value, bool) or not isinstance(value, numbers.Integral) or not least <= int(value) <= most:
        raise InputError(f"--{name} is {value!r}. Give a whole number from {least} to {most:,}.")
    return int(value)


def distance(name: str, value: Any) -> float | None:
    if value is not None and not (isinstance(value, numbers.Real) and 0 <= float(value) <= math.inf):
        raise InputError(f"--{name} is {value!r}. Give a distance, which is zero or more.")
    return None if value is None else float(value)


def choice(name: str, value: str, choices: Sequence[str]) -> str:
    if value not in choices:
        raise InputError(f"--{name} is {value!r}. Use one of {', '.join(choices)}.")
    return value
