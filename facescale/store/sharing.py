"""Find the places that some tasks use, and check that another machine sees the same ones."""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from facescale.errors import FacescaleError
from facescale.store.location import Location
from facescale.store.record import MARKERS, STAGE_SUFFIX

_MOST = 16  # places, where a task names each of its many files


@dataclass(frozen=True)
class Sighting:
    """A place as the client sees it. Called on a worker, it says what is wrong there."""

    place: Location
    view: bytes | None

    def __call__(self) -> str | None:
        try:
            if _view(self.place) == self.view:
                return None
        except (OSError, FacescaleError) as error:
            return f"cannot open {self.place}: {error}"
        name = str(self.place).removesuffix(STAGE_SUFFIX)
        cause = "cannot see" if name == str(self.place) else "does not share the folder of the output"
        return f"{cause} {name}. Use storage that every worker reaches under the same path or URL."


def _view(place: Location) -> bytes | None:
    """A stage's marker differs in each run, so a worker's own folder of the same name does not pass for it."""
    marker = place / MARKERS["matches"]
    if place.name.endswith(STAGE_SUFFIX) and marker.exists():
        return marker.read()
    return b"" if place.exists() else None


def sightings(tasks: Sequence[Any]) -> list[Sighting]:
    """One for each place that these tasks carry to the workers, and that exists already."""
    import cloudpickle

    places: dict[str, Location] = {}

    class Finder(cloudpickle.Pickler):  # type: ignore[misc]
        def persistent_id(self, value: object) -> str | None:
            return places.setdefault(value.url, value).url if isinstance(value, Location) else None

    with Path(os.devnull).open("wb") as nowhere:
        Finder(nowhere, protocol=5).dump(tasks)
    found = (Sighting(place, _view(place)) for place in sorted(places.values(), key=lambda p: len(p.path))[:_MOST])
    return [sighting for sighting in found if sighting.view is not None]
