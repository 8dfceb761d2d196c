"""A bounded sample of the training faces, in folds that share no person."""

from typing import NamedTuple

import numpy as np

from facescale.kernels.arrays import GreyArray, IndexArray, random_turns, transposed
from facescale.runtime.graph import Graph, Ref
from facescale.sources.faces import Faces, Reader
from facescale.store.names import Names, numbered

FOLDS = 4
_FEWEST = 2 * FOLDS  # people, below which there is one fold and nobody is held out
_FACES, _BYTES = 4096, 1 << 27
_PHOTOS = 8  # of each person, unless there are too few people to fill the sample


class Sample(NamedTuple):
    """Faces in an order such that any first few cover many people, with a few photos of each."""

    faces: GreyArray  # (face, pixel)
    people: IndexArray

    def first(self, count: int) -> Sample:
        return Sample(self.faces[:count], self.people[:count])


def joined(*samples: Sample) -> Sample:
    return Sample(*(np.concatenate(field) for field in zip(*samples, strict=True)))


def people_of(names: Names) -> IndexArray:
    """A number for each face's person, in order of first appearance. An unlabelled face is a person of its own."""
    people, labels = numbered(names["label"])
    return np.where(people < 0, len(labels) + np.cumsum(people < 0) - 1, people)


def _order(people: IndexArray, most: int) -> IndexArray:
    random, counts = np.random.default_rng(0), np.bincount(people)
    photo, turn = random_turns(people, random), random.permutation(len(counts))[people]
    # People with one photo teach nothing about a person's variation, so they come after the others' first few.
    return np.lexsort([photo, turn, counts[people] < 2, photo // _PHOTOS])[:most]


def _taken(reader: Reader, rows: IndexArray) -> GreyArray:
    return transposed(reader.read().values.take(rows, axis=1))


def _fold(pieces: list[GreyArray], places: IndexArray, people: IndexArray) -> Sample:
    ends = np.cumsum([0, *map(len, pieces)])
    owners = np.searchsorted(ends, places, side="right") - 1
    return Sample(np.stack([pieces[n][place - ends[n]] for n, place in zip(owners, places, strict=True)]), people)


def sampled(graph: Graph, faces: Faces, people: IndexArray) -> list[Ref]:
    """Add tasks that give a `Sample` for each fold."""
    rows = _order(people, min(_FACES, _BYTES // (faces.size[0] * faces.size[1])))
    ascending, pieces, start = np.sort(rows), [], 0
    for part in faces.parts:
        inside = ascending[slice(*np.searchsorted(ascending, [start, start + part.count]))] - start
        if len(inside):
            pieces.append(graph.add(_taken, part.reader, inside))
        start += part.count
    # Folds are runs of people. Photos of one person tend to lie together even when nothing labels them.
    present, numbers = np.unique(people[rows], return_inverse=True)
    folds = numbers * (FOLDS if len(present) >= _FEWEST else 1) // len(present)
    return [
        graph.add(_fold, pieces, np.searchsorted(ascending, rows[folds == fold]), numbers[folds == fold])
        for fold in range(folds.max() + 1)
    ]
