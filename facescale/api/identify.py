"""Identify faces against a gallery."""

from typing import Any, Unpack

from facescale.api import checking as checked
from facescale.api.gallery import MOST_CANDIDATES, Gallery
from facescale.api.reading import opened
from facescale.api.running import Options, running
from facescale.api.written import Written
from facescale.pipelines import identify as pipeline
from facescale.store.gallery import Snapshot
from facescale.store.location import Location, Where


def identify(
    faces: Any,
    gallery: Gallery | Where,
    out: Where | None = None,
    *,
    top: int = 1,
    threshold: float | None = None,
    exclude_self: bool = False,
    overwrite: bool = False,
    **options: Unpack[Options],
) -> Any:
    """Find each face's `top` closest people, as a lazy Dask DataFrame of matches.

    With `out`, the workers write the matches there instead, as Parquet or as one `.csv` file, and a summary
    is returned. `exclude_self` keeps a probe from matching the enrolled face that has its own id.
    """
    matching = pipeline.Matching(
        checked.whole("top", top, 1, MOST_CANDIDATES),
        checked.distance("threshold", threshold),
        bool(exclude_self),
    )
    with running(options) as runner:
        snapshot = Snapshot.open(Location.of(gallery))
        model = snapshot.model()
        target = None if out is None else Location.of(out)
        source = opened(faces, model.size, options, runner, target, model.record["geometry"])
        if target is None:
            return pipeline.identify_lazily(source, snapshot, model.encoder, matching, runner)
        summary = pipeline.identify(source, snapshot, model.encoder, matching, target, overwrite, runner)
    return Written(path=str(target), kind="matches", **summary, **source.report)
