"""Count the people among some faces, so that users can see whether labels were read as they meant."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa

from facescale.kernels.arrays import IndexArray
from facescale.sources.faces import Faces
from facescale.store.names import Names, numbered
from facescale.store.record import Record


@dataclass(frozen=True)
class Census:
    labels: Any
    counts: IndexArray

    @classmethod
    def of(cls, names: Names) -> Census:
        people, labels = numbered(names["label"].drop_null())
        return cls(labels, np.bincount(people))

    @classmethod
    def of_faces(cls, faces: Faces) -> Census:
        return Census.plus(*(cls.of(part.names()) for part in faces.parts))

    def plus(self, *others: Census) -> Census:
        people, labels = numbered(pa.concat_arrays([one.labels for one in (self, *others)]))
        counts = np.concatenate([one.counts for one in (self, *others)])
        return Census(labels, np.bincount(people, counts).astype(np.int64))

    def summary(self) -> Record:
        """The number of people, and the one with the most faces."""
        if not len(self.counts):
            return {"people": 0, "largest": None}
        most = int(self.counts.argmax())
        largest = {"label": self.labels[most].as_py(), "faces": int(self.counts[most])}
        return {"people": len(self.counts), "largest": largest}
