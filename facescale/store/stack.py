"""Stacks: faces kept pixel-major and uncompressed, so that one pixel of a block is one byte range."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from facescale.errors import DamagedError
from facescale.kernels.arrays import GreyArray, IndexArray, Size, runs
from facescale.store import groups
from facescale.store.checks import checksum, read_checked, row_checksums
from facescale.store.location import Location
from facescale.store.names import Names, from_bytes, to_bytes
from facescale.store.output import Output
from facescale.store.record import ZARR_ROOT, Record, new_record

_LONGEST, _SHORTEST = 16384, 32
_BLOCK_BYTES, _BAND_BYTES = 1 << 27, 1 << 23
_BLOCKS = 16  # so that a medium job still has work for every core


def block_length(faces: int, size: Size) -> int:
    """How many faces go in a block. Blocks are evened out, since Zarr pads the last one."""
    longest = max(1, min(_LONGEST, _BLOCK_BYTES // (size[0] * size[1]), max(_SHORTEST, faces // _BLOCKS)))
    blocks = -(-faces // longest)
    return -(-faces // blocks)


class BlockFiles(NamedTuple):
    image: str
    checksums: str
    names: str

    @classmethod
    def stored(cls, block: int) -> BlockFiles:
        chunks = groups.chunk_name("image", 0, 0, block), groups.chunk_name("checksum", block, 0, 0)
        return cls(*chunks, f"names/{block}.arrow")

    @classmethod
    def staged(cls, part: str) -> BlockFiles:
        return cls(f"{part}.image", f"{part}.checksums", f"{part}.names")


@dataclass(frozen=True)
class StoredBlock:
    """One block on disk. Its digests tie it to the stack that was opened, so a replaced file is noticed."""

    folder: Location
    files: BlockFiles
    count: int
    length: int  # with the padding
    digests: tuple[str, str]  # of the checksums and of the names

    @classmethod
    def write(cls, folder: Location, files: BlockFiles, length: int, values: GreyArray, names: Names) -> None:
        """Shapes: `values` is (pixel, face)."""
        values = np.pad(values, [(0, 0), (0, length - len(names))]) if len(names) < length else values
        values = np.ascontiguousarray(values)
        (folder / files.image).write(groups.raw(values))
        (folder / files.checksums).write(groups.raw(_checksums(values)))
        (folder / files.names).write(to_bytes(names))

    @classmethod
    def pack(
        cls, folder: Location, files: BlockFiles, length: int, area: int, pieces: Sequence[tuple[StoredBlock, slice]]
    ) -> None:
        """Write a block of some faces of other blocks, with only a band of its pixels in memory at a time."""
        checksums = []
        with (folder / files.image).writing() as image:
            for band in runs(area, max(1, _BAND_BYTES // length)):
                values, first = np.zeros((band.stop - band.start, length), np.uint8), 0
                for block, rows in pieces:
                    faces = block.values(np.arange(band.start, band.stop))[:, rows]
                    values[:, first : (first := first + faces.shape[1])] = faces
                image.write(groups.raw(values))
                checksums.append(_checksums(values))
        (folder / files.checksums).write(groups.raw(np.concatenate(checksums)))
        (folder / files.names).write(to_bytes(pa.concat_tables(block.names()[rows] for block, rows in pieces)))

    @classmethod
    def written(cls, folder: Location, files: BlockFiles, length: int) -> StoredBlock:
        checksums, names = (folder / files.checksums).read(), (folder / files.names).read()
        return cls(folder, files, len(from_bytes(names)), length, (checksum(checksums), checksum(names)))

    def names(self) -> Names:
        return from_bytes(read_checked(self.folder / self.files.names, self.digests[1]))

    def values(self, pixels: IndexArray | None = None) -> GreyArray:
        """Read and check these pixels, which ascend, or else all. Gives (pixel, face)."""
        expected = np.frombuffer(read_checked(self.folder / self.files.checksums, self.digests[0]), "<u4")
        pixels = np.arange(len(expected)) if pixels is None else pixels.astype(np.int64)
        breaks = np.flatnonzero(np.diff(pixels) != 1)
        starts, ends = (
            pixels[np.r_[0, breaks + 1]] * self.length,
            (pixels[np.r_[breaks, -1]] + 1) * self.length,
        )
        image = self.folder / self.files.image
        try:
            values = image.read_ranges(list(zip(starts.tolist(), ends.tolist(), strict=True)))
        except FileNotFoundError:
            raise DamagedError.at(image, "it is missing") from None
        values = values.reshape(len(pixels), self.length)
        if not np.array_equal(_checksums(values), expected[pixels]):
            raise DamagedError.at(image, "it fails its checksum")
        return values[:, : self.count]


def _checksums(values: GreyArray) -> NDArray[np.uint32]:
    return row_checksums(values).astype(np.uint32)


def publish_stack(output: Output, job: str, size: Size, blocks: Sequence[StoredBlock], **fields: object) -> None:
    """Make a stack of staged blocks, all full but the last."""
    (width, height), length, faces = size, blocks[0].length, sum(block.count for block in blocks)
    digests = np.array([[int(digest, 16) for digest in block.digests] for block in blocks], np.uint64)
    packed = groups.Packed.of({"digest": digests}, {"digest": ("block", "file")})
    nodes = {
        "image": groups.array_node(("y", "x", "face"), (height, width, faces), (height, width, length), "u1"),
        "checksum": groups.array_node(("block", "y", "x"), (len(blocks), height, width), (1, height, width), "u4"),
        "names": groups.GROUP,
        **packed.nodes,
    }
    shape = {"size": size, "faces": faces, "block": length}
    record = new_record("stack", job, **shape, **fields, arrays=packed.contents, members=list(nodes))
    parts = {
        final: staged
        for number, block in enumerate(blocks)
        for final, staged in zip(BlockFiles.stored(number), block.files, strict=True)
    }
    output.publish(job, parts, packed.files | groups.node_files(nodes) | {ZARR_ROOT: groups.root_file(record, nodes)})


def stack_blocks(location: Location, record: Record) -> list[StoredBlock]:
    digests, length, faces = (
        groups.Arrays(location, record["arrays"])["digest"],
        record["block"],
        record["faces"],
    )
    if len(digests) != -(-faces // length):
        raise DamagedError.at(location / ZARR_ROOT, "it does not agree with the blocks")
    return [
        StoredBlock(
            location,
            BlockFiles.stored(n),
            min(length, faces - n * length),
            length,
            (f"{a:016x}", f"{b:016x}"),
        )
        for n, (a, b) in enumerate(digests.tolist())
    ]
