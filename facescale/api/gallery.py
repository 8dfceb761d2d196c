"""Enrol faces in a gallery, and search it."""

import functools
from typing import Any, Unpack

import numpy as np
from numpy.typing import NDArray

from facescale.api import checking as checked
from facescale.api.model import Model
from facescale.api.reading import opened
from facescale.api.running import Options, running
from facescale.errors import InputError
from facescale.kernels.arrays import FloatArray, IndexArray
from facescale.pipelines import enroll as pipeline
from facescale.pipelines.searching import Searcher
from facescale.store.gallery import Snapshot, check_space, existing
from facescale.store.location import Location, Where
from facescale.store.model import ModelData
from facescale.store.output import check_apart
from facescale.store.record import Record, open_record

MOST_CANDIDATES = 1000


class Gallery:
    """Enrolled faces, as they were when the gallery was opened. Made by `enroll` or `load`.

    It also serves as its path, so `identify` and `enroll` use the gallery as it is by then.
    """

    def __init__(self, snapshot: Snapshot, change: Record | None = None) -> None:
        self._searcher, self._change = Searcher(snapshot), change

    def __fspath__(self) -> str:
        return self._searcher.snapshot.location.url

    def __len__(self) -> int:
        return len(self._searcher.snapshot)

    @property
    def people(self) -> int:
        """The number of different labels."""
        return int(self._searcher.snapshot.manifest["people"])

    @functools.cached_property
    def model(self) -> Model:
        """The gallery's own copy of the model."""
        return Model(self._searcher.snapshot.model())

    @property
    def ids(self) -> NDArray[np.object_]:
        """Each face's id, in order of enrolment."""
        return self._names[0]

    @property
    def labels(self) -> NDArray[np.object_]:
        """Each face's label, in order of enrolment."""
        return self._names[1]

    @functools.cached_property
    def _names(self) -> list[NDArray[np.object_]]:
        return [column.to_numpy() for column in self._searcher.snapshot.names().columns]

    @property
    def vectors(self) -> FloatArray:
        """Each face's vector, as (face, component)."""
        return self._searcher.snapshot.vectors()

    def search(self, vectors: Any, top: int = 1) -> tuple[FloatArray, IndexArray]:
        """Each vector's closest people: their distances, and the row of each one's closest face.

        Both are (vector, min(top, people)), closest first. Rows index `ids` and `labels`.
        """
        return self._searcher.search(vectors, checked.whole("top", top, 1, MOST_CANDIDATES))

    def summary(self) -> Record:
        """What `facescale inspect` shows, and what the call that returned this gallery changed."""
        snapshot = self._searcher.snapshot
        record = open_record(snapshot.location, "gallery")
        model = {key: value for key, value in self.model.summary().items() if key != "path"}
        counts = {"faces": len(self), "people": self.people, "segments": len(snapshot.segments)}
        return {"path": str(snapshot.location), **record, **counts, "model": model, **(self._change or {})}

    def __repr__(self) -> str:
        return f"<facescale.Gallery {self._searcher.snapshot.location}: {len(self):,} faces of {self.people:,} people>"


def model_data(model: Model | Where) -> tuple[ModelData, Location | None]:
    if isinstance(model, Model):
        return model._data, None
    location = Location.of(model)
    return ModelData.open(location), location


def enroll(
    faces: Any,
    gallery: Gallery | Where,
    *,
    model: Model | Where | None = None,
    id_prefix: str = "",
    replace: bool = False,
    **options: Unpack[Options],
) -> Gallery:
    """Create a gallery with `model`, or add to one. Enrolling the same face again adds nothing.

    A different face under a known id is refused, unless `id_prefix` keeps both or `replace` keeps the new one.
    """
    location = Location.of(gallery)
    with running(options) as runner:
        before = existing(location)
        if model is not None:
            data, model_location = model_data(model)
        elif before is not None:
            data, model_location = before.model(), None
        else:
            raise InputError(f"{location} does not exist yet. To create it, name a trained model with --model.")
        if before is not None:
            check_space(before, pipeline.space_of(data))
        source = opened(faces, data.size, options, runner, location, data.record["geometry"])
        check_apart(location, [source.origin, model_location])
        after, change = pipeline.enroll(source, location, data, id_prefix, replace, runner)
    return Gallery(after, change | source.report)
