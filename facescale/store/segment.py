"""A segment: some of a gallery's vectors and names, written once and never changed."""

import uuid
from dataclasses import dataclass

from facescale.kernels.arrays import FloatArray
from facescale.store import groups
from facescale.store.checks import checksum, read_checked
from facescale.store.location import Location
from facescale.store.names import Names, from_bytes, to_bytes
from facescale.store.record import ZARR_ROOT, Record

SEGMENTS = "segments"
_NAMES = "names.arrow"


@dataclass(frozen=True)
class Segment:
    gallery: Location
    entry: Record  # as a manifest lists it

    @classmethod
    def write(cls, gallery: Location, writer: str, vectors: FloatArray, names: Names) -> "Segment":
        """The name begins with `writer`, so that a failed change can find what it wrote."""
        packed, text = (
            groups.Packed.of({"vectors": vectors}, {"vectors": ("face", "component")}),
            to_bytes(names),
        )
        name = f"{writer}-{uuid.uuid4().hex[:16]}"
        segment = cls(gallery, {"name": name, "arrays": packed.contents, "names": checksum(text)})
        for file, data in [*packed.files.items(), (_NAMES, text), (ZARR_ROOT, groups.root_file(None))]:
            (segment.location / file).write(data, durable=True)
        return segment

    @property
    def name(self) -> str:
        return str(self.entry["name"])

    @property
    def location(self) -> Location:
        return self.gallery / SEGMENTS / self.name

    def __len__(self) -> int:
        return int(self.entry["arrays"]["vectors"]["shape"][0])

    def vectors(self) -> FloatArray:
        return groups.Arrays(self.location, self.entry["arrays"])["vectors"]

    def names(self) -> Names:
        return from_bytes(read_checked(self.location / _NAMES, self.entry["names"]))
