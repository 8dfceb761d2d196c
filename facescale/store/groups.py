"""Zarr version 3 groups of uncompressed arrays.

A chunk is an array's own bytes, so reading one needs only a byte range and a checksum.
"""

import json
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from facescale.store.checks import checksum, read_checked
from facescale.store.location import Bytes, Location
from facescale.store.record import ZARR_ROOT, Record

Node = dict[str, Any]
"""The metadata of a Zarr array or group."""

GROUP: Node = {"zarr_format": 3, "node_type": "group", "attributes": {}}


def array_node(dimensions: Sequence[str], shape: Sequence[int], chunk: Sequence[int], dtype: DTypeLike) -> Node:
    return {
        "zarr_format": 3,
        "node_type": "array",
        "shape": list(shape),
        "data_type": np.dtype(dtype).name,
        "chunk_grid": {"name": "regular", "configuration": {"chunk_shape": [max(n, 1) for n in chunk]}},
        "chunk_key_encoding": {"name": "default", "configuration": {"separator": "."}},
        "fill_value": 0,
        "codecs": [{"name": "bytes", "configuration": {"endian": "little"}}],
        "dimension_names": list(dimensions),
        "attributes": {},
    }


def chunk_name(array: str, *index: int) -> str:
    return ".".join([f"{array}/c", *map(str, index)])


def raw(array: NDArray[Any]) -> memoryview:
    return np.ascontiguousarray(array, array.dtype.newbyteorder("<")).reshape(-1).view(np.uint8).data


def node_files(nodes: Mapping[str, Node]) -> dict[str, Bytes]:
    return {f"{name}/{ZARR_ROOT}": json.dumps(node).encode() for name, node in nodes.items()}


def root_file(record: Record | None, nodes: Mapping[str, Node] | None = None) -> bytes:
    """A group's `zarr.json`. Give `nodes` only if they never change, as it keeps a copy of them."""
    root = GROUP | {"attributes": {"facescale": record} if record else {}}
    if nodes is not None:
        root["consolidated_metadata"] = {"kind": "inline", "must_understand": False, "metadata": nodes}
    return json.dumps(root, indent=1).encode()


@dataclass
class Packed:
    """Arrays of one chunk each, ready to write."""

    nodes: dict[str, Node] = field(default_factory=dict)
    files: dict[str, Bytes] = field(default_factory=dict)
    contents: Record = field(default_factory=dict)  # what `Arrays` needs to read them

    @classmethod
    def of(cls, arrays: Mapping[str, NDArray[Any]], dimensions: Mapping[str, Sequence[str]]) -> Packed:
        packed = cls()
        for name, array in arrays.items():
            data = packed.files[chunk_name(name, *[0] * array.ndim)] = raw(array)
            packed.nodes[name] = array_node(dimensions[name], array.shape, array.shape, array.dtype)
            packed.contents[name] = {
                "shape": array.shape,
                "type": array.dtype.name,
                "checksum": checksum(data),
            }
        packed.files |= node_files(packed.nodes)
        return packed


@dataclass(frozen=True, eq=False)
class Arrays(Mapping[str, NDArray[Any]]):
    """Packed arrays, each read and checked when it is asked for."""

    location: Location
    contents: Record

    def __getitem__(self, name: str) -> NDArray[Any]:
        entry = self.contents[name]
        data = read_checked(self.location / chunk_name(name, *[0] * len(entry["shape"])), entry["checksum"])
        return np.frombuffer(data, np.dtype(entry["type"]).newbyteorder("<")).reshape(entry["shape"])

    def __contains__(self, name: object) -> bool:
        return name in self.contents

    def __iter__(self) -> Iterator[str]:
        return iter(self.contents)

    def __len__(self) -> int:
        return len(self.contents)
