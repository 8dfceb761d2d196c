"""Models: small arrays in a Zarr group, named by a fingerprint of their contents."""

import functools
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from facescale.kernels.arrays import Size
from facescale.kernels.eigenfaces import Eigenfaces
from facescale.kernels.encoding import Encoder
from facescale.kernels.search.space import Distance
from facescale.store import groups
from facescale.store.checks import fingerprint
from facescale.store.location import Bytes, Location
from facescale.store.output import Output
from facescale.store.record import ZARR_ROOT, Record, new_record, open_record

DIMENSIONS = {
    "mean": ("y", "x"),
    "eigenfaces": ("eigenface", "y", "x"),
    "variances": ("eigenface",),
    "pixels": ("pixel",),
    "table": ("level",),
    "weights": ("component", "pixel"),
    "offsets": ("component",),
    "scales": ("component",),
}
_ENCODER = ("pixels", "table", "weights", "offsets", "scales")


@dataclass(frozen=True, eq=False)
class ModelData:
    record: Record
    arrays: Mapping[str, NDArray[Any]]

    @classmethod
    def of(cls, found: Eigenfaces, encoder: Encoder, size: Size, options: Record, **fields: Any) -> "ModelData":
        arrays = {
            "mean": found.mean.reshape(size[::-1]),
            "eigenfaces": found.vectors.reshape(-1, *size[::-1]).astype(np.float32),
            "variances": found.variances,
            **{name: getattr(encoder, name) for name in _ENCODER},
        }
        contents = groups.Packed.of(arrays, DIMENSIONS).contents
        shape = {"size": list(size), "components": len(encoder.scales), "pixels": len(encoder.pixels)}
        name = fingerprint(contents, options["metric"])
        record = new_record("model", name, **shape, **fields, options=options, arrays=contents, members=list(arrays))
        return cls(record, arrays)

    @classmethod
    def open(cls, location: Location) -> "ModelData":
        """Arrays are read when they are used, so identifying never loads the eigenfaces."""
        record = open_record(location, "model")
        return cls(record, groups.Arrays(location, record["arrays"]))

    def loaded(self) -> "ModelData":
        return ModelData(self.record, dict(self.arrays))

    @property
    def size(self) -> Size:
        return self.record["size"][0], self.record["size"][1]

    @property
    def distance(self) -> Distance:
        """Mahalanobis distance is Euclidean distance, once the encoder has whitened the vectors."""
        metric = self.record["options"]["metric"]
        return "l2" if metric == "mahalanobis" else metric

    @functools.cached_property
    def encoder(self) -> Encoder:
        arrays: dict[str, Any] = {name: self.arrays[name] for name in _ENCODER}
        return Encoder(**arrays)

    def eigenfaces(self) -> Eigenfaces:
        mean, vectors = self.arrays["mean"].ravel(), self.arrays["eigenfaces"]
        return Eigenfaces(mean, vectors.reshape(-1, len(mean)).astype(np.float64), self.arrays["variances"])

    def files(self) -> dict[str, Bytes]:
        """The model's files by name, with the root last."""
        packed = groups.Packed.of(self.arrays, DIMENSIONS)
        return packed.files | {ZARR_ROOT: groups.root_file(self.record, packed.nodes)}

    def publish(self, output: Output, job: str) -> None:
        with output.staging():
            output.publish(job, {}, self.files())
