"""Turn some faces into probes: their vectors, whether each is a face at all, and the threshold for each."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from facescale.kernels.arrays import BoolArray, FloatArray, IndexArray
from facescale.kernels.masking import Masker, View
from facescale.kernels.processor import use_integers
from facescale.sources.faces import Reader
from facescale.store.names import Names


class Probes(NamedTuple):
    vectors: FloatArray
    names: Names
    are_faces: BoolArray
    thresholds: FloatArray  # NaN where there is none


def joined(some: list[Probes]) -> tuple[FloatArray, Names]:
    return np.concatenate([one.vectors for one in some]), pa.concat_tables(one.names for one in some)


@dataclass(frozen=True)
class Prober:
    """What a worker needs to make probes. B is its largest part."""

    view: View | None  # None for embeddings
    threshold: float
    fpir: float | None  # None if the user gave the threshold
    enrolled: int
    work: float  # multiplications in the whole job
    masker: Masker | None = None  # where each face has its own mask

    def through(self, masker: Masker, visible: BoolArray) -> Prober:
        view = masker.through(visible)
        scale = 1 if self.fpir is None or np.isnan(self.threshold) else masker.shrinkage(view, self.fpir, self.enrolled)
        return replace(self, view=view, threshold=self.threshold * scale)

    def probes(self, reader: Reader, masks: BoolArray | None = None) -> Probes:
        if self.view is None:
            values, names = reader.read()
            return Probes(values.T, names, np.ones(len(names), bool), np.full(len(names), self.threshold))
        if masks is None or self.masker is None:
            values, names = reader.read(self.view.encoder.pixels)
            vectors, are_faces = self.view(values, use_integers(self.work))
            return Probes(vectors, names, are_faces, np.full(len(names), self.threshold))
        values, names = reader.read()
        vectors = np.empty((len(names), len(self.view.encoder.scales)), np.float32)
        result = Probes(vectors, names, np.empty(len(names), bool), np.empty(len(names)))
        for visible, faces in by_mask(masks):
            prober = self.through(self.masker, visible)
            view = prober.view or self.view
            vectors[faces], result.are_faces[faces] = view(values[np.ix_(view.encoder.pixels, faces)], False)
            result.thresholds[faces] = prober.threshold
        return result


def by_mask(masks: BoolArray) -> list[tuple[BoolArray, IndexArray]]:
    """Each distinct mask, with the faces that have it."""
    groups: dict[bytes, list[int]] = {}
    for face, mask in enumerate(masks):
        groups.setdefault(np.packbits(mask).tobytes(), []).append(face)
    return [(masks[faces[0]], np.array(faces)) for faces in groups.values()]
