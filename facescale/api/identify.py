"""Identify faces against a gallery."""

from dataclasses import replace
from typing import Any, Unpack

import numpy as np

from facescale.api import checking as checked
from facescale.api.embeddings import GalleryOptions, opened_faces, opened_vectors
from facescale.api.gallery import MOST_CANDIDATES, Gallery, shown_threshold
from facescale.api.reconstruct import visible_to
from facescale.api.running import running
from facescale.api.written import Written
from facescale.errors import InputError
from facescale.pipelines import identify as pipeline
from facescale.pipelines.calibrate import threshold_for
from facescale.pipelines.probes import Prober
from facescale.runtime.graph import one_blas_thread
from facescale.sources.faces import Faces
from facescale.store.checks import checksum, fingerprint
from facescale.store.gallery import Snapshot
from facescale.store.location import Location, Where
from facescale.store.tables import MATCHES, TableFormat
from facescale.store.writer import check_space


def identify(
    faces: Any,
    gallery: Gallery | Where,
    out: Where | None = None,
    *,
    top: int = 1,
    fpir: float | None = None,
    threshold: float | None = None,
    strangers: Any = None,
    mask: Any = None,
    exclude_self: bool = False,
    overwrite: bool = False,
    **options: Unpack[GalleryOptions],
) -> Any:
    """Find each face's `top` closest people, as a lazy Dask DataFrame of matches.

    With `out`, the workers write the matches there instead, as Parquet or as one `.csv` file, and a summary
    is returned. The threshold lets a share `fpir` of strangers match, 0.01 by default, unless `threshold` gives
    the distance itself. `strangers` are faces of people who are not enrolled, to calibrate on. `mask` is an image
    file or a (y, x) array, or a (face, y, x) array with a mask for each face. `exclude_self` keeps a probe from
    matching the enrolled face that has its own id.

    >>> list(fs.identify("probes", "staff.zarr", top=3).columns)[:5]
    ['probe', 'probe_label', 'probe_enrolled', 'rank', 'label']
    """
    top = checked.whole("top", top, 1, MOST_CANDIDATES)
    fpir, threshold = checked.deciding(fpir, threshold)
    if strangers is not None and threshold is not None:
        raise InputError("--strangers sets a threshold for --fpir, and --threshold is one already. Give only one.")
    with running(options, GalleryOptions) as runner:
        snapshot, target = Snapshot.open(Location.of(gallery)), None if out is None else Location.of(out)
        model, space = snapshot.model(), snapshot.space
        if not len(snapshot):
            raise InputError(f"{snapshot.location} holds no faces. Enrol some first.")

        def probes(source: Any, options: Any, out: Location | None) -> Faces:
            if model:
                return opened_faces(source, model, options, runner, out)
            advice = f"{snapshot.location} holds embeddings, so its probes must come from the same embedder."
            vectors = opened_vectors(source, space["distance"] == "cosine", options, runner, out, advice)
            check_space(snapshot, space | {"components": vectors.size[0], "embedder": options.get("embedder")})
            return vectors

        if model is None and mask is not None:
            raise InputError(f"--mask hides pixels, but {snapshot.location} holds embeddings. Leave it out.")
        source = probes(faces, options, target)
        visible = visible_to(model, mask, len(source), target) if model else None
        work = len(source) * space["components"] * (4 * model.encoder.weights.shape[1] + len(snapshot)) if model else 0
        prober, others = Prober(model.view() if model else None, np.nan, fpir, len(snapshot), work), None
        if fpir is not None and strangers is not None:
            others = probes(strangers, {**options, "labels": "none", "label_pattern": None}, None)
            if (curve := pipeline.strangers_curve(others, snapshot, prober, runner)) is None:
                raise InputError(f"The {len(others):,} faces of {others} are too few for --strangers. Give more.")
            threshold = curve.threshold(fpir, len(snapshot))
        elif fpir is not None:
            threshold = threshold_for(snapshot, fpir)
        prober, masks = replace(prober, threshold=np.nan if threshold is None else threshold), None
        if model and visible is not None and visible.ndim == 2:
            with one_blas_thread():  # as on a worker, so that the result does not depend on this machine's cores
                prober = prober.through(model.masker(), visible)
        elif model and visible is not None:
            prober, masks = replace(prober, masker=model.masker()), visible
        search = pipeline.Search(source, snapshot, prober, top, bool(exclude_self), masks)
        if target is None:
            return pipeline.identify_lazily(search, runner)

        used = None if np.isnan(prober.threshold) or masks is not None else prober.threshold
        asked = {"top": top, "fpir": fpir, **shown_threshold(used, space), "exclude_self": search.exclude_self}
        summary = {"probes": len(source), "enrolled": len(snapshot), "people": snapshot.manifest["people"], **asked}
        form = TableFormat(MATCHES, csv=target.suffix == ".csv")
        hidden = visible is not None and checksum(visible.tobytes())
        settings = fingerprint(snapshot.manifest, asked, threshold, hidden, form.csv)
        output, inputs = form.output(target, "matches", overwrite), [source.origin, snapshot.location]
        if not output.claim(fingerprint(settings, source.fingerprint), [*inputs, others.origin if others else None]):
            summary = pipeline.identify(search, form, output, settings, summary, runner)
    return Written(path=str(target), kind="matches", **summary, **source.report)
