"""Where a face lies on the grid, and which of a manifest's marks put it there."""

import re
from collections.abc import Collection
from dataclasses import dataclass
from typing import Any

import numpy as np

from facescale.errors import InputError
from facescale.kernels.arrays import FloatArray, Size
from facescale.sources.images import centre
from facescale.store.record import Record

POINTS = {"five": 5, "three": 3, "eyes": 2}
"""Each alignment uses this many of: the left eye, the right eye, the nose, and the mouth's left and right."""
ALIGNMENTS = (*POINTS, "box", "none")

# An average face's proportions, in heights of the grid from its centre. It needs this much width.
_USUAL = np.array([[-0.16, -0.04], [0.16, -0.04], [0, 0.14], [-0.13, 0.32], [0.13, 0.32]])
_USUAL_WIDTH = 0.8
_SAME = 0.01  # of the grid's height: templates that differ by less frame a face alike


@dataclass(frozen=True, eq=False)
class Geometry:
    align: str
    template: FloatArray | None  # (point, xy), with 0 at the centre of the grid's first pixel
    margin: float = 0

    def record(self, size: Size) -> Record | None:
        """What a stack, a model or a prior remembers. None for whole images, of which nothing is known."""
        if self.align == "box":
            return {"align": "box", "margin": self.margin}
        if self.template is None:
            return None
        return {"align": self.align, "size": list(size), "template": self.template.round(4).tolist()}


def parse_template(template: Any) -> FloatArray | None:
    """Points from `"25,41 49,41"` or from pairs of numbers."""
    if template is None:
        return None
    try:
        numbers = re.split(r"[\s,;]+", template.strip()) if isinstance(template, str) else template
        points = np.array(numbers, float).reshape(-1, 2)
    except TypeError, ValueError:
        points = np.empty((0, 2))
    if len(points) not in POINTS.values() or not np.isfinite(points).all() or points[1, 0] - points[0, 0] < 1:
        raise InputError(
            f"--template is {template!r}. Give x,y on the grid, in pixels, for the eyes from left to right, "
            'then optionally the nose, then the two corners of the mouth, such as "25,41 49,41".'
        )
    return points


def _template_on(geometry: Record, size: Size) -> FloatArray:
    """A remembered template, once its grid is fitted to another."""
    left, top, right, bottom = centre((geometry["size"][0], geometry["size"][1]), size)
    return (np.array(geometry["template"]) + 0.5 - (left, top)) * size / (right - left, bottom - top) - 0.5


def refitted(geometry: Record | None, size: Size) -> Record | None:
    if geometry is None or "template" not in geometry:
        return geometry
    return Geometry(geometry["align"], _template_on(geometry, size)).record(size)


def check_alike(found: Record | None, remembered: Record | None, size: Size, source: object) -> None:
    """Refuse faces that are already cut out, and framed otherwise than the training faces."""
    if found is None or remembered is None:
        return
    if "template" in found and "template" in remembered:
        apart = np.abs(_template_on(found, size)[:2] - _template_on(remembered, size)[:2]).max()
        if apart <= max(0.5, _SAME * size[1]):
            return
    elif found == remembered:
        return
    raise InputError(
        f"{source} was cut out by {_told(found)}, but the training faces by {_told(remembered)}. "
        "Give the original images with their manifest, or add --align none to take the faces as they are."
    )


def _told(geometry: Record) -> str:
    if "template" not in geometry:
        return f"boxes with a margin of {geometry['margin']:g}"
    eyes = " ".join(f"{x:.1f},{y:.1f}" for x, y in geometry["template"][:2])
    return "landmarks (eyes at {} of {}x{})".format(eyes, *geometry["size"])


@dataclass(frozen=True, eq=False)
class Framing:
    """What was asked for, and what the training faces had."""

    align: str | None
    template: FloatArray | None
    margin: float | None
    remembered: Record | None

    def settled(self, offered: Collection[str], size: Size | None, source: object) -> Geometry:
        """The geometry for a source that has the marks for the `offered` alignments."""
        remembered, template = self.remembered or {}, self.template
        if template is None and "template" in remembered and size and offered:
            template = _template_on(remembered, size)
        align = self.align or self._chosen(offered, template, source)
        if align != "none" and align not in offered:
            marks = "a face box" if align == "box" else f"{POINTS[align]} landmarks"
            raise InputError(f"--align {align} needs {marks} for each face, in a manifest. {source} gives none.")
        if self.margin is not None and align != "box":
            raise InputError(f"--margin widens face boxes, and {source} is not cut out by boxes. Leave it out.")
        if align == "box":
            return Geometry(align, None, remembered.get("margin", 0) if self.margin is None else self.margin)
        if align == "none":
            return Geometry(align, self.template)
        if size is None:
            raise InputError(f"Faces aligned by the landmarks in {source} need a grid. Ingest them with --size 74x90.")
        if template is None:
            template = (np.array(size) - 1) / 2 + _USUAL * min(size[1], size[0] / _USUAL_WIDTH)
        if len(template) < POINTS[align]:
            raise InputError(f"--align {align} needs a --template of {POINTS[align]} points, not {len(template)}.")
        return Geometry(align, template)

    def _chosen(self, offered: Collection[str], template: FloatArray | None, source: object) -> str:
        """As the training faces were, or else by as many landmarks as there are."""
        if not offered:
            return "none"
        ways = [way for way, count in POINTS.items() if template is None or count <= len(template)]
        if self.template is None and self.margin is not None:
            ways = ["box"]
        elif self.template is None and self.remembered:
            ways = ["box"] if self.remembered["align"] == "box" else [self.remembered["align"], *ways]
        elif self.template is None:
            ways.append("box")
        if found := next((way for way in ways if way in offered), None):
            return found
        needs = "face boxes" if ways == ["box"] else "landmarks"
        cause = "The training faces were" if self.template is None and self.margin is None else "Faces are to be"
        raise InputError(
            f"{cause} cut out by {needs}, which {source} lacks. Add them, or use --align {next(iter(offered))}."
        )
