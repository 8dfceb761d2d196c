"""Models: small arrays in a Zarr group, named by a fingerprint of their contents."""

import functools
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from facescale.kernels.appearance import Appearance
from facescale.kernels.arrays import BoolArray, FloatArray, Size
from facescale.kernels.calibration import Curve
from facescale.kernels.eigenfaces import Eigenfaces
from facescale.kernels.encoding import Encoder
from facescale.kernels.masking import Masker, View
from facescale.kernels.screening import Screen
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
    "allowed": ("y", "x"),
    "pixels": ("pixel",),
    "tables": ("level", "table"),
    "weights": ("component", "feature"),
    "offsets": ("component",),
    "scales": ("component",),
    # With enough training people to hold some out:
    "curve": ("axis", "point"),
    "screen_pixels": ("screen_pixel",),
    "screen_tables": ("level", "screen_table"),
    "screen_weights": ("coordinate", "screen_pixel"),
    "screen_offsets": ("coordinate",),
    "screen_scales": ("coordinate",),
    "screen_forms": ("coordinate", "form"),
    "screen_terms": ("score", "term"),
    # With a learned metric:
    "class_scale": ("level",),
    "class_mean": ("y", "x"),
    "class_factor": ("y", "x", "factor"),
    "centres": ("y", "x", "table"),
}
_ENCODER = ("pixels", "tables", "weights", "offsets", "scales")


def distance_of(metric: Any) -> Distance:
    """Mahalanobis distance is Euclidean distance, once the encoder has whitened the vectors."""
    return "l2" if metric == "mahalanobis" else metric


@dataclass(frozen=True, eq=False)
class ModelData:
    record: Record
    arrays: Mapping[str, NDArray[Any]]

    @classmethod
    def of(
        cls,
        found: Eigenfaces,
        view: View,
        allowed: BoolArray,
        curve: Curve | None,
        learned: tuple[Appearance, FloatArray] | None,
        **fields: Any,
    ) -> ModelData:
        (encoder, screen), grid = view, allowed.shape
        arrays = {
            "mean": found.mean.reshape(grid),
            "eigenfaces": found.vectors.reshape(-1, *grid).astype(np.float32),
            "variances": found.variances,
            "allowed": allowed.astype(np.uint8),
            **{name: getattr(encoder, name) for name in _ENCODER},
        }
        if curve:
            arrays["curve"] = np.array(curve)
        if screen:
            arrays |= {f"screen_{name}": getattr(screen.encoder, name) for name in _ENCODER}
            arrays |= {"screen_forms": screen.forms, "screen_terms": screen.terms}
        if learned:
            appearance, centres = learned
            arrays |= {"class_scale": appearance.scale, "class_mean": appearance.mean.reshape(grid)}
            arrays |= {"class_factor": appearance.factor.reshape(*grid, -1), "centres": centres.reshape(*grid, -1)}
        contents = groups.Packed.of(arrays, DIMENSIONS).contents
        shape = {"size": list(grid[::-1]), "components": len(encoder.scales), "pixels": len(encoder.pixels)}
        name = fingerprint(contents, fields["options"]["method"], fields["options"]["metric"])
        record = new_record("model", name, **shape, **fields, arrays=contents, members=list(arrays))
        return cls(record, arrays)

    @classmethod
    def open(cls, location: Location) -> ModelData:
        """Arrays are read when they are used, so identifying never loads the eigenfaces."""
        record = open_record(location, "model")
        return cls(record, groups.Arrays(location, record["arrays"]))

    def loaded(self) -> ModelData:
        return ModelData(self.record, dict(self.arrays))

    @property
    def size(self) -> Size:
        return self.record["size"][0], self.record["size"][1]

    @property
    def method(self) -> str:
        return str(self.record["options"]["method"])

    @property
    def distance(self) -> Distance:
        return distance_of(self.record["options"]["metric"])

    def _encoder(self, prefix: str) -> Encoder:
        arrays: dict[str, Any] = {name: self.arrays[prefix + name] for name in _ENCODER}
        return Encoder(**arrays)

    @functools.cached_property
    def encoder(self) -> Encoder:
        return self._encoder("")

    def view(self) -> View:
        if "screen_forms" not in self.arrays:
            return View(self.encoder, None)
        forms, terms = self.arrays["screen_forms"], self.arrays["screen_terms"]
        return View(self.encoder, Screen(self._encoder("screen_"), forms, terms))

    def curve(self) -> Curve | None:
        """How close held-out strangers came."""
        return Curve(*self.arrays["curve"].tolist()) if "curve" in self.arrays else None

    def allowed(self) -> BoolArray:
        return self.arrays["allowed"] > 0

    def masker(self) -> Masker:
        arrays, faces = self.arrays, None
        if "centres" in arrays:
            mean = arrays["class_mean"].ravel()
            factor, centres = (arrays[name].reshape(len(mean), -1) for name in ("class_factor", "centres"))
            appearance = Appearance(self.size, arrays["class_scale"], mean, factor)
        else:
            found = self.eigenfaces()
            appearance, centres = Appearance.of(found, self.size), found.mean[:, None]
            faces = None if self.method == "tuned" else found
        metric = self.record["options"]["metric"]
        return Masker(self.method, metric, self.distance, self.view(), self.allowed(), faces, appearance, centres)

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
