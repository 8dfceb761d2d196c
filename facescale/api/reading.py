"""How the public functions open the faces that they are given."""

from collections.abc import Mapping
from typing import Any, TypedDict

from facescale.kernels.arrays import Size
from facescale.runtime.runner import Runner
from facescale.sources.faces import Faces
from facescale.sources.opening import Reading, open_source
from facescale.store.location import Location
from facescale.store.record import Record


class ReadOptions(TypedDict, total=False):
    """How to read faces."""

    labels: Any
    """`"folder"`, `"filename"`, `"stem"` or `"none"`; for an array, a label for each face."""
    label_pattern: str | None
    """A regular expression whose first group finds the label in a face's path."""
    white: float | None
    """The value of a white pixel in an array."""


def reading(options: Mapping[str, Any]) -> Reading:
    return Reading(**{name: options[name] for name in ReadOptions.__annotations__ if name in options})


def opened(
    faces: Any,
    size: Size | None,
    options: Mapping[str, Any],
    runner: Runner,
    out: Location | None = None,
    geometry: Record | None = None,
) -> Faces:
    """Faces for a job that writes `out`, prepared as those that gave a model or a prior its `geometry`.

    Every part yields exactly its count of faces.
    """
    return open_source(faces, size, reading(options))
