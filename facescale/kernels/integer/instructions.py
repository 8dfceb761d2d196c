"""The vector steps of encoding and searching, as Numba intrinsics."""

import functools
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from facescale.kernels.integer.emitting import F32, FLOATS, I32, I64, INTS, LANES, Emitter, emitting
from facescale.kernels.integer.products import VNNI, tile_sums

PROBES = 6  # with VECTORS, 24 of AVX-512's 32 registers hold sums
VECTORS = 4
PANEL = LANES * VECTORS
PANELS = 16  # in a chunk, whose keys fit the level 1 cache

_KEYS = [I64(PANELS + 1), I64(PANEL)]


@intrinsic
def pair_up(_: Any, values: Any, low: Any, high: Any, face: Any, tables: Any, pairs: Any, step: Any) -> Any:
    """For 32 faces, look up row `low` in the first table and row `high` in the last, into `pairs[step]`."""

    def emit(e: Emitter, values: Any, low: Any, high: Any, face: Any, tables: Any, pairs: Any, step: Any) -> None:
        shorts, b = ir.VectorType(ir.IntType(16), 32), e.builder

        def looked_up(row: Any, table: Any) -> Any:
            eighths = [tables.load(shorts, table, 32 * eighth) for eighth in range(8)]
            levels = b.zext(values.load(ir.VectorType(ir.IntType(8), 32), row, face), shorts)
            name = "llvm.x86.avx512.vpermi2var.hi.512"  # picks from 64 entries by a level's low six bits
            result = e.call(name, shorts, eighths[0], levels, eighths[1])
            for quarter in range(1, 4):
                picked = e.call(name, shorts, eighths[2 * quarter], levels, eighths[2 * quarter + 1])
                result = b.select(b.icmp_unsigned(">=", levels, shorts([64 * quarter] * 32)), picked, result)
            return result

        order = ir.VectorType(I32, 64)([lane // 2 + 32 * (lane % 2) for lane in range(64)])
        halves = looked_up(low, 0), looked_up(high, e.plus(tables.shape[0], -1))
        pairs.store(b.shuffle_vector(*halves, order), step, 0)

    def one_by_one(e: Emitter, values: Any, low: Any, high: Any, face: Any, tables: Any, pairs: Any, step: Any) -> None:
        b, byte, short = e.builder, ir.IntType(8), ir.IntType(16)
        with cgutils.for_range(b, I64(32)) as loop:
            first, second = (
                b.zext(tables.load(short, table, b.zext(values.load(byte, row, b.add(face, loop.index)), I64)), I32)
                for row, table in ((low, 0), (high, e.plus(tables.shape[0], -1)))
            )
            pairs.store(b.or_(first, b.shl(second, I32(16))), step, loop.index)

    return emitting(types.void, (values, low, high, face, tables, pairs, step), emit if VNNI else one_by_one)


def _encode_tile(width: int) -> Any:
    """An intrinsic that encodes 16 ÷ `width` faces, from column `first` of `pairs`, into `width` panels of 16.

    `pairs` is (step, 32) and `weights` is (panel, step, 16), both in words of two int16. `terms` is
    (panel, 2, 16): the sums' starts, and their float32 scales.
    """

    def emit(e: Emitter, pairs: Any, first: Any, weights: Any, panel: Any, terms: Any, out: Any, face: Any) -> None:
        panels, pairs.shape[1], weights.shape[2] = [e.plus(panel, n) for n in range(width)], I64(32), I64(LANES)
        sums = tile_sums(
            e,
            16,
            [[terms.load(INTS, own, 0, 0) for own in panels]] * (LANES // width),
            weights.shape[1],
            lambda step, row: pairs.load(I32, step, e.plus(first, row)),
            lambda step, column: weights.load(INTS, panels[column], step, 0),
        )
        for own, totals in zip(panels, zip(*sums, strict=True), strict=True):
            scale, column = terms.load(FLOATS, own, 1, 0), e.builder.mul(own, I64(LANES))
            for row, total in enumerate(totals):
                out.store(e.builder.fmul(e.builder.sitofp(total, FLOATS), scale), e.plus(face, row), column)

    def tile(_: Any, pairs: Any, first: Any, weights: Any, panel: Any, terms: Any, out: Any, face: Any) -> Any:
        return emitting(types.void, (pairs, first, weights, panel, terms, out, face), emit)

    return intrinsic(tile)


# Two panels at once need fewer loads for each product. One serves the last of an odd number.
encode_one, encode_two = _encode_tile(1), _encode_tile(2)


@intrinsic
def key_tile(_: Any, codes: Any, probe: Any, terms: Any, panels: Any, heights: Any, panel: Any, keys: Any) -> Any:
    """Find the keys, `heights + slope × (start + codes · panels)`, of some probes against one panel.

    `codes` is (probe, step) words of four int8, and `panels` is (panel, step, PANEL) words of four uint8.
    `terms` is (2, PROBES): starts and float32 slopes. `keys` is (PROBES, PANELS + 1, PANEL), and its last
    panel begins with the least key so far in each lane.
    """

    def emit(e: Emitter, codes: Any, probe: Any, terms: Any, panels: Any, heights: Any, panel: Any, keys: Any) -> None:
        # Constant lengths make addresses fixed offsets, which leaves the registers to the loop.
        panels.shape[2], heights.shape[1], keys.shape[1:] = I64(PANEL), I64(PANEL), _KEYS
        tile = tile_sums(
            e,
            8,
            [[e.splat(terms.load(I32, 0, member))] * VECTORS for member in range(PROBES)],
            panels.shape[1],
            lambda step, member: codes.load(I32, e.plus(probe, member), step),
            lambda step, column: panels.load(INTS, panel, step, column * LANES),
        )
        place = e.builder.and_(panel, I64(PANELS - 1))
        for member, sums in enumerate(tile):
            slope, least = e.splat(terms.load(F32, 1, member)), keys.load(FLOATS, member, PANELS, 0)
            for column, total in enumerate(sums):
                height = heights.load(FLOATS, panel, column * LANES)
                key = e.call("llvm.fma.v16f32", FLOATS, e.builder.sitofp(total, FLOATS), slope, height)
                keys.store(key, member, place, column * LANES)
                least = e.smaller(key, least)
            keys.store(least, member, PANELS, 0)

    return emitting(types.void, (codes, probe, terms, panels, heights, panel, keys), emit)


@intrinsic
def least_key(_: Any, keys: Any, member: Any) -> Any:
    """The least of a probe's keys."""

    def emit(e: Emitter, keys: Any, member: Any) -> Any:
        return e.across(e.smaller, keys.load(FLOATS, member, PANELS, 0))

    return emitting(types.float32, (keys, member), emit)


@intrinsic
def keys_within(_: Any, keys: Any, member: Any, panel: Any, limit: Any) -> Any:
    """A bit for each of a probe's keys in one panel, set where the key is at most `limit`."""

    def emit(e: Emitter, keys: Any, member: Any, panel: Any, limit: Any) -> Any:
        row = keys.load(ir.VectorType(F32, PANEL), member, panel, 0)
        return e.builder.bitcast(e.builder.fcmp_ordered("<=", row, e.splat(limit, PANEL)), I64)

    return emitting(types.int64, (keys, member, panel, types.float32), emit)


@intrinsic
def panels_within(_: Any, keys: Any, member: Any, limit: Any) -> Any:
    """A bit for each panel, set where one of a probe's keys is at most `limit`. It takes no branch."""

    def emit(e: Emitter, keys: Any, member: Any, limit: Any) -> Any:
        bits, b = INTS([0] * LANES), e.builder
        keys.shape[1:] = _KEYS
        for panel in range(PANELS):
            least = functools.reduce(e.smaller, (keys.load(FLOATS, member, panel, n * LANES) for n in range(VECTORS)))
            bits = b.select(b.fcmp_ordered("<=", least, e.splat(limit)), b.or_(bits, INTS([1 << panel] * LANES)), bits)
        return b.zext(e.across(b.or_, bits), I64)

    return emitting(types.int64, (keys, member, types.float32), emit)


@intrinsic
def prefetch(_: Any, array: Any, place: Any) -> Any:
    """Start to bring an item of a contiguous array, counted from its first, into the cache."""

    def emit(e: Emitter, array: Any, place: Any) -> None:
        address = e.builder.bitcast(e.builder.gep(array.data, [place]), ir.IntType(8).as_pointer())
        e.call("llvm.prefetch.p0", ir.VoidType(), address, I32(0), I32(2), I32(1))

    return emitting(types.void, (array, place), emit)


@intrinsic
def lowest_bit(_: Any, bits: Any) -> Any:
    """The position of the lowest set bit."""
    return emitting(types.int64, (bits,), lambda e, bits: e.builder.cttz(bits, ir.IntType(1)(0)))
