"""Enrol faces in a gallery, and search it."""

import functools
from typing import Any, Unpack

import numpy as np
from numpy.typing import NDArray

from facescale.api import checking as checked
from facescale.api.embeddings import GalleryOptions, opened_faces, opened_vectors
from facescale.api.model import Model, model_data
from facescale.api.running import running
from facescale.errors import InputError
from facescale.kernels.arrays import FloatArray, IndexArray
from facescale.pipelines import enroll as pipeline
from facescale.pipelines.calibrate import threshold_for
from facescale.pipelines.lookup import Lookup
from facescale.report.markup import card
from facescale.store.gallery import Snapshot, existing
from facescale.store.location import Location, Where
from facescale.store.output import check_apart
from facescale.store.record import Record, open_record
from facescale.store.writer import check_space

MOST_CANDIDATES = 1000
METRICS = ("cosine", "l2")


class Gallery:
    """Enrolled faces, as they were when the gallery was opened. Made by `enroll` or `load`.

    It also serves as its path, so `identify` and `enroll` use the gallery as it is by then.
    """

    def __init__(self, snapshot: Snapshot, change: Record | None = None) -> None:
        self._snapshot, self._lookup, self._change = snapshot, Lookup(snapshot), change

    def __fspath__(self) -> str:
        return self._snapshot.location.url

    def __len__(self) -> int:
        return len(self._snapshot)

    @property
    def people(self) -> int:
        """The number of different labels."""
        return int(self._snapshot.manifest["people"])

    @functools.cached_property
    def model(self) -> Model | None:
        """The gallery's own copy of the model, or None if it holds embeddings."""
        data = self._snapshot.model()
        return Model(data) if data else None

    @property
    def metric(self) -> str:
        return self.model.metric if self.model else str(self._snapshot.space["distance"])

    def threshold(self, fpir: float = checked.FPIR) -> float | None:
        """The distance within which this share of strangers would match, or None if it cannot be told."""
        return threshold_for(self._snapshot, checked.deciding(fpir, None)[0] or checked.FPIR)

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
        return [column.to_numpy() for column in self._snapshot.names().columns]

    @property
    def vectors(self) -> FloatArray:
        """Each face's vector, as (face, component)."""
        return self._snapshot.vectors()

    def search(self, vectors: Any, top: int = 1) -> tuple[FloatArray, IndexArray]:
        """Each vector's closest people: their distances, and the row of each one's closest face.

        Both are (vector, min(top, people)), closest first. Rows index `ids` and `labels`.

        >>> gallery = fs.load("staff.zarr")
        >>> gallery.search(gallery.vectors[:2])[1].tolist()
        [[0], [1]]
        """
        return self._lookup.search(vectors, checked.whole("top", top, 1, MOST_CANDIDATES))

    def summary(self) -> Record:
        """What `facescale inspect` shows, and what the call that returned this gallery changed."""
        snapshot, model = self._snapshot, self.model and self.model.summary()
        return {
            "path": str(snapshot.location),
            **open_record(snapshot.location, "gallery"),
            **{"faces": len(self), "people": self.people, "segments": len(snapshot.segments)},
            **{"components": snapshot.space["components"], "metric": self.metric, "fpir": checked.FPIR},
            **shown_threshold(self.threshold(), snapshot.space),
            "embedder": snapshot.space["embedder"],
            "model": model and {key: value for key, value in model.items() if key != "path"},
            **(self._change or {}),
        }

    def _repr_html_(self) -> str:
        summary = self.summary()
        fields = {key: summary[key] for key in ("path", "faces", "people", "components", "metric", "embedder")}
        fields |= {key: summary[key] and f"{summary[key]:.4g}" for key in ("threshold", "similarity")}
        return card("facescale.Gallery", fields | {"model": self.model and repr(self.model)})

    def __repr__(self) -> str:
        return f"<facescale.Gallery {self._snapshot.location}: {len(self):,} faces of {self.people:,} people>"


def shown_threshold(threshold: float | None, space: Record) -> Record:
    """Users of cosine think in similarities, so a threshold goes with the one that it equals."""
    cosine = threshold is not None and space["distance"] == "cosine"
    return {"threshold": threshold, "similarity": 1 - (threshold or 0) if cosine else None}


def enroll(
    faces: Any,
    gallery: Gallery | Where,
    *,
    model: Model | Where | None = None,
    metric: str | None = None,
    id_prefix: str = "",
    replace: bool = False,
    **options: Unpack[GalleryOptions],
) -> Gallery:
    """Create a gallery, or add to one. Enrolling the same face again adds nothing.

    A new gallery of images needs a `model`. One of embeddings takes a `metric`, which is cosine or l2.
    A different face under a known id is refused, unless `id_prefix` keeps both or `replace` keeps the new one.

    >>> len(fs.enroll(np.eye(3), "axes.zarr", labels=["x", "y", "z"]))
    3
    """
    location = Location.of(gallery)
    with running(options, GalleryOptions) as runner:
        before = existing(location)
        data, model_location = (
            (before.model() if before is not None else None, None) if model is None else model_data(model)
        )
        if data is not None:
            if metric not in (None, data.record["options"]["metric"]):
                raise InputError("--metric is for embeddings. A model has its own, which is chosen in training.")
            space = {"model": data.record["fingerprint"], "embedder": None, "distance": data.distance}
            space["components"] = data.record["components"]
            if before is not None:
                check_space(before, space)
            source = opened_faces(faces, data, options, runner, location)
        else:
            distance = checked.choice(
                "metric", metric or (before.space["distance"] if before is not None else "cosine"), METRICS
            )
            advice = (
                f"{location} holds no images." if before is not None else "To enrol images, name a model with --model."
            )
            source = opened_vectors(faces, distance == "cosine", options, runner, location, advice)
            space = {"model": None, "embedder": options.get("embedder"), "distance": distance}
            space["components"] = source.size[0]
            if before is not None:
                check_space(before, space)
        check_apart(location, [source.origin, model_location])
        after, change = pipeline.enroll(source, location, space, data, id_prefix, replace, runner)
    return Gallery(after, change | source.report)
