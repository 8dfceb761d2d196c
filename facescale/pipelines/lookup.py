"""Search a gallery for vectors that are in this process's memory, on all of its cores."""

import functools
from typing import Any

import numpy as np

from facescale.errors import InputError
from facescale.kernels.arrays import FloatArray, IndexArray, runs
from facescale.kernels.processor import use_integers
from facescale.kernels.search.ranking import Candidates
from facescale.pipelines.searching import Found, Shard, merged, shard_rows, size_of
from facescale.runtime.runner import map_here, thread_count
from facescale.sources.embeddings import faults_among
from facescale.store.gallery import Snapshot

_KEPT_BYTES = 1 << 32  # a larger gallery is read again, shard by shard, for each search
_FEWEST = 32  # probes that are worth a thread


class Lookup:
    def __init__(self, snapshot: Snapshot) -> None:
        self.snapshot, self._whole = snapshot, Shard(snapshot)

    @functools.cached_property
    def _shards(self) -> list[Shard]:
        return [Shard(self.snapshot, rows) for rows in shard_rows(self.snapshot, thread_count())]

    def search(self, vectors: Any, top: int) -> tuple[FloatArray, IndexArray]:
        probes, shards, kept = self._checked(vectors), self._shards, size_of(self.snapshot) <= _KEPT_BYTES
        if kept and (len(shards) == 1 or len(probes) >= _FEWEST * thread_count()):
            index, integers = self._whole.enrolled().index, use_integers(probes.size * len(self.snapshot))
            parts = runs(len(probes), max(_FEWEST, -(-len(probes) // thread_count())))
            found: list[Candidates] = map_here(lambda run: index.search(probes[run], top, integers), parts)
        else:
            results: list[Found] = []
            for wave in runs(len(shards), len(shards) if kept else thread_count()):
                some = [shard if kept else Shard(self.snapshot, shard.rows) for shard in shards[wave]]
                results = [merged(top, results + map_here(lambda shard: shard.search(probes, top, len(probes)), some))]
            found = [results[0].candidates]
        shape = len(probes), min(top, self.snapshot.manifest["people"])
        distances = np.concatenate([np.empty(0), *(run.distances for run in found)])
        rows = np.concatenate([np.empty(0, np.int64), *(run.rows for run in found)])
        return distances.reshape(shape), rows.reshape(shape)

    def _checked(self, vectors: Any) -> FloatArray:
        probes, space = np.asarray(vectors), self.snapshot.space
        if probes.ndim not in (1, 2) or probes.shape[-1] != space["components"] or probes.dtype.kind not in "fiu":
            advice = "Encode images with gallery.model.encode first." if space["model"] else "Use the same embedder."
            raise InputError(
                f"The gallery's vectors have {space['components']} numbers each, but these are {probes.dtype} of the "
                f"shape {probes.shape}. {advice}"
            )
        probes = np.atleast_2d(probes)
        for row, cause in faults_among(probes, space["distance"] == "cosine").items():
            raise InputError(f"Cannot search for the vector in row {row}: {cause}. Mend or remove it.")
        return probes
