"""A segment: some of a gallery's vectors and names, written once and never changed.

Beside them lie sorted hashes of the ids and labels, in pages, so that a small change can tell which
segments it concerns without reading them.
"""

import uuid
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
import xxhash
from numpy.typing import NDArray

from facescale.errors import DamagedError
from facescale.kernels.arrays import BoolArray, FloatArray, runs
from facescale.store import groups
from facescale.store.checks import checksum, read_checked, row_checksums
from facescale.store.location import Location
from facescale.store.names import Names, from_bytes, to_bytes
from facescale.store.record import ZARR_ROOT, Record

SEGMENTS = "segments"
_NAMES = "names.arrow"
_DIMENSIONS = {"vectors": ("face", "component"), "keys": ("key",), "pages": ("page", "field")}
_PAGE = 1024  # keys
_FACES, _VALUES = 1 << 17, 1 << 23  # in a full segment

Keys = NDArray[np.uint64]
"""Sorted hashes: even for ids and odd for labels."""


def id_keys(ids: Any) -> Keys:
    texts = ids.cast(pa.binary()).to_pylist()
    return np.sort(np.fromiter(map(xxhash.xxh3_64_intdigest, texts), np.uint64, len(texts)) << np.uint64(1))


def label_keys(labels: Any) -> Keys:
    return id_keys(labels.unique()) | np.uint64(1)


def among(keys: Keys, held: Keys) -> BoolArray:
    return held[np.minimum(held.searchsorted(keys), len(held) - 1)] == keys if len(held) else np.zeros(len(keys), bool)


def capacity(components: int) -> int:
    """The faces in a full segment."""
    return min(_FACES, _VALUES // components)


@dataclass(frozen=True)
class Segment:
    gallery: Location
    entry: Record  # as a manifest lists it

    @classmethod
    def write(cls, gallery: Location, writer: str, vectors: FloatArray, names: Names) -> Segment:
        """The name begins with `writer`, so that a failed change can find what it wrote."""
        keys, text = np.sort(np.concatenate([id_keys(names["id"]), label_keys(names["label"])])), to_bytes(names)
        pages = np.stack([keys[::_PAGE], _page_checksums(keys)], axis=1)
        packed = groups.Packed.of({"vectors": vectors, "keys": keys, "pages": pages}, _DIMENSIONS)
        name = f"{writer}-{uuid.uuid4().hex[:16]}"
        segment = cls(gallery, {"name": name, "arrays": packed.contents, "names": checksum(text)})
        for file, data in [*packed.files.items(), (_NAMES, text), (ZARR_ROOT, groups.root_file(None))]:
            (segment.location / file).write(data, durable=not file.endswith(ZARR_ROOT))
        return segment

    @property
    def name(self) -> str:
        return str(self.entry["name"])

    @property
    def location(self) -> Location:
        return self.gallery / SEGMENTS / self.name

    def __len__(self) -> int:
        return int(self.entry["arrays"]["vectors"]["shape"][0])

    @property
    def dtype(self) -> np.dtype[Any]:
        return np.dtype(self.entry["arrays"]["vectors"]["type"])

    def _array(self, name: str) -> NDArray[Any]:
        return groups.Arrays(self.location, self.entry["arrays"])[name]

    def vectors(self) -> FloatArray:
        return self._array("vectors")

    def names(self) -> Names:
        return from_bytes(read_checked(self.location / _NAMES, self.entry["names"]))

    def keys(self) -> Keys:
        return self._array("keys")

    def holds(self, keys: Keys) -> BoolArray:
        """Which of these keys are the segment's. A few keys cost a few pages."""
        count = self.entry["arrays"]["keys"]["shape"][0]
        if len(keys) * 8 * _PAGE > count or not len(keys):
            return among(keys, self.keys() if len(keys) else keys)
        pages, file = self._array("pages"), self.location / groups.chunk_name("keys", 0)
        wanted = np.unique(np.maximum(pages[:, 0].searchsorted(keys, "right") - 1, 0))
        try:
            held = file.read_ranges([(8 * _PAGE * n, 8 * min(_PAGE * (n + 1), count)) for n in wanted.tolist()])
        except FileNotFoundError:
            raise DamagedError.at(file, "it is missing") from None
        if not np.array_equal(_page_checksums(held.view("<u8")), pages[wanted, 1]):
            raise DamagedError.at(file, "it fails its checksum")
        return among(keys, held.view("<u8"))

    def verify(self) -> None:
        self.names()
        for name in _DIMENSIONS:
            self._array(name)


def _page_checksums(keys: Keys) -> Keys:
    return np.concatenate([row_checksums(keys[None, page]) for page in runs(len(keys), _PAGE)])
