"""A list of image files, wherever their bytes are kept."""

import re
from array import array
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Protocol

import numpy as np
from numpy.typing import NDArray

from facescale.errors import InputError
from facescale.kernels.arrays import FloatArray
from facescale.sources.decoding import BadImageError, has_image_name, is_image
from facescale.store.location import Location
from facescale.store.record import RECORD_FILES

Entries = NDArray[np.int64]
"""A row for each file: its length in bytes, then numbers that find it or that change whenever it does."""
ENTRY = 5

_LITTER = re.compile(r"(?:^|/)(?:\.|(?:__macosx|thumbs\.db|desktop\.ini|@eadir|\$recycle\.bin)(?:/|$))", re.IGNORECASE)


class Store(Protocol):
    """Small and picklable, so that a worker reads the files itself."""

    def load(self, paths: Sequence[str], entries: Entries) -> list[bytes | BadImageError]: ...

    def head(self, path: str, entry: Entries) -> bytes:
        """At least the first 16 bytes of a file."""

    def only(self, entries: Entries) -> Store:
        """A store that needs to hold no more than these files."""

    def shown(self, path: str) -> str: ...


@dataclass(frozen=True)
class Listing:
    origin: Location
    store: Store
    paths: list[str]
    entries: Entries
    top: str  # the name of the folder that the paths are relative to
    stamp: str = ""  # changes whenever a file does, if the entries do not
    ignored: int = 0
    ids: list[str] | None = None  # the paths, if None
    labels: list[str] | None = None  # from a table; an empty one is no label
    marks: Mapping[str, FloatArray] = field(default_factory=dict)  # (face, number), for each alignment


def images_among(files: Iterable[tuple[str, Sequence[int]]], store: Store) -> tuple[list[str], Entries, int]:
    """The paths and entries of the images, and how many other files there are.

    A file with an image's name must be one. Any other counts if its contents say so.
    """
    paths, numbers, ignored = [], array("q"), 0
    for path, entry in files:
        if not _LITTER.search(path) and (has_image_name(path) or _holds_image(store, path, np.array([entry]))):
            paths.append(path)
            numbers.extend(entry)
        elif path != RECORD_FILES["images"]:
            ignored += 1
    return paths, np.frombuffer(numbers, np.int64).reshape(-1, ENTRY), ignored


def _holds_image(store: Store, path: str, entry: Entries) -> bool:
    def whole() -> bytes:
        (data,) = store.load([path], entry)
        return data if isinstance(data, bytes) else b""

    return is_image(store.head(path, entry), whole)


def check_some(paths: Sequence[str], ignored: int, source: object) -> None:
    if not paths:
        others = f", only {ignored:,} other files" if ignored else ""
        raise InputError(f"{source} holds no images{others}. Check the path and the order of the arguments.")
