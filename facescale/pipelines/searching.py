"""A gallery, opened for search by whichever process holds it."""

import threading
from dataclasses import dataclass
from typing import Any

import numpy as np

from facescale.errors import InputError
from facescale.kernels.arrays import FloatArray, IndexArray, runs
from facescale.kernels.processor import use_integers
from facescale.kernels.search.index import Index
from facescale.kernels.search.ranking import Candidates
from facescale.kernels.search.space import LARGEST_VALUE
from facescale.runtime.runner import map_here, thread_count
from facescale.store.gallery import Snapshot
from facescale.store.names import numbered

_FEWEST = 64  # probes that are worth a thread


@dataclass(frozen=True)
class Enrolled:
    index: Index
    ids: Any
    labels: Any
    people: Any  # the distinct labels


class Searcher:
    """Travels as a manifest. Each worker reads the vectors from storage once, when it first needs them."""

    def __init__(self, snapshot: Snapshot) -> None:
        self.snapshot = snapshot
        self._lock = threading.Lock()
        self._enrolled: Enrolled | None = None

    def __reduce__(self) -> Any:
        return Searcher, (self.snapshot,)

    def enrolled(self) -> Enrolled:
        with self._lock:
            if self._enrolled is None:
                ids, labels = (column.combine_chunks() for column in self.snapshot.names().columns)
                numbers, people = numbered(labels)
                index = Index(self.snapshot.manifest["space"]["distance"], self.snapshot.vectors(), numbers)
                self._enrolled = Enrolled(index, ids, labels, people)
            return self._enrolled

    def search(self, vectors: Any, top: int) -> tuple[FloatArray, IndexArray]:
        """Search for vectors that are in this process's memory."""
        probes = np.asarray(vectors)
        components = self.snapshot.manifest["space"]["components"]
        if probes.ndim not in (1, 2) or probes.shape[-1] != components or probes.dtype.kind not in "fiu":
            raise InputError(
                f"The gallery's vectors have {components} numbers each, but these are {probes.dtype} of the "
                f"shape {probes.shape}. Encode images with gallery.model.encode first."
            )
        probes, index = np.atleast_2d(probes), self.enrolled().index
        integers = use_integers(probes.size * len(self.snapshot))

        def search_run(run: slice) -> Candidates:
            check_values(probes[run], run.start)
            return index.search(probes[run], top, integers)

        found = map_here(search_run, runs(len(probes), max(_FEWEST, -(-len(probes) // thread_count()))))
        shape = len(probes), min(top, index.people)
        distances = np.concatenate([np.empty(0), *(run.distances for run in found)])
        rows = np.concatenate([np.empty(0, np.int64), *(run.rows for run in found)])
        return distances.reshape(shape), rows.reshape(shape)


def check_values(vectors: FloatArray, first: int) -> None:
    """One NaN would win or poison every comparison."""
    if not max(-float(vectors.min()), float(vectors.max())) <= LARGEST_VALUE:
        row = first + int(np.argmin((np.abs(vectors.astype(np.float64)) <= LARGEST_VALUE).all(axis=1)))
        raise InputError(f"Vector {row} holds NaN, infinity or a value beyond {LARGEST_VALUE:g}. Mend or remove it.")
