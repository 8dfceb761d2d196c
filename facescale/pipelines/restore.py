"""Faces that are estimated from others as they are read. Writing them is left to `ingest` and `export`."""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from dask.task_spec import Task

from facescale.kernels.arrays import BoolArray, FloatArray, GreyArray, IndexArray, Size, runs
from facescale.kernels.patches import colour, linear, plan
from facescale.kernels.patches.layout import Layout, Place
from facescale.kernels.patches.measurements import Guess, Measurement, reduced
from facescale.kernels.patches.plan import Plan
from facescale.runtime.graph import Graph, Ref, one_blas_thread
from facescale.sources.faces import Block, Faces, Part, Reader, chroma_of
from facescale.sources.geometry import refitted
from facescale.sources.selection import selected
from facescale.store.checks import checksum, fingerprint
from facescale.store.names import Names, names_table, to_text
from facescale.store.prior import Arrays, PriorData, whole_face
from facescale.store.stack import block_length

_BLOCK_BYTES = 1 << 23  # of estimates in one part, where the job is short enough


@dataclass(frozen=True, eq=False)
class Job:
    """What to estimate."""

    prior: PriorData
    measurement: Measurement
    guesses: Sequence[Guess]  # among which each face's likelihood chooses; the paper's method takes the first
    visible: BoolArray | None = None  # when filling

    @property
    def fingerprint(self) -> str:
        matrix = self.measurement.matrix
        weights = [checksum(array.tobytes()) for array in (matrix.data, matrix.indices, matrix.indptr)]
        guesses = [(guess.noise, guess.measurement is None) for guess in self.guesses]
        return fingerprint(self.prior.record["fingerprint"], weights, guesses, self.visible is None)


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
        small = reduced(planes.reshape(3 * len(planes), -1).T, self.name, *self.sizes)
        return small.T.reshape(-1, 3, *self.sizes[1][::-1])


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
    return replace(
        faces, size=size, parts=parts, geometry=refitted(faces.geometry, size), decoded=False, fallible=False
    )


def restored(faces: Faces, job: Job, uncertainty: bool = False) -> Faces:
    """The estimates, or else the standard deviation of each of their pixels."""
    graph, size = Graph(faces.layer), job.prior.layout.size
    planned, name = _plan(graph, job, uncertainty), (job.fingerprint, uncertainty)
    parts = [
        _wrapped(part, name, Estimates, planned, (faces.size, size), job.visible, uncertainty)
        for part in _short_parts(faces, size)
    ]
    made = {"by": "upscale" if job.visible is None else "fill", "prior": job.prior.record["fingerprint"]}
    marks = {"estimate": made | {"shows": "standard deviation" if uncertainty else "face"}}
    geometry = job.prior.record.get("geometry")
    return replace(faces, size=size, parts=parts, geometry=geometry, marks=marks, decoded=False, layer=graph.tasks)


def _wrapped(part: Part, name: Any, reader: type, *arguments: Any) -> Part:
    task = Task(None, reader, part.reader, *arguments)
    return Part(task if task.dependencies else task(), part.count, fingerprint(part.fingerprint, name), part.names)


def _short_parts(faces: Faces, size: Size) -> Sequence[Part]:
    """Parts whose estimates fit in memory. Half a stack's usual block is the least that is not packed again."""
    longest = max(_BLOCK_BYTES // (size[0] * size[1]), -(-block_length(len(faces), size) // 2))
    if max(part.count for part in faces.parts) <= longest:
        return faces.parts
    return selected(faces, np.arange(len(faces)), longest).parts


def _plan(graph: Graph, job: Job, uncertainty: bool) -> Ref:
    """A task for each patch that the job needs reads its classes, and keeps only their maps."""
    layout, prior = job.prior.layout, job.prior
    if job.visible is None:
        places, far = plan.for_upscaling(layout, job.measurement)
    else:
        places, far = plan.for_filling(layout, job.visible)
    measurement, guesses, noise = graph.share(job.measurement), graph.share(job.guesses), job.guesses[0].noise
    pieces = [
        graph.add(_pieces, graph.share(prior.patches[patch]), graph.share([*own]), measurement, guesses, uncertainty)
        for patch, own in itertools.groupby(places, lambda place: place.patch)
    ]
    whole = graph.add(_whole, graph.share(prior.whole), measurement, far, noise) if far.any() else None
    return graph.add(_joined, layout, job.measurement.matrix.shape[0], whole, *pieces)


def _pieces(
    arrays: Arrays, places: list[Place], measurement: Measurement, guesses: Sequence[Guess], uncertainty: bool
) -> list[Any]:
    if "moments" in set(arrays):
        return [linear.from_patch(arrays["moments"], place, measurement, guesses[0].noise) for place in places]
    from facescale.kernels.patches.classes import Classes
    from facescale.kernels.patches.mixture import Patch

    patch = Patch(Classes(**arrays), places[0].window)
    return [patch.mixture(place, measurement, guesses, uncertainty) for place in places]


def _whole(arrays: Arrays, measurement: Measurement, weights: FloatArray, noise: float) -> linear.Whole:
    return linear.from_whole(whole_face(arrays), measurement, weights, noise)


def _joined(layout: Layout, measurements: int, whole: linear.Whole | None, *patches: list[Any]) -> Plan:
    pieces, area = [piece for patch in patches for piece in patch], layout.size[0] * layout.size[1]
    if layout.tuned or not pieces:
        return Plan(area, [], pieces, whole)
    return Plan(area, linear.merged(pieces, layout.size, measurements), [], whole)
