"""What every source becomes: parts that a task can read, all on one grid."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple, Protocol

import numpy as np
import pyarrow as pa
from dask.task_spec import Task

from facescale.errors import InputError
from facescale.kernels.arrays import GreyArray, IndexArray, Size
from facescale.store.checks import fingerprint
from facescale.store.location import Location
from facescale.store.names import Names
from facescale.store.record import Record


class Block(NamedTuple):
    """Some faces in memory."""

    values: GreyArray  # (pixel, face)
    names: Names


class Reader(Protocol):
    """Small and picklable, so that a worker reads the faces itself."""

    def read(self, pixels: IndexArray | None = None) -> Block:
        """These pixels, which ascend, or else all."""

    def names(self) -> Names: ...


class Fault(NamedTuple):
    """Why one face cannot be read."""

    source: str
    cause: str

    def error(self) -> InputError:
        return InputError(
            f"Cannot read {self.source}: {self.cause}. Mend or remove it and run the command again, or add --skip-bad."
        )

    def alone(self) -> InputError:
        return InputError(f"No face can be read, starting with {self.source}: {self.cause}. Check the source.")


Faults = dict[int, Fault]


def attempt(reader: Reader, pixels: IndexArray | None = None) -> tuple[Block, Faults]:
    """Read what can be read. The faces with faults are left black."""
    return reader.attempt(pixels) if hasattr(reader, "attempt") else (reader.read(pixels), {})  # type: ignore[no-any-return]


def sound(block: Block, faults: Faults) -> Block:
    if faults:
        raise faults[min(faults)].error()
    return block


def chroma_of(reader: Reader) -> GreyArray | None:
    """The colours of a reader's faces, as RGB (face, 3, y, x), or None if all are grey. Brightness is `read`'s."""
    planes: GreyArray | None = reader.chroma() if hasattr(reader, "chroma") else None
    return planes


@dataclass(frozen=True)
class Part:
    reader: Reader | Task  # a task where the faces are a Dask array's block; it makes the reader
    count: int
    fingerprint: str  # changes whenever the faces or their names might
    names: Callable[[], Names]  # works on the client, and reads no pixels

    @classmethod
    def of(cls, reader: Reader, count: int, *made_from: Any) -> Part:
        return cls(reader, count, fingerprint(*made_from), reader.names)


@dataclass(frozen=True)
class Faces:
    size: Size
    parts: Sequence[Part]
    origin: Location | None = None  # None for faces in memory
    report: Record = field(default_factory=dict)  # what opening found, for the job's summary
    geometry: Record | None = None  # how the faces were aligned, which a model or a prior remembers
    marks: Record = field(default_factory=dict)  # what an output of these faces says of them, such as `estimate`
    decoded: bool = True  # whether reading again is cheap
    layer: Mapping[Any, Any] = field(default_factory=dict)  # tasks that the readers depend on
    fallible: bool = False  # whether some faces may be bad, which only reading them shows

    def __len__(self) -> int:
        return sum(part.count for part in self.parts)

    def __str__(self) -> str:
        return str(self.origin or "the array")

    @property
    def fingerprint(self) -> str:
        return fingerprint([part.fingerprint for part in self.parts])

    def names(self) -> Names:
        return pa.concat_tables(part.names() for part in self.parts)


def joined(blocks: Sequence[Block]) -> Block:
    if len(blocks) == 1:
        return blocks[0]
    return Block(np.hstack([block.values for block in blocks]), pa.concat_tables(block.names for block in blocks))
