"""Faces that are estimated from others as they are read. Writing them is left to `ingest` and `export`."""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from dask.task_spec import List, Task

from facescale.kernels.arrays import BoolArray, FloatArray, GreyArray, IndexArray, Size, runs
from facescale.kernels.patches import colour, linear, plan
from facescale.kernels.patches.layout import Layout, Place
from facescale.kernels.patches.measurements import Measurement, reduced
from facescale.kernels.patches.plan import Plan
from facescale.runtime.graph import Graph, Ref, one_blas_thread
from facescale.sources.faces import Block, Faces, Part, Reader, chroma_of
from facescale.sources.selection import Selection, selected
from facescale.store.checks import checksum, fingerprint
from facescale.store.names import Names, names_table, to_text
from facescale.store.prior import Arrays, PriorData, whole_face
from facescale.store.stack import block_length

_BLOCK_BYTES = 1 << 25  # of estimates in one part, so that a long job needs no more memory than a short one


@dataclass(frozen=True, eq=False)
class Job:
    """What to estimate."""

    prior: PriorData
    measurement: Measurement
    noise: float | None  # None lets each face's likelihood choose
    visible: BoolArray | None = None  # when filling

    @property
    def fingerprint(self) -> str:
        matrix = self.measurement.matrix
        weights = [checksum(array.tobytes()) for array in (matrix.data, matrix.indices, matrix.indptr)]
        return fingerprint(self.prior.record["fingerprint"], weights, self.noise, self.visible is None)


@dataclass(frozen=True, eq=False)
class Estimates:
    source: Reader
    plan: Plan
    sizes: tuple[Size, Size]  # of the source, and of the estimate
    visible: BoolArray | None
    uncertainty: bool

    def names(self) -> Names:
        return self.source.names()

    def read(self, pixels: IndexArray | None = None) -> Block:
        values, names = self.source.read()
        with one_blas_thread():
            restored = self.plan.restore(values, self.uncertainty)
        if self.visible is not None and not self.uncertainty:
            np.copyto(restored, values, where=self.visible.reshape(-1, 1))
        return Block(restored if pixels is None else restored[pixels], names)

    def chroma(self) -> GreyArray | None:
        if self.uncertainty or (planes := chroma_of(self.source)) is None:
            return None
        return colour.enlarged(planes, self.sizes[1]) if self.visible is None else colour.filled(planes, self.visible)


@dataclass(frozen=True, eq=False)
class Reductions:
    source: Reader
    name: str
    sizes: tuple[Size, Size]

    def names(self) -> Names:
        return self.source.names()

    def read(self, pixels: IndexArray | None = None) -> Block:
        values, names = self.source.read()
        small = reduced(values, self.name, *self.sizes)
        return Block(small if pixels is None else small[pixels], names)

    def chroma(self) -> GreyArray | None:
        if (planes := chroma_of(self.source)) is None:
            return None
        small = reduced(planes.reshape(2 * len(planes), -1).T, self.name, *self.sizes)
        return small.T.reshape(-1, 2, *self.sizes[1][::-1])


@dataclass(frozen=True, eq=False)
class Values:
    """The values of functionals, which need not be grey levels, in the place of a reader's pixels."""

    values: FloatArray  # (functional, face)
    first: int

    def names(self) -> Names:
        return names_table(to_text([str(self.first + face) for face in range(self.values.shape[1])]))

    def read(self, pixels: IndexArray | None = None) -> Block:
        return Block(self.values, self.names())


def measured(values: FloatArray, size: Size) -> Faces:
    """(face, functional) as a source for estimates of this size."""
    readers = [Values(values[run].T.copy(), run.start) for run in runs(len(values), block_length(len(values), size))]
    parts = [Part.of(one, one.values.shape[1], checksum(one.values.tobytes()), one.first) for one in readers]
    return Faces((values.shape[1], 1), parts)


def downscaled(faces: Faces, name: str, size: Size) -> Faces:
    parts = [_wrapped(part, ("downscaled", name, size), Reductions, name, (faces.size, size)) for part in faces.parts]
    return replace(faces, size=size, parts=parts, geometry=None)


def restored(faces: Faces, job: Job, uncertainty: bool = False) -> Faces:
    """The estimates, or else the standard deviation of each of their pixels."""
    graph, size = Graph(faces.layer), job.prior.layout.size
    planned, name = _plan(graph, job, uncertainty), (job.fingerprint, uncertainty)
    parts = [
        _wrapped(part, name, Estimates, planned, (faces.size, size), job.visible, uncertainty)
        for part in _even_parts(faces, size)
    ]
    made = {"by": "upscale" if job.visible is None else "fill", "prior": job.prior.record["fingerprint"]}
    marks = {"estimate": made | {"shows": "standard deviation" if uncertainty else "face"}}
    geometry = job.prior.record.get("geometry")
    return replace(faces, size=size, parts=parts, geometry=geometry, marks=marks, decoded=False, layer=graph.tasks)


def _wrapped(part: Part, name: Any, reader: type, *arguments: Any) -> Part:
    task = Task(None, reader, part.reader, *arguments)
    return Part(task if task.dependencies else task(), part.count, fingerprint(part.fingerprint, name), part.names)


def _even_parts(faces: Faces, size: Size) -> Sequence[Part]:
    """Parts of one length, whose estimates fit in memory. Readers may be tasks, which `selected` cannot call."""
    length = min(faces.parts[0].count, _BLOCK_BYTES // (size[0] * size[1]))
    if all(part.count == length for part in faces.parts[:-1]) and faces.parts[-1].count <= length:
        return faces.parts
    length = -(-len(faces) // -(-len(faces) // length))
    if not any(isinstance(part.reader, Task) for part in faces.parts):
        return selected(faces, np.arange(len(faces)), length).parts
    names, parts = faces.names(), []
    for run, part in zip(runs(len(faces), length), selected(faces, np.arange(len(faces)), length).parts, strict=True):
        chosen: Any = part.reader
        reader = Task(None, Selection, List(*chosen.readers), tuple(chosen.rows), chosen.order)
        parts.append(replace(part, reader=reader, names=names[run].combine_chunks))
    return parts


def _plan(graph: Graph, job: Job, uncertainty: bool) -> Ref:
    """A task for each patch that the job needs reads its classes, and keeps only their maps."""
    layout, prior = job.prior.layout, job.prior
    if job.visible is None:
        places, far = plan.for_upscaling(layout, job.measurement)
    else:
        places, far = plan.for_filling(layout, job.visible)
    measurement, noises = graph.share(job.measurement), plan.NOISES if job.noise is None else (job.noise,)
    pieces = [
        graph.add(_pieces, graph.share(prior.patches[patch]), graph.share([*own]), measurement, noises, uncertainty)
        for patch, own in itertools.groupby(places, lambda place: place.patch)
    ]
    whole = graph.add(_whole, graph.share(prior.whole), measurement, far, noises[0]) if far.any() else None
    return graph.add(_joined, layout, job.measurement.matrix.shape[0], whole, *pieces)


def _pieces(
    patch: Arrays, places: list[Place], measurement: Measurement, noises: Sequence[float], uncertainty: bool
) -> list[Any]:
    arrays = dict(patch)
    if "moments" in arrays:
        return [linear.from_patch(arrays["moments"], place, measurement, noises[0]) for place in places]
    from facescale.kernels.patches.classes import Classes
    from facescale.kernels.patches.mixture import mixtures

    return mixtures(Classes(**arrays), places, measurement, noises, uncertainty)


def _whole(arrays: Arrays, measurement: Measurement, weights: FloatArray, noise: float) -> linear.Whole:
    return linear.from_whole(whole_face(arrays), measurement, weights, noise)


def _joined(layout: Layout, measurements: int, whole: linear.Whole | None, *patches: list[Any]) -> Plan:
    pieces, area = [piece for patch in patches for piece in patch], layout.size[0] * layout.size[1]
    if layout.tuned or not pieces:
        return Plan(area, [], pieces, whole)
    return Plan(area, linear.merged(pieces, layout.size, measurements), [], whole)
