"""Checksums of stored bytes, and fingerprints of what made them."""

import json
from typing import Any

import numpy as np
import xxhash
from numpy.typing import NDArray

from facescale.errors import DamagedError
from facescale.store.location import Bytes, Location


def checksum(data: Bytes) -> str:
    return xxhash.xxh3_64_hexdigest(data)


def row_checksums(rows: NDArray[Any]) -> NDArray[np.uint64]:
    return np.fromiter(map(xxhash.xxh3_64_intdigest, rows), np.uint64, len(rows))


def fingerprint(*values: Any) -> str:
    """A name for these JSON values that no other values share."""
    return xxhash.xxh3_128_hexdigest(json.dumps(values, sort_keys=True).encode())


def read_checked(location: Location, expected: str) -> bytes:
    try:
        data = location.read()
    except FileNotFoundError:
        raise DamagedError.at(location, "it is missing") from None
    if checksum(data) != expected:
        raise DamagedError.at(location, "it fails its checksum, or was replaced while in use")
    return data
