"""Priors: a Zarr group with one chunk of each array for each patch, so that a job reads only its own patches."""

import json
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from facescale.kernels.eigenfaces import Eigenfaces
from facescale.kernels.patches.layout import Layout
from facescale.store import groups
from facescale.store.checks import checksum, fingerprint, read_checked
from facescale.store.location import Bytes, Location
from facescale.store.output import Output
from facescale.store.record import ZARR_ROOT, Record, new_record, open_record, read_json

Arrays = Mapping[str, NDArray[Any]]

PER_PATCH: dict[str, dict[str, tuple[str, ...]]] = {
    "paper": {"moments": ("pixel", "other_pixel")},
    "tuned": {
        "basis": ("eigenvector", "pixel"),
        "steps": ("eigenvector",),
        "correlations": ("class", "pair"),
        "deviations": ("class", "coefficient"),
        "tails": ("class",),
        "shares": ("class",),
    },
}
_WHOLE = {"mean": ("y", "x"), "eigenfaces": ("eigenface", "y", "x"), "variances": ("eigenface",)}


@dataclass(frozen=True, eq=False)
class StoredPatch(Arrays):
    """One patch's arrays, each read and checked when it is asked for."""

    folder: Location
    contents: Record  # for each array: its file, shape, type and checksum

    @classmethod
    def write(cls, stage: Location, part: str, arrays: Arrays) -> StoredPatch:
        contents = {}
        for name, array in arrays.items():
            (stage / f"{part}.{name}").write(data := groups.raw(array))
            shape = {"shape": array.shape, "type": array.dtype.name}
            contents[name] = {"file": f"{part}.{name}", **shape, "checksum": checksum(data)}
        (stage / f"{part}.json").write(json.dumps(contents).encode())
        return cls(stage, contents)

    @classmethod
    def written(cls, stage: Location, part: str) -> StoredPatch:
        return cls(stage, read_json(stage / f"{part}.json"))

    def __getitem__(self, name: str) -> NDArray[Any]:
        entry = self.contents[name]
        data = read_checked(self.folder / entry["file"], entry["checksum"])
        return np.frombuffer(data, np.dtype(entry["type"]).newbyteorder("<")).reshape(entry["shape"])

    def __iter__(self) -> Iterator[str]:
        return iter(self.contents)

    def __len__(self) -> int:
        return len(self.contents)


class PriorData(NamedTuple):
    record: Record
    whole: Arrays
    patches: Sequence[Arrays]
    location: Location | None = None

    @classmethod
    def of(cls, found: Eigenfaces, patches: Sequence[Arrays], **fields: Any) -> PriorData:
        shape = fields["size"][::-1]
        vectors = found.vectors.reshape(-1, *shape).astype(np.float32)
        whole = {"mean": found.mean.reshape(shape), "eigenfaces": vectors, "variances": found.variances}
        digests = [_digests(patch) for patch in patches]
        name = fingerprint(groups.Packed.of(whole, _WHOLE).contents, digests, fields["options"])
        return cls(new_record("prior", name, patches=len(patches), **fields), whole, patches)

    @classmethod
    def open(cls, location: Location) -> PriorData:
        record = open_record(location, "prior")
        whole, patches = groups.Arrays(location, record["arrays"]), []
        for number, digests in enumerate(whole["digest"].tolist()):
            contents = {}
            for name, digest in zip(PER_PATCH[record["options"]["method"]], digests, strict=True):
                entry = record["arrays"][name]
                contents[name] = {**entry, "file": _chunk(name, number, entry["shape"]), "checksum": f"{digest:016x}"}
            patches.append(StoredPatch(location, contents))
        return cls(record, whole, patches, location)

    @property
    def layout(self) -> Layout:
        (width, height), options = self.record["size"], self.record["options"]
        tuned = options["method"] == "tuned"
        return Layout((width, height), options["patch"], options["overlap"], options["blend"], tuned)

    def verify(self) -> None:
        """Read and check every array, one patch at a time."""
        whole_face(self.whole)
        for patch in self.patches:
            dict(patch)

    def publish(self, output: Output, job: str, patches: Sequence[StoredPatch]) -> None:
        """Put in place this prior's patches, which wait in the output's stage."""
        digests = np.array([[int(digest, 16) for digest in _digests(patch)] for patch in patches], np.uint64)
        whole = {name: self.whole[name] for name in _WHOLE}
        packed = groups.Packed.of(whole | {"digest": digests}, _WHOLE | {"digest": ("patch", "array")})
        nodes, contents = dict(packed.nodes), dict(packed.contents)
        parts: dict[str, str] = {}
        for name, dimensions in PER_PATCH[self.record["options"]["method"]].items():
            shape, kind = (patches[0].contents[name][key] for key in ("shape", "type"))
            nodes[name] = groups.array_node(("patch", *dimensions), (len(patches), *shape), (1, *shape), kind)
            contents[name] = {"shape": shape, "type": kind}
            parts |= {_chunk(name, n, shape): patch.contents[name]["file"] for n, patch in enumerate(patches)}
        root: dict[str, Bytes] = {
            ZARR_ROOT: groups.root_file(self.record | {"arrays": contents, "members": list(nodes)}, nodes)
        }
        output.publish(job, parts, packed.files | groups.node_files(nodes) | root)


def whole_face(whole: Arrays) -> Eigenfaces:
    mean = whole["mean"].ravel()
    return Eigenfaces(mean, whole["eigenfaces"].reshape(-1, len(mean)).astype(np.float64), whole["variances"])


def _chunk(name: str, patch: int, shape: Sequence[int]) -> str:
    return groups.chunk_name(name, patch, *[0] * len(shape))


def _digests(patch: Arrays) -> list[str]:
    if isinstance(patch, StoredPatch):
        return [entry["checksum"] for entry in patch.contents.values()]
    return [checksum(groups.raw(array)) for array in patch.values()]
