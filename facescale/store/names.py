"""Ids and labels, kept as Arrow text so that they never become Python objects."""

from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

Names = Any
"""An Arrow table of `NAMES`, with a row for each face. An unlabelled face's label is null."""

NAMES = pa.schema([("id", pa.string()), ("label", pa.string())])


def names_table(ids: Any, labels: Any = None) -> Names:
    return pa.table([ids, pa.nulls(len(ids), pa.string()) if labels is None else labels], schema=NAMES)


def to_bytes(table: Any) -> memoryview:
    sink = pa.BufferOutputStream()
    with pa.ipc.new_file(sink, table.schema) as writer:
        # Copying leaves behind the rest of the buffers that a slice came from.
        writer.write_table(table.take(to_arrow(np.arange(len(table)))))
    return memoryview(sink.getvalue())


def from_bytes(data: bytes) -> Any:
    return pa.ipc.open_file(pa.BufferReader(data)).read_all()


def to_arrow(array: NDArray[Any]) -> Any:
    """Numbers as Arrow, without a copy. `pyarrow.array` would load pandas, which takes longer than most jobs."""
    data = np.packbits(array, bitorder="little") if array.dtype == bool else np.ascontiguousarray(array)
    return pa.Array.from_buffers(pa.from_numpy_dtype(array.dtype), array.size, [None, pa.py_buffer(data)])


def to_numpy(numbers: Any) -> NDArray[Any]:
    """Arrow numbers without nulls as NumPy, again without pandas."""
    return np.from_dlpack(numbers.combine_chunks() if isinstance(numbers, pa.ChunkedArray) else numbers)


def to_text(texts: list[str]) -> Any:
    """Python strings as Arrow, again without pandas."""
    encoded = [text.encode() for text in texts]
    offsets = np.cumsum([0, *map(len, encoded)], dtype=np.int32)
    return pa.StringArray.from_buffers(len(texts), pa.py_buffer(offsets), pa.py_buffer(b"".join(encoded)))


def numbered(texts: Any) -> tuple[NDArray[np.int32], Any]:
    """A number for each text, -1 for null, and the distinct texts in order of first appearance."""
    coded = (texts.combine_chunks() if isinstance(texts, pa.ChunkedArray) else texts).dictionary_encode()
    return positions(coded.indices), coded.dictionary


def positions(indices: Any) -> NDArray[np.int32]:
    """Arrow row numbers as NumPy, with -1 for null."""
    return to_numpy(indices.fill_null(to_arrow(np.array([-1], np.int32))[0]) if indices.null_count else indices)
