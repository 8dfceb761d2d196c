"""Train a prior: each patch's classes are a task of their own."""

import itertools
from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np

from facescale.errors import InputError
from facescale.kernels.arrays import FloatArray, GreyArray, IndexArray, transposed
from facescale.kernels.patches.layout import Layout
from facescale.pipelines.census import Census
from facescale.pipelines.eigenfaces import eigenfaces
from facescale.runtime.graph import Graph, Ref
from facescale.runtime.runner import Runner
from facescale.sources.arrays import ArraySource
from facescale.sources.faces import Faces, Reader
from facescale.sources.images import shown
from facescale.store.checks import fingerprint
from facescale.store.location import Location
from facescale.store.output import Output
from facescale.store.prior import Arrays, PriorData, StoredPatch

FEWEST_FACES = 10
_SAMPLE, _SAMPLE_BYTES = 12_000, 1 << 28  # more faces than this add nothing that 48 classes can hold
_CLASSES, _ALL_CLASSES = 48, 4800  # for one patch, and for all together
_FACES_PER_CLASS = 12
_EIGENFACES, _EIGENFACE_SAMPLE = 200, 2000
_LARGEST = 4 << 30  # bytes in a prior


@dataclass(frozen=True)
class PriorTraining:
    method: str
    patch: int
    overlap: int
    blend: bool
    classes: int | None
    seed: int


def train_prior(faces: Faces, options: PriorTraining, output: Output | None, runner: Runner) -> PriorData:
    layout = Layout(faces.size, options.patch, options.overlap, options.blend, options.method == "tuned")
    _check(faces, layout)
    job = fingerprint(faces.fingerprint, asdict(options))
    if output is None:
        return _trained(faces, layout, options, runner, None, job, set())
    if not output.claim(job, [faces.origin]):
        with output.staging() as staged:
            data = _trained(faces, layout, options, runner, output.stage, job, staged)
            data.publish(output, job, data.patches)  # type: ignore[arg-type]
    return PriorData.open(output.target)


def save(data: PriorData, output: Output) -> None:
    job = data.record["fingerprint"]
    if not output.claim(job, [data.location]):
        with output.staging():
            patches = [StoredPatch.write(output.stage, fingerprint(job, n), p) for n, p in enumerate(data.patches)]
            data.publish(output, job, patches)


def _check(faces: Faces, layout: Layout) -> None:
    if len(faces) < FEWEST_FACES:
        raise InputError(
            f"{faces} has too few faces to train a prior: {len(faces)}. "
            f"Give at least {FEWEST_FACES}, and better some hundreds."
        )
    if len(layout.corners) * np.prod(layout.window) ** 2 * 4 > _LARGEST:
        raise InputError(
            f"--patch {layout.patch} with --overlap {layout.overlap} makes {len(layout.corners):,} patches on "
            f"{shown(faces.size)}, and a prior of more than 4 GB. Use less --overlap, or a smaller --patch."
        )


def _trained(
    faces: Faces,
    layout: Layout,
    options: PriorTraining,
    runner: Runner,
    stage: Location | None,
    job: str,
    staged: set[str],
) -> PriorData:
    """With a `stage`, workers write their patches there, and those that an earlier run left are kept."""
    graph, area, count = Graph(faces.layer), faces.size[0] * faces.size[1], len(layout.corners)
    random = np.random.default_rng(options.seed)
    most = min(_SAMPLE if layout.tuned else _EIGENFACE_SAMPLE, _SAMPLE_BYTES // area, len(faces))
    sample = _sample(graph, faces, np.sort(random.choice(len(faces), most, replace=False)))
    classes = options.classes or max(1, min(_CLASSES, _ALL_CLASSES // count, len(faces) // _FACES_PER_CLASS))
    if layout.tuned:
        calls: list[tuple[Any, ...]] = [(_classes, sample, layout, n, classes, options.seed) for n in range(count)]
    else:
        calls = [(_moments, sums, len(faces)) for sums in _sums(graph, faces, layout)]
    patches = []
    for number, call in enumerate(calls):
        part = fingerprint(job, number)
        if stage is None:
            patches.append(graph.add(*call, work=1))
        elif f"{part}.json" in staged:
            patches.append(graph.add(StoredPatch.written, stage, part, work=1))
        else:
            patches.append(graph.add(StoredPatch.write, stage, part, graph.add(*call), work=1))
    few, *found = runner.compute(graph, [graph.add(_thinned, sample), *patches], "Training the prior", "patches")
    if (few == few[0]).all():
        raise InputError(f"The faces of {faces} are all the same. A prior needs different faces.")
    rank = min(_EIGENFACES, len(few) // 2)
    whole = eigenfaces(ArraySource(few, few.__getitem__).faces(None, 255), layout.tuned, rank, rank, runner)
    return PriorData.of(
        whole,
        found,
        size=list(faces.size),
        faces=len(faces),
        **Census.of_faces(faces).summary(),
        inputs=faces.fingerprint,
        geometry=faces.geometry,
        options=asdict(options) | {"classes": classes if layout.tuned else 1},
    )


def _some(reader: Reader, rows: IndexArray, shape: tuple[int, int]) -> GreyArray:
    return transposed(reader.read().values.take(rows, axis=1)).reshape(-1, *shape)


def _sample(graph: Graph, faces: Faces, rows: IndexArray) -> Ref:
    """These faces, as (face, y, x)."""
    starts = np.cumsum([0, *(part.count for part in faces.parts)])
    pieces = zip(faces.parts, starts, np.split(rows, np.searchsorted(rows, starts[1:-1])), strict=False)
    taken = [graph.add(_some, part.reader, own - start, faces.size[::-1]) for part, start, own in pieces if len(own)]
    return graph.add(_joined, taken)


def _joined(pieces: list[GreyArray]) -> GreyArray:
    return np.concatenate(pieces)


def _thinned(sample: GreyArray) -> GreyArray:
    return sample[:: -(-len(sample) // _EIGENFACE_SAMPLE)].copy()


def _classes(sample: GreyArray, layout: Layout, patch: int, count: int, seed: int) -> Arrays:
    from facescale.kernels.patches.classes import learn

    return learn(sample, layout, patch, count, seed)._asdict()


def _sums(graph: Graph, faces: Faces, layout: Layout) -> list[Ref]:
    """Each patch's S Sᵀ over all the faces. A stack is read by rows of patches, and other sources only once."""
    key: Callable[[int], int] = lambda patch: layout.corners[patch][0] * faces.decoded  # noqa: E731
    results = []
    for _, group in itertools.groupby(range(len(layout.corners)), key):
        patches = tuple(group)
        total = graph.reduce(_plus, [graph.add(_band_sums, part.reader, layout, patches) for part in faces.parts])
        results += [graph.add(_one, total, number) for number in range(len(patches))]
    return results


def _band_sums(reader: Reader, layout: Layout, patches: Sequence[int]) -> FloatArray:
    from facescale.kernels.patches.linear import patch_sums

    top, bottom, width = layout.box(patches[0])[0].start, layout.box(patches[-1])[0].stop, layout.size[0]
    values = reader.read(np.arange(top * width, bottom * width)).values
    return patch_sums(values.reshape(bottom - top, width, -1), layout, patches, top)


def _plus(left: FloatArray, right: FloatArray) -> FloatArray:
    return left + right


def _one(sums: FloatArray, number: int) -> FloatArray:
    return sums[number].copy()


def _moments(sums: FloatArray, faces: int) -> Arrays:
    return {"moments": sums / faces}
