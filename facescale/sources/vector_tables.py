"""Embeddings in Parquet: a file, a folder of files or a glob."""

import re
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from fsspec.utils import glob_translate

from facescale.errors import InputError
from facescale.kernels.arrays import FloatArray
from facescale.sources.arrays import RowNames
from facescale.sources.folders import split_pattern
from facescale.sources.tables import PARQUET
from facescale.store.checks import fingerprint
from facescale.store.location import Location
from facescale.store.names import Names, positions, to_arrow, to_numpy


@dataclass(frozen=True)
class Columns:
    """Their names, or None for the usual ones, of which only `vector` must be there."""

    vector: str | None = None
    id: str | None = None
    label: str | None = None
    labelled: bool = True

    def among(self, file: Location, names: list[str]) -> Columns:
        folded, found = {name.casefold(): name for name in names} | {name: name for name in names}, {}
        for role in ("vector", "id", "label"):
            wanted = getattr(self, role)
            found[role] = folded.get(wanted or role, folded.get((wanted or role).casefold()))
            if found[role] is None and (wanted or role == "vector"):
                raise InputError(
                    f"{file} has the columns {', '.join(names):.200}, and no {wanted or role}. "
                    f"Name one with --{role}-column, or give --model to enrol images."
                )
        return Columns(found["vector"], found["id"], found["label"] if self.labelled else None)


@dataclass(frozen=True)
class RowGroup:
    file: Location
    stamp: str
    columns: Columns
    number: int
    count: int
    first: int  # in the file
    offset: int  # in the whole source
    dimensions: int = 0

    @property
    def fingerprint(self) -> str:
        return fingerprint(self.file.name, self.stamp, vars(self.columns), self.number, self.offset)

    def _read(self, *columns: str | None) -> Any:
        with self.file.open() as stream:
            return _opened(self.file, stream).read_row_group(self.number, [*filter(None, columns)], use_threads=False)

    def names(self) -> Names:
        table, wanted = self._read(self.columns.id, self.columns.label), (self.columns.id, self.columns.label)
        ids, labels = (np.array(table[name].to_pylist(), object) if name else None for name in wanted)
        return RowNames(slice(self.offset, self.offset + self.count), ids, labels)()

    def load(self) -> tuple[FloatArray, Names, dict[int, str]]:
        """The vectors, their names, and the rows that have no vector of the right length."""
        column = self._read(self.columns.vector).column(0).combine_chunks()
        lengths = positions(pc.list_value_length(column).cast(pa.int32()))
        whole = lengths == self.dimensions
        values = (column if whole.all() else column.filter(to_arrow(whole))).flatten()
        vectors = (values.to_numpy(zero_copy_only=False) if values.null_count else to_numpy(values)).reshape(
            -1, self.dimensions
        )
        if not whole.all():
            vectors, present = np.zeros((self.count, self.dimensions), vectors.dtype), vectors
            vectors[whole] = present
        unread = {
            row: f"it has {max(lengths[row], 0)} numbers, where the others have {self.dimensions}"
            for row in np.flatnonzero(~whole).tolist()
        }
        return vectors, self.names(), unread


def _opened(file: Location, stream: Any) -> Any:
    from pyarrow import parquet

    try:
        return parquet.ParquetFile(stream, page_checksum_verification=True)
    except pa.ArrowInvalid as error:
        raise InputError(f"Cannot read {file} as Parquet: {error} Write it again.") from error


def _files(location: Location) -> dict[Location, str]:
    if location.exists() and not location.is_folder():
        return {location: location.stamp()} if location.suffix in PARQUET else {}
    folder, pattern = split_pattern(location)
    wanted = re.compile(glob_translate(pattern or "**")).match
    return {
        folder / path: stamp
        for path, stamp in folder.files().items()
        if path.lower().endswith(PARQUET) and wanted(path) and not any(name[0] in "._" for name in path.split("/"))
    }


def _usual_length(file: Location, opened: Any, column: str) -> int:
    """The commonest length among the first vectors, so that a bad first row is the one that is refused."""
    kind = opened.schema_arrow.field(column).type
    numbers = getattr(kind, "value_type", pa.null())
    if pa.types.is_dictionary(kind) or not (pa.types.is_floating(numbers) or pa.types.is_integer(numbers)):
        raise InputError(f"The column {column} of {file} holds {kind}. Name a column of lists of numbers.")
    lengths = pc.list_value_length(next(opened.iter_batches(256, columns=[column])).column(0)).drop_null()
    return int(pc.mode(lengths)[0]["mode"].as_py()) if len(lengths) else 0


def row_groups(location: Location, columns: Columns) -> list[RowGroup] | None:
    """None if there is no Parquet here."""
    files, groups, offset, dimensions = _files(location), [], 0, 0
    for file, stamp in files.items():
        with file.open() as stream:
            opened, first = _opened(file, stream), 0
            if opened.metadata.num_rows:
                own = columns.among(file, opened.schema_arrow.names)
                length = _usual_length(file, opened, own.vector or "")
                dimensions = dimensions or length
            for number in range(opened.num_row_groups):
                if count := opened.metadata.row_group(number).num_rows:
                    groups.append(RowGroup(file, stamp, own, number, count, first, offset + first))
                    first += count
        offset += first
    return [replace(group, dimensions=dimensions) for group in groups] if files else None
