"""Faces as a model estimates them from a few of their pixels."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from dask.task_spec import Task

from facescale.kernels.appearance import Appearance
from facescale.kernels.arrays import BoolArray, FloatArray, GreyArray, IndexArray, float_tile, grey_levels, runs
from facescale.kernels.eigenfaces import Eigenfaces
from facescale.kernels.interpolation import least_squares_map
from facescale.kernels.masking import substitutes
from facescale.pipelines.probes import by_mask
from facescale.runtime.graph import Graph, one_blas_thread
from facescale.runtime.runner import Runner
from facescale.sources.faces import Block, Faces, Part, Reader
from facescale.store.checks import checksum, fingerprint
from facescale.store.model import ModelData
from facescale.store.names import Names

_TILE = 256  # faces at a time


@dataclass(frozen=True, eq=False)
class _Map:
    """From the centred values of some pixels to a whole centred face, through any matrices in turn."""

    read: IndexArray
    mean: FloatArray
    matrices: list[FloatArray]  # in float32
    kept: IndexArray  # pixels that stay as they are

    @property
    def pixels(self) -> IndexArray:
        return np.union1d(self.read, self.kept)

    def __call__(self, values: GreyArray) -> GreyArray:
        """`values` are those of `pixels`, as (pixel, face)."""
        faces = np.empty((len(self.mean), values.shape[1]), np.uint8)
        read, kept = (self.pixels.searchsorted(some) for some in (self.read, self.kept))
        mean = self.mean[:, None].astype(np.float32)
        for run in runs(values.shape[1], _TILE):
            estimate = float_tile(values[read, run], _TILE) - mean[self.read]
            for matrix in self.matrices:
                estimate = matrix @ estimate
            estimate = estimate[:, : run.stop - run.start]
            estimate += mean
            faces[:, run] = grey_levels(estimate)
        faces[self.kept] = values[kept]
        return faces


@dataclass(frozen=True, eq=False)
class _Reconstructor:
    method: str
    components: int
    pixels: IndexArray
    allowed: BoolArray
    found: Eigenfaces

    def through(self, visible: BoolArray | None) -> _Map:
        read, kept = self.pixels, np.empty(0, np.int64)
        if visible is not None:
            visible = visible & self.allowed
            read = substitutes(self.method, self.pixels, visible, np.flatnonzero(~visible))
        if self.method != "tuned":
            head = self.found.vectors[: self.components]
            matrices = [least_squares_map(head, read), head.T]
        else:
            appearance = Appearance.of(self.found, self.allowed.shape[::-1])
            matrices = [appearance.recovery(np.arange(self.allowed.size), read)]
            kept = kept if visible is None else np.flatnonzero(visible)
        return _Map(read, self.found.mean, [matrix.astype(np.float32) for matrix in matrices], kept)


def _reconstructor(model: ModelData) -> _Reconstructor:
    components = model.record["components"]
    return _Reconstructor(model.method, components, model.encoder.pixels, model.allowed(), model.eigenfaces())


@dataclass(frozen=True, eq=False)
class _Reconstructions:
    source: Reader
    how: Any  # a `_Map`, or a `_Reconstructor` if each face has its own mask
    masks: BoolArray | None

    def names(self) -> Names:
        return self.source.names()

    def read(self, pixels: IndexArray | None = None) -> Block:
        values, names = self.source.read(self.how.pixels if self.masks is None else None)
        with one_blas_thread():
            faces = self.how(values) if self.masks is None else np.empty_like(values)
            for visible, some in () if self.masks is None else by_mask(self.masks):
                own = self.how.through(visible)
                faces[:, some] = own(values[np.ix_(own.pixels, some)])
        return Block(faces if pixels is None else faces[pixels], names)


def reconstructed(faces: Faces, model: ModelData, mask: BoolArray | None) -> Faces:
    """`mask` is (y, x), or (face, y, x)."""
    graph, each = Graph(faces.layer), mask is not None and mask.ndim == 3
    how = graph.share(_reconstructor(model))
    how = how if each else graph.add(_Reconstructor.through, how, mask)
    name, parts, start = (model.record["fingerprint"], mask is not None and checksum(mask.tobytes())), [], 0
    for part in faces.parts:
        masks = mask[start : (start := start + part.count)] if each and mask is not None else None
        reader = Task(None, _Reconstructions, part.reader, how, masks)
        parts.append(Part(reader, part.count, fingerprint(part.fingerprint, name), part.names))
    marks = {"estimate": {"by": "reconstruct", "model": name[0], "shows": "face"}}
    return replace(faces, parts=parts, marks=marks, decoded=False, layer=graph.tasks)


def _ratios(reader: Reader, estimate: _Map, eigenfaces: FloatArray) -> FloatArray:
    values, ratios = reader.read().values, []
    for run in runs(values.shape[1], 1024):
        centred = values[:, run] - estimate.mean[:, None]
        error = np.linalg.norm(estimate(values[estimate.pixels, run]) - values[:, run].astype(np.float64), axis=0)
        ratios.append(error / (np.linalg.norm(centred - eigenfaces.T @ (eigenfaces @ centred), axis=0) + 1e-9))
    return np.concatenate(ratios)


def error_ratios(faces: Faces, model: ModelData, mask: BoolArray | None, runner: Runner) -> FloatArray:
    graph, own = Graph(faces.layer), _reconstructor(model)
    estimate, head = graph.add(own.through, mask), graph.share(own.found.vectors[: own.components])
    tasks = [graph.add(_ratios, part.reader, estimate, head, work=part.count) for part in faces.parts]
    return np.concatenate(runner.compute(graph, tasks, "Reconstructing"))
