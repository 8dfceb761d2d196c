"""Register tiles of integer dot products, emitted as LLVM from Numba intrinsics.

Arguments are Numba types while typing and LLVM values while emitting; hence `Any` throughout. Intrinsics take
whole arrays and an index, because making a view of an array costs two atomic operations.
"""

import functools
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

LANES = 16
PROBES = 6  # with VECTORS, 24 of the 32 registers hold sums
VECTORS = 4
PANEL = LANES * VECTORS
PANELS = 16  # in a chunk, whose keys fit the level 1 cache

_I32, _I64, _F32 = ir.IntType(32), ir.IntType(64), ir.FloatType()
_INTS, _FLOATS = ir.VectorType(_I32, LANES), ir.VectorType(_F32, LANES)
_KEYS = [_I64(PANELS + 1), _I64(PANEL)]


class _Array:
    """A contiguous array, while emitting."""

    def __init__(self, context: Any, builder: Any, kind: Any, value: Any) -> None:
        array = context.make_array(kind)(context, builder, value)
        self.builder, self.data = builder, array.data
        self.shape = cgutils.unpack_tuple(builder, array.shape)

    def _address(self, index: tuple[Any, ...], kind: Any) -> Any:
        offset = _I64(0)
        for length, place in zip(self.shape, index, strict=True):
            offset = self.builder.add(
                self.builder.mul(offset, length), _I64(place) if isinstance(place, int) else place
            )
        return self.builder.bitcast(self.builder.gep(self.data, [offset]), kind.as_pointer())

    def load(self, kind: Any, *index: Any) -> Any:
        return self.builder.load(self._address(index, kind), align=1)

    def store(self, value: Any, *index: Any) -> None:
        self.builder.store(value, self._address(index, value.type), align=1)


class _Emitter:
    def __init__(self, builder: Any) -> None:
        self.builder = builder

    def plus(self, value: Any, number: int) -> Any:
        return self.builder.add(value, _I64(number))

    def splat(self, scalar: Any, lanes: int = LANES) -> Any:
        empty = ir.VectorType(scalar.type, lanes)(ir.Undefined)
        first = self.builder.insert_element(empty, scalar, _I32(0))
        return self.builder.shuffle_vector(first, empty, ir.VectorType(_I32, lanes)([0] * lanes))

    def call(self, name: str, result: Any, *arguments: Any) -> Any:
        kind = ir.FunctionType(result, [argument.type for argument in arguments])
        return self.builder.call(cgutils.get_or_insert_function(self.builder.module, kind, name), arguments)

    def smaller(self, left: Any, right: Any) -> Any:
        return self.builder.select(self.builder.fcmp_ordered("<", left, right), left, right)

    def across(self, combine: Callable[[Any, Any], Any], vector: Any) -> Any:
        """Combine a vector's lanes into one value."""
        for shift in (8, 4, 2, 1):
            swap = _INTS([lane ^ shift for lane in range(LANES)])
            vector = combine(vector, self.builder.shuffle_vector(vector, vector, swap))
        return self.builder.extract_element(vector, _I32(0))

    def tile(self, instruction: str, start: list[list[Any]], steps: Any, word: Any, vector: Any) -> list[list[Any]]:
        """Add to `start[row][column]`, for each step, the products of `word(step, row)` with `vector(step, column)`."""
        sums = [[cgutils.alloca_once_value(self.builder, value) for value in row] for row in start]
        name = f"llvm.x86.avx512.{instruction}.512"
        with cgutils.for_range(self.builder, steps) as loop:
            loaded = [vector(loop.index, column) for column in range(len(start[0]))]
            for row, totals in enumerate(sums):
                spread = self.splat(word(loop.index, row))
                for total, operand in zip(totals, loaded, strict=True):
                    self.builder.store(self.call(name, _INTS, self.builder.load(total), operand, spread), total)
        return [[self.builder.load(total) for total in row] for row in sums]


def _emitting(result: Any, arguments: tuple[Any, ...], emit: Callable[..., Any]) -> Any:
    """What an intrinsic returns. `emit` gets an emitter, and then the arguments."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        pairs = zip(signature.args, values, strict=True)
        wrapped = [_Array(context, builder, k, v) if isinstance(k, types.Array) else v for k, v in pairs]
        return emit(_Emitter(builder), *wrapped)

    return result(*(types.int64 if isinstance(kind, types.Integer) else kind for kind in arguments)), generate


@intrinsic
def pair_up(_: Any, values: Any, low: Any, high: Any, face: Any, tables: Any, pairs: Any, step: Any) -> Any:
    """For 32 faces, look up row `low` in the first table and row `high` in the last, into `pairs[step]`."""

    def emit(e: _Emitter, values: Any, low: Any, high: Any, face: Any, tables: Any, pairs: Any, step: Any) -> None:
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

        order = ir.VectorType(_I32, 64)([lane // 2 + 32 * (lane % 2) for lane in range(64)])
        halves = looked_up(low, 0), looked_up(high, e.plus(tables.shape[0], -1))
        pairs.store(b.shuffle_vector(*halves, order), step, 0)

    return _emitting(types.void, (values, low, high, face, tables, pairs, step), emit)


def _encode_tile(width: int) -> Any:
    """An intrinsic that encodes 16 ÷ `width` faces, from column `first` of `pairs`, into `width` panels of 16.

    `pairs` is (step, 32) and `weights` is (panel, step, 16), both in words of two int16. `terms` is
    (panel, 2, 16): the sums' starts, and their float32 scales.
    """

    def emit(e: _Emitter, pairs: Any, first: Any, weights: Any, panel: Any, terms: Any, out: Any, face: Any) -> None:
        panels, pairs.shape[1], weights.shape[2] = [e.plus(panel, n) for n in range(width)], _I64(32), _I64(LANES)
        sums = e.tile(
            "vpdpwssd",
            [[terms.load(_INTS, own, 0, 0) for own in panels]] * (LANES // width),
            weights.shape[1],
            lambda step, row: pairs.load(_I32, step, e.plus(first, row)),
            lambda step, column: weights.load(_INTS, panels[column], step, 0),
        )
        for own, totals in zip(panels, zip(*sums, strict=True), strict=True):
            scale, column = terms.load(_FLOATS, own, 1, 0), e.builder.mul(own, _I64(LANES))
            for row, total in enumerate(totals):
                out.store(e.builder.fmul(e.builder.sitofp(total, _FLOATS), scale), e.plus(face, row), column)

    def tile(_: Any, pairs: Any, first: Any, weights: Any, panel: Any, terms: Any, out: Any, face: Any) -> Any:
        return _emitting(types.void, (pairs, first, weights, panel, terms, out, face), emit)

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

    def emit(e: _Emitter, codes: Any, probe: Any, terms: Any, panels: Any, heights: Any, panel: Any, keys: Any) -> None:
        # Constant lengths make addresses fixed offsets, which leaves the registers to the loop.
        panels.shape[2], heights.shape[1], keys.shape[1:] = _I64(PANEL), _I64(PANEL), _KEYS
        tile = e.tile(
            "vpdpbusd",
            [[e.splat(terms.load(_I32, 0, member))] * VECTORS for member in range(PROBES)],
            panels.shape[1],
            lambda step, member: codes.load(_I32, e.plus(probe, member), step),
            lambda step, column: panels.load(_INTS, panel, step, column * LANES),
        )
        place = e.builder.and_(panel, _I64(PANELS - 1))
        for member, sums in enumerate(tile):
            slope, least = e.splat(terms.load(_F32, 1, member)), keys.load(_FLOATS, member, PANELS, 0)
            for column, total in enumerate(sums):
                height = heights.load(_FLOATS, panel, column * LANES)
                key = e.call("llvm.fma.v16f32", _FLOATS, e.builder.sitofp(total, _FLOATS), slope, height)
                keys.store(key, member, place, column * LANES)
                least = e.smaller(key, least)
            keys.store(least, member, PANELS, 0)

    return _emitting(types.void, (codes, probe, terms, panels, heights, panel, keys), emit)


@intrinsic
def least_key(_: Any, keys: Any, member: Any) -> Any:
    """The least of a probe's keys."""

    def emit(e: _Emitter, keys: Any, member: Any) -> Any:
        return e.across(e.smaller, keys.load(_FLOATS, member, PANELS, 0))

    return _emitting(types.float32, (keys, member), emit)


@intrinsic
def keys_within(_: Any, keys: Any, member: Any, panel: Any, limit: Any) -> Any:
    """A bit for each of a probe's keys in one panel, set where the key is at most `limit`."""

    def emit(e: _Emitter, keys: Any, member: Any, panel: Any, limit: Any) -> Any:
        row = keys.load(ir.VectorType(_F32, PANEL), member, panel, 0)
        return e.builder.bitcast(e.builder.fcmp_ordered("<=", row, e.splat(limit, PANEL)), _I64)

    return _emitting(types.int64, (keys, member, panel, types.float32), emit)


@intrinsic
def panels_within(_: Any, keys: Any, member: Any, limit: Any) -> Any:
    """A bit for each panel, set where one of a probe's keys is at most `limit`. It takes no branch."""

    def emit(e: _Emitter, keys: Any, member: Any, limit: Any) -> Any:
        bits, b = _INTS([0] * LANES), e.builder
        keys.shape[1:] = _KEYS
        for panel in range(PANELS):
            least = functools.reduce(e.smaller, (keys.load(_FLOATS, member, panel, n * LANES) for n in range(VECTORS)))
            bits = b.select(b.fcmp_ordered("<=", least, e.splat(limit)), b.or_(bits, _INTS([1 << panel] * LANES)), bits)
        return b.zext(e.across(b.or_, bits), _I64)

    return _emitting(types.int64, (keys, member, types.float32), emit)


@intrinsic
def prefetch(_: Any, array: Any, place: Any) -> Any:
    """Start to bring an item of a contiguous array, counted from its first, into the cache."""

    def emit(e: _Emitter, array: Any, place: Any) -> None:
        address = e.builder.bitcast(e.builder.gep(array.data, [place]), ir.IntType(8).as_pointer())
        e.call("llvm.prefetch.p0", ir.VoidType(), address, _I32(0), _I32(2), _I32(1))

    return _emitting(types.void, (array, place), emit)


@intrinsic
def lowest_bit(_: Any, bits: Any) -> Any:
    """The position of the lowest set bit."""
    return _emitting(types.int64, (bits,), lambda e, bits: e.builder.cttz(bits, ir.IntType(1)(0)))
