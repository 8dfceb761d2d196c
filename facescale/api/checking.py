"""Checks of the options that users type."""

import math
import numbers
from collections.abc import Mapping, Sequence
from typing import Any

from facescale.errors import InputError

FPIR = 0.01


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


def deciding(fpir: Any, threshold: Any) -> tuple[float | None, float | None]:
    """The share of strangers that may match, or else the threshold itself. Exactly one is returned."""
    if threshold is None:
        if not (fpir is None or (isinstance(fpir, numbers.Real) and 0 < float(fpir) < 1)):
            raise InputError(f"--fpir is {fpir!r}. Give a share between 0 and 1, such as 0.01 for 1%.")
        return float(fpir or FPIR), None
    if fpir is not None:
        raise InputError("--fpir and --threshold both set the threshold. Give only one.")
    if not (isinstance(threshold, numbers.Real) and 0 <= float(threshold) <= math.inf):
        raise InputError(f"--threshold is {threshold!r}. Give a distance, which is zero or more.")
    return None, float(threshold)


def choice(name: str, value: str, choices: Sequence[str]) -> str:
    if value not in choices:
        raise InputError(f"--{name} is {value!r}. Use one of {', '.join(choices)}.")
    return value
