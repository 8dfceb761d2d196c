"""What a job would take: each step's faces, bytes, tasks and memory. Nothing is written, and no pixel is read."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import dask.system

from facescale.api.jobfile import Job
from facescale.api.reading import reading
from facescale.api.receipts import State
from facescale.api.steps import FACES, Step
from facescale.kernels.arrays import Size
from facescale.pipelines.searching import SHARD_BYTES
from facescale.pipelines.train import usual_components, usual_pixels
from facescale.runtime.runner import Cluster, thread_count
from facescale.sources.images import parse_size
from facescale.sources.opening import open_source
from facescale.store.gallery import Snapshot
from facescale.store.location import Location
from facescale.store.record import Record, find_record
from facescale.store.stack import block_length

_LIBRARIES = 300 << 20  # bytes in a worker that has loaded Dask, Arrow and Numba
_MAPS = 40_000  # bytes of a tuned prior's maps, for each pixel
_ROW = 150  # bytes of a face's names, or of a row of matches
_GRAM = 4096  # the side of the largest Gram matrix


@dataclass(frozen=True)
class _Shape:
    """Of an input that exists, or that an earlier step will write. What is not known is zero or None."""

    faces: int = 0
    size: Size | None = None
    components: int = 0
    pixels: int = 0
    parts: int = 0
    longest: int = 0  # faces in a part
    stacked: bool = False

    @classmethod
    def of_stack(cls, faces: int, size: Size) -> _Shape:
        length = block_length(faces, size)
        return cls(faces, size, parts=-(-faces // length), longest=length, stacked=True)


def plan(job: Job, cluster: Cluster, steps: Sequence[Step], states: Sequence[State | None]) -> Record:
    where, threads, memory = _workers(cluster)
    coming: dict[str, _Shape] = {}
    rows = []
    for step, state in zip(steps, states, strict=True):
        row = {"name": step.name, "run": step.verb, "path": step.target and str(step.target)}
        if state is State.FINISHED:
            rows.append(row | {"status": "skip"})
            continue
        with job.at(step):
            rows.append(row | {"status": "run"} | _estimate(step, coming, threads))
    return {"cluster": where, "workers": cluster.workers, "threads": threads, "worker_memory": memory, "steps": rows}


def _workers(cluster: Cluster) -> tuple[str, int, int | None]:
    """Where work would run, and each worker's threads and memory. A cluster to join is not asked."""
    if cluster.slurm:
        from facescale.runtime.slurm import worker_share

        return "slurm", *worker_share(cluster.slurm[0])
    if cluster.scheduler:
        return "scheduler", 1, None
    if cluster.workers:
        return "workers", max(1, dask.system.CPU_COUNT // cluster.workers), None
    return "threads", thread_count(), None


def _stored(path: str, coming: dict[str, _Shape]) -> _Shape:
    location = Location.of(path)
    if location.url in coming:
        return coming[location.url]
    record, faces = find_record(location) or {}, 0
    if record.get("kind") == "gallery":
        snapshot = Snapshot.open(location)
        space, faces = snapshot.manifest["space"], len(snapshot)
        record = find_record(location / f"model-{space.get('model')}") or space
    size = (record["size"][0], record["size"][1]) if record.get("size") else None
    return _Shape(faces, size, record.get("components", 0), record.get("pixels", 0))


def _faces(step: Step, size: Size | None, coming: dict[str, _Shape]) -> _Shape | None:
    if not isinstance(step.values.get("faces"), str) or step.verb == "evaluate":
        return None
    location = Location.of(step.values["faces"])
    if any(Location.of(url).holds(location) for url in coming):
        return coming.get(location.url)
    faces = open_source(location.url, size, reading(step.values))
    stacked = (find_record(location) or {}).get("kind") == "stack" and faces.decoded
    longest = max(part.count for part in faces.parts)
    return _Shape(len(faces), faces.size, parts=len(faces.parts), longest=longest, stacked=stacked)


def _estimate(step: Step, coming: dict[str, _Shape], threads: int) -> Record:
    used = {key: _stored(path, coming) for key, path in step.inputs() if key not in FACES}
    gallery = _stored(step.values["gallery"], coming) if "gallery" in step.values else _Shape()
    model = used.get("model") or used.get("prior") or gallery
    grid = parse_size(step.values.get("size")) or model.size
    embeddings = "gallery" in step.values and not model.size
    faces = None if embeddings else _faces(step, None if step.verb == "upscale" else grid, coming)
    if faces is None or faces.size is None or not faces.faces:
        if step.target:
            coming[step.target.url] = gallery if step.changes_gallery else _Shape()
        return {}
    grid = grid or faces.size
    area, source_area = grid[0] * grid[1], faces.size[0] * faces.size[1]
    sparse = "gallery" in step.values and faces.stacked and faces.size == grid
    read = (model.pixels or area) if sparse else source_area
    shared, each = 0, 3 * max(read, 0 if sparse else area)  # bytes for the whole worker, and for each face in hand
    written: int | None
    made, written = _Shape.of_stack(faces.faces, grid), faces.faces * area
    if step.verb in ("train", "train-prior"):
        method = step.values.get("method", "tuned")
        components = step.values.get("components", usual_components(method))
        pixels = step.values.get("pixels", usual_pixels(method, components, area))
        made, written = _Shape(0, grid, components, pixels), None
        shared, each = 40 * min(2 * faces.faces, area, _GRAM) ** 2 + 24 * 400 * area, 12 * area
    elif "gallery" in step.values:
        vector, top = 4 * model.components, step.values.get("top", 1)
        made = replace(model, faces=gallery.faces + faces.faces)
        each += 5 * model.pixels + 3 * vector + 2 * top * _ROW
        shared = 0 if step.changes_gallery else min(gallery.faces * vector, SHARD_BYTES * threads) * 4
        written = faces.faces * (vector + _ROW // 3 if step.changes_gallery else top * _ROW // 3)
    elif "model" in step.values or "prior" in step.values:
        each += 12 * area
        shared = _MAPS * area * ("prior" in step.values)
    if step.target:
        coming[step.target.url] = made
    return {
        "faces": faces.faces,
        "size": grid,
        "read": faces.faces * read,
        "written": written,
        "tasks": faces.parts,
        "memory": _LIBRARIES + shared + min(threads, faces.parts) * faces.longest * each,
    }
