"""Train a prior for upscaling and filling."""

import os
from typing import Any, Unpack

from facescale.api import checking as checked
from facescale.api.reading import opened
from facescale.api.running import Options, running
from facescale.errors import InputError
from facescale.kernels.arrays import Size
from facescale.pipelines import prior as pipeline
from facescale.report.markup import card
from facescale.sources.images import parse_size, shown
from facescale.store.location import Location, Where
from facescale.store.output import Output
from facescale.store.prior import PriorData
from facescale.store.record import Record, described

METHODS = ("tuned", "paper")
LARGEST_PATCH, MOST_CLASSES = 32, 128


class Prior:
    """The classes of each patch of a face (the paper's Q). Made by `train_prior` or `load`.

    >>> fs.train_prior(images, method="paper", quiet=True)
    <facescale.Prior paper: 30 patches of 48x56>
    """

    def __init__(self, data: PriorData, report: Record | None = None) -> None:
        self._data, self._report = data, report or {}

    @property
    def size(self) -> Size:
        """The grid, as (width, height)."""
        return self._data.layout.size

    @property
    def method(self) -> str:
        return str(self._data.record["options"]["method"])

    def save(self, path: Where, *, overwrite: bool = False) -> None:
        """Write the prior as Zarr. `overwrite` lets it replace another prior.

        >>> fs.train_prior(images, method="paper", quiet=True).save("saved-prior.zarr")
        """
        pipeline.save(self._data, Output(Location.of(path), "prior", overwrite))

    def summary(self) -> Record:
        """What `facescale inspect` shows."""
        return described(self._data.location, self._data.record) | self._report

    def _repr_html_(self) -> str:
        fields = {"method": self.method, "grid": shown(self.size), "patches": len(self._data.patches)}
        return card(
            "facescale.Prior", fields | {"training faces": self._data.record["faces"], "path": self._data.location}
        )

    def __repr__(self) -> str:
        return f"<facescale.Prior {self.method}: {len(self._data.patches):,} patches of {shown(self.size)}>"


def train_prior(
    faces: Any,
    out: Where | None = None,
    *,
    size: Size | str | None = None,
    method: str = "tuned",
    patch: int = 16,
    overlap: int | None = None,
    blend: bool = True,
    classes: int | None = None,
    seed: int = 0,
    overwrite: bool = False,
    **options: Unpack[Options],
) -> Prior:
    """Learn a prior from sharp, aligned faces, and save it to `out` if that is given.

    `patch` is a patch's side in pixels, and `overlap` defaults to half of it. Without `blend`, each pixel comes from
    one patch. `classes` is the number for each patch of a tuned prior, which by default follows from the faces.

    >>> fs.train_prior(images, method="paper", patch=8, quiet=True).size
    (48, 56)
    """
    patch = checked.whole("patch", patch, 2, LARGEST_PATCH)
    training = pipeline.PriorTraining(
        checked.choice("method", method, METHODS),
        patch,
        patch // 2 if overlap is None else checked.whole("overlap", overlap, 0, patch - 1),
        bool(blend),
        checked.whole("classes", classes, 1, MOST_CLASSES),
        checked.whole("seed", seed, 0, 2**63 - 1),
    )
    if method == "paper" and classes not in (None, 1):
        raise InputError("--method paper has one class for each patch. Leave out --classes.")
    with running(options) as runner:
        output = None if out is None else Output(Location.of(out), "prior", overwrite)
        source = opened(faces, parse_size(size), options, runner, output.target if output else None)
        return Prior(pipeline.train_prior(source, training, output, runner), source.report)


def prior_data(prior: Prior | Where) -> PriorData:
    if isinstance(prior, Prior):
        return prior._data
    if not isinstance(prior, str | os.PathLike):
        raise InputError(f"The prior must be a Prior or its path, not {type(prior).__name__}. See fs.train_prior.")
    return PriorData.open(Location.of(prior))
