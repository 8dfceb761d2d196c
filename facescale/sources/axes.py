"""Which axis of an array is which."""

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from facescale.errors import InputError

_CHANNELS = (1, 3, 4)
_NAMES = {"n": "face", "h": "y", "w": "x", "c": "colour", "color": "colour", "channel": "colour"}
_ORDER = ("face", "y", "x", "colour")
_SLIMMEST = 2.5  # no face crop is this many times as long as it is wide
_SMALLEST = 16  # pixels along a side, for faces that come last


@dataclass(frozen=True)
class Axes:
    """An array's axes, once any that hold several, as a flattened face does, are split."""

    names: tuple[str, ...]
    lengths: tuple[int, ...]
    stored: int | None  # the face axis of the array as it is; None for one image

    def length(self, name: str) -> int:
        return dict(zip(self.names, self.lengths, strict=True)).get(name, 1)

    def index(self, rows: slice) -> tuple[slice, ...]:
        return () if self.stored is None else (*[slice(None)] * self.stored, rows)

    def upright(self, rows: Any) -> Any:
        """Some faces as (face, y, x, colour). This is a view, for NumPy."""
        absent = [name for name in _ORDER if name not in self.names]
        lengths = [-1 if name == "face" else length for name, length in zip(self.names, self.lengths, strict=True)]
        return rows.reshape(*lengths, *[1] * len(absent)).transpose([*map([*self.names, *absent].index, _ORDER)])


def axes_of(shape: Sequence[int], given: Any, source: object, last_too: bool = False) -> Axes:
    """As `--axes` gives them, or else as the shape shows. `last_too` is for files that often keep faces last."""
    shape = tuple(shape)
    if given is not None:
        return _parsed(given, shape, source)
    ways: list[tuple[str, ...]]
    if len(shape) == 3:
        ways = [("face", "y", "x"), ("y", "x", "face")]
    else:
        ways = [("face", "y", "x", "colour"), ("face", "colour", "y", "x"), ("y", "x", "colour", "face")]
    found = [Axes(way, shape, way.index("face")) for way in ways if len(way) == len(shape)]
    found = [axes for axes in found if axes.length("colour") in _CHANNELS and axes.length("y") * axes.length("x")]
    likely = [axes for axes in found if _is_likely(axes)]
    if last_too and len(likely) == 1:
        return likely[0]
    one_image = len(shape) == 3 and shape[2] in _CHANNELS and min(shape[:2]) > 4
    if not last_too and not one_image and (first := next(iter(likely or found), None)) and first.stored == 0:
        return first
    example = "face,y=112*x=92" if len(shape) == 2 else ",".join(ways[-1])
    raise InputError(
        f"{source} has the shape {shape}, which does not show where the faces are. Name its axes, such as "
        f"--axes {','.join(ways[0]) if len(shape) != 2 else 'y,x'} or --axes {example}."
        + " For one image in colour, use --axes y,x,colour."
        * one_image
    )


def named_axes(shape: Sequence[int], dimensions: Sequence[Any], source: object) -> Axes | None:
    """From the names of an array's dimensions, if y and x are among them."""
    names = [{"height": "y", "width": "x"}.get(name, name) for name in map(str, dimensions)]
    others = [axis for axis, name in enumerate(names) if name not in ("y", "x")]
    if len(others) != len(names) - 2 or len(others) > 2:
        return None
    # Of two other axes, colour is the one that is named so or is as short as colour is.
    others.sort(
        key=lambda axis: (names[axis] != "face", shape[axis] in _CHANNELS, names[axis].startswith(("c", "band")))
    )
    if len(others) == 1 and names[others[0]] in ("colour", "color", "channel", "band", "rgb"):
        return _parsed([name if name in ("y", "x") else "colour" for name in names], tuple(shape), source)
    roles = dict(zip(others, ("face", "colour"), strict=False))
    return _parsed([roles.get(axis, name) for axis, name in enumerate(names)], tuple(shape), source)


def _is_likely(axes: Axes) -> bool:
    short, long = sorted(map(axes.length, "yx"))
    return long <= _SLIMMEST * short if axes.stored == 0 else _SMALLEST <= short <= long <= _SLIMMEST * short


def _parsed(given: Any, shape: tuple[int, ...], source: object) -> Axes:
    text = (given if isinstance(given, str) else ",".join(map(str, given))).lower().replace(" ", "")
    groups = list(text) if re.fullmatch("[nhwcyx]+", text) else text.split(",")
    wrong = InputError(
        f"--axes {text} does not fit {source}, which has the shape {shape}. Name each axis once as face, y, x or "
        "colour, such as y,x,face. Write a flattened face with its lengths, slowest first: face,y=112*x=92."
    )
    if len(groups) != len(shape):
        raise wrong
    names: list[str] = []
    lengths: list[int] = []
    stored = None
    for axis, (group, length) in enumerate(zip(groups, shape, strict=True)):
        pieces = [piece.partition("=") for piece in group.split("*")]
        inner = [_NAMES.get(name, name) for name, _, _ in pieces]
        sides = [int(side) if side.isdecimal() else length * (len(pieces) == 1) for _, _, side in pieces]
        if math.prod(sides) != length or ("face" in inner and len(inner) > 1):
            raise wrong
        names, lengths, stored = names + inner, lengths + sides, axis if "face" in inner else stored
    axes = Axes(tuple(names), tuple(lengths), stored)
    known = len(set(names)) == len(names) and {"y", "x"} <= set(names) <= set(_ORDER)
    if not known or axes.length("colour") not in _CHANNELS or not axes.length("y") * axes.length("x"):
        raise wrong
    return axes
