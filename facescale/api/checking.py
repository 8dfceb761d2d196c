"""Checks of the options that users type."""

import math
import numbers
from collections.abc import Mapping, Sequence
from typing import Any

from facescale.errors import InputError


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
