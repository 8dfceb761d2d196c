"""Upscale and fill faces, and measure how well that went."""

import math
import numbers
import os
from typing import Any, Unpack

import numpy as np

from facescale.api import checking as checked
from facescale.api.faces import as_dataset, delivered, kind_at
from facescale.api.prior import Prior, prior_data
from facescale.api.reading import opened
from facescale.api.running import Options, running
from facescale.api.written import Written
from facescale.errors import InputError
from facescale.kernels.arrays import FloatArray, Size
from facescale.kernels.patches.measurements import NAMES, Guess, Measurement, guesses
from facescale.pipelines import restore as pipeline
from facescale.pipelines.quality import psnr_of
from facescale.runtime.runner import Runner
from facescale.sources.faces import Faces
from facescale.sources.images import parse_size, shown
from facescale.sources.masks import open_mask
from facescale.sources.opening import is_instance
from facescale.store.location import Location, Where
from facescale.store.output import Output, check_apart
from facescale.store.record import described, find_record, open_record


def upscale(
    faces: Any,
    prior: Prior | Where,
    out: Where | None = None,
    *,
    measurement: Any = "block",
    noise: float | None = None,
    size: Size | str | None = None,
    uncertainty: Where | bool | None = None,
    overwrite: bool = False,
    **options: Unpack[Options],
) -> Any:
    """Estimate faces on the prior's grid from small ones. Without `out`, gives a lazy Dataset.

    `measurement` names how the faces were reduced: block, point, bicubic or lanczos. It may also be a matrix of
    (functional, pixel), dense or sparse, and `faces` is then an array of the functionals' values.
    `noise` is the deviation of the small faces' noise in grey levels, which a tuned prior otherwise finds for
    each face. `size` first fits small faces of mixed sizes to one. `uncertainty` is where to write each pixel's
    standard deviation, or True to have it in the Dataset.

    >>> prior = fs.train_prior(images, method="paper", quiet=True)
    >>> fs.upscale(fs.downscale(images, 4), prior)["image"].shape[1:]
    (56, 48)
    """
    if noise is not None and not (isinstance(noise, numbers.Real) and 0 <= float(noise) <= 255):
        raise InputError(f"--noise is {noise!r}. Give a standard deviation in grey levels, from 0 to 255.")
    data, target = prior_data(prior), _location(out)
    grid = data.layout.size
    with running(options) as runner:
        if isinstance(measurement, str):
            checked.choice("measurement", measurement, NAMES)
            source = opened(faces, parse_size(size), options, runner, target)
            _check_smaller(source, source.size, grid, f"The faces of {source} are", "the prior's grid")
            functionals = Measurement.named(measurement, grid, source.size)
        else:
            functionals, values = _functionals(measurement, faces, grid)
            source = pipeline.measured(values, grid)
        name = measurement if isinstance(measurement, str) else None
        ways = guesses(name, grid, source.size) if noise is None else [Guess(float(noise))]
        job = pipeline.Job(data, functionals, ways)
        return _restore(source, job, target, uncertainty, overwrite, runner, "Upscaling")


def fill(
    faces: Any,
    prior: Prior | Where,
    out: Where | None = None,
    *,
    mask: Any,
    uncertainty: Where | bool | None = None,
    overwrite: bool = False,
    **options: Unpack[Options],
) -> Any:
    """Estimate the pixels that are black in `mask`, and keep the others. Without `out`, gives a lazy Dataset.

    `mask` is an image file or a (y, x) array, of the prior's size. `uncertainty` is as in `upscale`.

    >>> prior = fs.train_prior(images, method="paper", quiet=True)
    >>> fs.fill(images, prior, mask="mask.png")["image"].shape[1:]
    (56, 48)
    """
    data, target = prior_data(prior), _location(out)
    visible = open_mask(mask, data.layout.size)
    for written in filter(None, (target, None if isinstance(uncertainty, bool) else _location(uncertainty))):
        check_apart(written, [Location.of(mask)] if isinstance(mask, str | os.PathLike) else [])
    with running(options) as runner:
        source = opened(faces, data.layout.size, options, runner, target, data.record["geometry"])
        job = pipeline.Job(data, Measurement.visible(visible), [Guess(0.0)], visible)
        return _restore(source, job, target, uncertainty, overwrite, runner, "Filling")


def downscale(
    faces: Any,
    factor: float | Size | str,
    out: Where | None = None,
    *,
    measurement: str = "block",
    size: Size | str | None = None,
    overwrite: bool = False,
    **options: Unpack[Options],
) -> Any:
    """Reduce faces by a factor, or to a (width, height). Without `out`, gives a lazy Dataset.

    `measurement` is block, point, bicubic or lanczos. `size` first fits the faces to a grid.

    >>> fs.downscale(images, 4)["image"].shape[1:]
    (14, 12)
    """
    checked.choice("measurement", measurement, NAMES)
    target = _location(out)
    with running(options) as runner:
        source = opened(faces, parse_size(size), options, runner, target)
        if not isinstance(factor, numbers.Real):
            small = parse_size(factor) or source.size
        elif 1 < float(factor) <= min(source.size):
            small = int(source.size[0] / float(factor) + 0.5), int(source.size[1] / float(factor) + 0.5)
        else:
            raise InputError(f"The factor is {factor}. Give a number above 1, and at most {min(source.size)}.")
        _check_smaller(source, small, source.size, "The reduced faces would be", "their grid")
        result = pipeline.downscaled(source, measurement, small)
        return delivered(result, target, overwrite, runner, "Downscaling")


def psnr(faces: Any, originals: Any, **options: Unpack[Options]) -> FloatArray:
    """Each face's peak signal-to-noise ratio against its original, in decibels. Equal faces give infinity.

    Faces are compared in grey, and paired by id if both sources have the same ids, or else by order.

    >>> float(fs.psnr(np.full((1, 8, 8), 10, np.uint8), np.full((1, 8, 8), 11, np.uint8))[0].round(2))
    48.13
    """
    with running(options) as runner:
        first, second = (opened(source, None, options, runner) for source in (faces, originals))
        if (len(first), first.size) != (len(second), second.size):
            raise InputError(
                f"{first} has {len(first):,} faces of {shown(first.size)}, but {second} has {len(second):,} of "
                f"{shown(second.size)}. PSNR compares the same faces at the same size."
            )
        return psnr_of(first, second, runner)


def _location(path: Where | None) -> Location | None:
    return None if path is None else Location.of(path)


def _check_smaller(source: Faces, small: Size, large: Size, subject: str, grid: str) -> None:
    if small == large or small[0] > large[0] or small[1] > large[1]:
        raise InputError(f"{subject} {shown(small)}, which is not smaller than {grid}, {shown(large)}.")
    # Each side may have been rounded up or down.
    if abs(small[0] * large[1] - small[1] * large[0]) >= max(large):
        example = shown((math.ceil(large[0] / 4), math.ceil(large[1] / 4)))
        raise InputError(
            f"{subject} {shown(small)}, which is not the shape of {grid}, {shown(large)}. "
            f"Give a size of that shape, such as {example}; upscale crops to one with --size."
        )


def _functionals(matrix: Any, faces: Any, grid: Size) -> tuple[Measurement, FloatArray]:
    """A user's matrix and values, scaled alike so that each functional's weights have a total size of 1."""
    import scipy.sparse

    area = grid[0] * grid[1]
    matrix = matrix if scipy.sparse.issparse(matrix) else np.asarray(matrix)
    if matrix.ndim != 2 or matrix.shape[1] != area or matrix.dtype.kind not in "buif":
        raise InputError(
            f"The measurement has the shape {matrix.shape}. Give one of {', '.join(NAMES)}, or a matrix of numbers "
            f"with a row for each functional and a column for each of the prior's {area:,} pixels."
        )
    if isinstance(faces, str | os.PathLike) or is_instance(faces, "xarray", "Dataset"):
        raise InputError("With a matrix as the measurement, give the functionals' values as an array: (face, row).")
    matrix, values = scipy.sparse.csr_array(matrix, dtype=np.float64), np.atleast_2d(np.asarray(faces, np.float64))
    if not values.size or values[0].size != matrix.shape[0]:
        raise InputError(
            f"The values have the shape {values.shape}, but the measurement has {matrix.shape[0]:,} rows. "
            "Give a value for each row, for each face."
        )
    sizes = abs(matrix).sum(axis=1)
    if not (np.isfinite(values).all() and np.isfinite(sizes).all() and sizes.any()):
        raise InputError("The measurement and its values must be finite, and the measurement not all zero.")
    sizes[sizes == 0] = 1
    return Measurement.of(scipy.sparse.diags_array(1 / sizes) @ matrix, grid), values.reshape(len(values), -1) / sizes


def _restore(
    source: Faces,
    job: pipeline.Job,
    target: Location | None,
    uncertainty: Where | bool | None,
    overwrite: bool,
    runner: Runner,
    title: str,
) -> Any:
    if uncertainty and (uncertainty is True) != (target is None):
        raise InputError("With `out`, give `uncertainty` a path of its own. Without `out`, give `uncertainty=True`.")
    estimates = pipeline.restored(source, job)
    deviations = pipeline.restored(source, job, uncertainty=True) if uncertainty else None
    if target is None:
        dataset = as_dataset(estimates)
        return dataset.assign(uncertainty=as_dataset(deviations)["image"].variable) if deviations else dataset
    check_apart(target, [job.prior.location])
    if deviations is None or isinstance(uncertainty, bool | None):
        return delivered(estimates, target, overwrite, runner, title)
    beside = Location.of(uncertainty)
    check_apart(beside, [source.origin, job.prior.location])
    if beside.holds(target) or target.holds(beside):
        raise InputError(f"--uncertainty {beside} overlaps the output {target}. Give it a path of its own.")
    # Both outputs are checked before either is written. One that this same job finished before a stop is kept.
    pending = [
        (faces, place)
        for faces, place in ((deviations, beside), (estimates, target))
        if not (place is beside and (find_record(place) or {}).get("fingerprint") == faces.fingerprint)
        and not Output(place, kind_at(place), overwrite).claim(faces.fingerprint, [source.origin])
    ]
    for faces, place in pending:
        delivered(faces, place, overwrite, runner, title)
    return Written(described(target, open_record(target, kind_at(target))), **source.report, uncertainty=str(beside))
