"""Train a model, and use it on arrays."""

from dataclasses import asdict
from typing import Any, Unpack

import numpy as np

from facescale.api import checking as checked
from facescale.api.reading import opened, reading
from facescale.api.running import Options, running
from facescale.errors import InputError
from facescale.kernels.arrays import FloatArray, IndexArray, Size
from facescale.pipelines.encode import encode_any
from facescale.pipelines.train import MOST_PIXELS, Training
from facescale.pipelines.train import train as train_graph
from facescale.report import sheets
from facescale.report.markup import card, picture
from facescale.sources.images import parse_size, shown
from facescale.sources.masks import open_mask
from facescale.store.checks import checksum, fingerprint
from facescale.store.location import Location, Where
from facescale.store.model import ModelData
from facescale.store.output import Output
from facescale.store.record import Record, described

METHODS = ("tuned", "bpim", "pca")
METRICS = ("cosine", "l2", "l1", "mahalanobis")
MOST_COMPONENTS, MOST_RESTARTS = 2048, 10_000


class Model:
    """Eigenfaces, the best pixels, the matrix B and the metric. Made by `train` or `load`."""

    def __init__(self, data: ModelData, location: Location | None = None, report: Record | None = None) -> None:
        self._data, self._location, self._report = data, location, report or {}

    @property
    def size(self) -> Size:
        """The grid, as (width, height)."""
        return self._data.size

    @property
    def method(self) -> str:
        return self._data.method

    @property
    def metric(self) -> str:
        return str(self._data.record["options"]["metric"])

    @property
    def components(self) -> int:
        """The length of a face's vector."""
        return int(self._data.record["components"])

    @property
    def pixels(self) -> IndexArray:
        """The pixels that the model reads, numbered row by row."""
        return self._data.encoder.pixels.copy()

    @property
    def mean(self) -> FloatArray:
        """The mean face, as (y, x)."""
        return self._data.arrays["mean"].copy()

    @property
    def eigenfaces(self) -> FloatArray:
        """The orthonormal eigenfaces, as (component, y, x)."""
        return self._data.arrays["eigenfaces"][: self.components].copy()

    @property
    def eigenvalues(self) -> FloatArray:
        """The training faces' variance along each eigenface."""
        return self._data.arrays["variances"][: self.components].copy()

    @property
    def matrix(self) -> FloatArray:
        """B, as (component, pixel × table). A vector is B times `tables[values].ravel()`, less a constant."""
        return self._data.encoder.matrix

    @property
    def tables(self) -> IndexArray:
        """The one or two features of each grey level, as (level, table)."""
        return self._data.encoder.tables.copy()

    def encode(self, images: Any, *, white: float | None = None) -> Any:
        """Turn (face, y, x) images into (face, component) vectors, or one (y, x) image into one vector.

        NumPy in gives NumPy out. A Dask or xarray input stays lazy.
        """
        return encode_any(images, self._data.encoder, self.size, reading({"white": white}))

    def save(self, path: Where, *, overwrite: bool = False) -> None:
        """Write the model as Zarr. `overwrite` lets it replace another model."""
        output = Output(Location.of(path), "model", overwrite)
        if not output.claim(self._data.record["fingerprint"], []):
            self._data.publish(output, self._data.record["fingerprint"])

    def summary(self) -> Record:
        """What `facescale inspect` shows."""
        return described(self._location, self._data.record) | self._report

    def _repr_html_(self) -> str:
        record, found = self._data.record, self.eigenfaces[:5]
        fields = {"method": self.method, "metric": self.metric, "grid": shown(self.size), "components": self.components}
        fields |= {"pixels read": len(self.pixels), "training faces": record["faces"], "path": self._location}
        strip = sheets.sheet([sheets.marked(self.mean, self.pixels), *map(sheets.stretched, found)], 1 + len(found))
        return card(
            "facescale.Model", fields, picture(strip, "The pixels on the mean face, and the first eigenfaces", 2)
        )

    def __repr__(self) -> str:
        return (
            f"<facescale.Model {self.method}: {self.components} components from {len(self.pixels):,} pixels "
            f"of {shown(self.size)}, {self.metric}>"
        )


def model_data(model: Model | Where) -> tuple[ModelData, Location | None]:
    if isinstance(model, Model):
        return model._data, None
    location = Location.of(model)
    return ModelData.open(location), location


def train(
    faces: Any,
    out: Where | None = None,
    *,
    size: Size | str | None = None,
    method: str = "tuned",
    components: int | None = None,
    pixels: int | None = None,
    restarts: int | None = None,
    seed: int = 0,
    metric: str | None = None,
    mirror: bool = True,
    pixels_from: Model | Where | None = None,
    allowed: Any = None,
    overwrite: bool = False,
    **options: Unpack[Options],
) -> Model:
    """Learn a model from faces, and save it to `out` if that is given.

    `pixels_from` reuses an earlier model's grid and pixels. `allowed` is a mask of the pixels that may be chosen.

    >>> fs.train(images, labels=labels, components=20)
    <facescale.Model tuned: 20 components from 60 pixels of 48x56, cosine>
    """
    tuned, grid = checked.choice("method", method, METHODS) == "tuned", parse_size(size)
    earlier = None if pixels_from is None else model_data(pixels_from)[0]
    reused = earlier.encoder.pixels if earlier else None
    if earlier and (grid not in (None, earlier.size) or pixels is not None or earlier.method == "pca"):
        raise InputError(
            f"--pixels-from takes the grid, {shown(earlier.size)}, and the pixels of a tuned or bpim model. "
            "Name such a model, and leave out --size and --pixels."
        )
    training = Training(
        method,
        checked.whole("components", components, 1, MOST_COMPONENTS),
        checked.whole("pixels", pixels if reused is None else len(reused), 1, MOST_PIXELS),
        checked.whole("restarts", restarts, 1, MOST_RESTARTS) or (2 if tuned else 8),
        checked.whole("seed", seed, 0, 2**63 - 1),
        checked.choice("metric", metric or ("cosine" if tuned else "l2"), METRICS),
        bool(mirror),
    )
    with running(options) as runner:
        output = None if out is None else Output(Location.of(out), "model", overwrite)
        grid, geometry = (earlier.size, earlier.record["geometry"]) if earlier else (grid, None)
        source = opened(faces, grid, options, runner, output.target if output else None, geometry)
        if allowed is not None:
            usable = open_mask(allowed, source.size, "--allowed")
        else:
            usable = earlier.allowed() if earlier else np.ones(source.size[::-1], bool)
        if reused is not None and not usable.ravel()[reused].all():
            raise InputError("--allowed hides some of the pixels of --pixels-from. Give only one of them.")
        made_from = checksum(usable.tobytes()), earlier and earlier.record["fingerprint"]
        job = fingerprint(source.fingerprint, asdict(training), *made_from)
        if output and output.claim(job, [source.origin]):
            return Model(ModelData.open(output.target).loaded(), output.target)
        data, census = train_graph(source, training, usable, reused, runner)
    if output:
        data.publish(output, job)
    return Model(data, output.target if output else None, source.report | census)
