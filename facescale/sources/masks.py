"""Masks, in which white is visible and black is missing."""

import os
from typing import Any

import numpy as np

from facescale.errors import InputError
from facescale.kernels.arrays import BoolArray, Size
from facescale.sources import images
from facescale.store.location import Location
from facescale.store.record import check_present


def open_mask(mask: Any, size: Size, option: str = "--mask", faces: int | None = None) -> BoolArray:
    """An image file or an array, as (y, x). If `faces` is given, it may also be one for each: (face, y, x)."""
    name = option
    if isinstance(mask, str | os.PathLike):
        file = Location.of(mask)
        check_present(file)
        if file.is_folder():
            raise InputError(f"{option} {file} is a folder. Give one image, white where the face is visible.")
        name, mask = f"{option} {file}", images.decode(file.read(), file)
    values = np.asarray(mask)
    if values.dtype.kind not in "buif" or values.shape not in (size[::-1], (faces, *size[::-1])):
        found = images.shown(values.shape[::-1]) if values.ndim == 2 else f"{values.dtype} of the shape {values.shape}"
        each = f", or one for each of the {faces:,} faces" if faces and values.ndim > 2 else ""
        raise InputError(f"{name} is {found}. Give a mask of the grid's size, {images.shown(size)}{each}.")
    visible = values if values.dtype == bool else values > (0.5 if values.max() <= 1 else 127)
    if not (seen := np.atleast_1d(visible.any(axis=(-2, -1)))).all():
        which = f" for face {seen.argmin()}" if visible.ndim > 2 else ""
        raise InputError(f"{name} is all black{which}. White marks the pixels that may be used.")
    return visible
