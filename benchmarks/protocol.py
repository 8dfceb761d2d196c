"""Who trains, who enrols and who is a probe, in each of the ten draws."""

from typing import NamedTuple

import numpy as np

from benchmarks import datasets

DRAWS = range(10)
GRIDS = {"att": (74, 90), "yaleb": None}


class Draw(NamedTuple):
    """Rows of a set."""

    training: np.ndarray
    enrolled: np.ndarray
    probes: np.ndarray


def faces(name):
    return datasets.load(name, GRIDS[name])


def draw(name, number):
    """Half of the people train. Each of the others enrols one image, and the rest of theirs are probes."""
    labels = faces(name)[1]
    people = np.unique(labels)
    people = np.roll(people, -(number * len(people) // 10))
    training, tested = people[: len(people) // 2], people[len(people) // 2 :]
    enrolled = np.array([np.flatnonzero(labels == person)[number if name == "att" else 0] for person in tested])
    probes = np.setdiff1d(np.flatnonzero(np.isin(labels, tested)), enrolled)
    return Draw(np.flatnonzero(np.isin(labels, training)), enrolled, probes)
