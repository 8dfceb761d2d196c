"""Reconstruct faces from a model's few pixels, and measure how well that went."""

import os
from typing import Any, Unpack

from facescale.api.faces import delivered
from facescale.api.model import Model, model_data
from facescale.api.reading import opened
from facescale.api.running import Options, running
from facescale.errors import InputError
from facescale.kernels.arrays import BoolArray, FloatArray
from facescale.pipelines.reconstruct import error_ratios, reconstructed
from facescale.sources.masks import open_mask
from facescale.store.location import Location, Where
from facescale.store.model import ModelData
from facescale.store.output import check_apart


def visible_to(model: ModelData, mask: Any, faces: int | None, out: Location | None) -> BoolArray | None:
    """A mask for this model, as (y, x), or as (face, y, x) if `faces` is given and there is one for each."""
    if mask is None:
        return None
    if out and isinstance(mask, str | os.PathLike):
        check_apart(out, [Location.of(mask)])
    visible = open_mask(mask, model.size, faces=faces)
    if not (visible & model.allowed()).any(axis=(-2, -1)).all():
        raise InputError("--mask hides every pixel that the model was allowed. White marks the visible pixels.")
    return visible


def reconstruct(
    faces: Any,
    model: Model | Where,
    out: Where | None = None,
    *,
    mask: Any = None,
    overwrite: bool = False,
    **options: Unpack[Options],
) -> Any:
    """Estimate whole faces, in grey levels, from the model's pixels. Without `out`, gives a lazy Dataset.

    `mask` is an image file or a (y, x) array, or a (face, y, x) array with a mask for each face.

    >>> fs.reconstruct(images, fs.train(images, method="bpim", components=20))["image"].shape[1:]
    (56, 48)
    """
    (data, location), target = model_data(model), None if out is None else Location.of(out)
    if target:
        check_apart(target, [location])
    with running(options) as runner:
        source = opened(faces, data.size, options, runner, target, data.record["geometry"])
        estimates = reconstructed(source, data, visible_to(data, mask, len(source), target))
        return delivered(estimates, target, overwrite, runner, "Reconstructing")


def error_ratio(faces: Any, model: Model | Where, *, mask: Any = None, **options: Unpack[Options]) -> FloatArray:
    """For each face, the error of its reconstruction ÷ the error of its projection on the model's eigenfaces.

    Their mean is Nguyen and Peraire's Υ. The projection reads every pixel.

    >>> float(fs.error_ratio(images, fs.train(images, method="pca", components=20)).mean().round(2))
    1.0
    """
    data = model_data(model)[0]
    with running(options) as runner:
        source = opened(faces, data.size, options, runner, None, data.record["geometry"])
        return error_ratios(source, data, visible_to(data, mask, None, None), runner)
