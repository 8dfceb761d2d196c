"""Register tiles of integer dot products, emitted as LLVM from Numba intrinsics.

Arguments are Numba types while typing and LLVM values while emitting; hence `Any` throughout.
"""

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

_I32, _I64, _F32 = ir.IntType(32), ir.IntType(64), ir.FloatType()
_INTS, _FLOATS = ir.VectorType(_I32, LANES), ir.VectorType(_F32, LANES)


class _Emitter:
    """Loads, stores and sums over the raw data of contiguous arrays."""

    def __init__(self, context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        self.builder = builder
        self.values = [
            context.make_array(kind)(context, builder, value).data if isinstance(kind, types.Array) else value
            for kind, value in zip(signature.args, arguments, strict=True)
        ]

    def at(self, pointer: Any, index: Any, stride: int = 1) -> Any:
        index = _I64(index) if isinstance(index, int) else index
        return self.builder.gep(pointer, [self.builder.mul(index, _I64(stride))])

    def load(self, pointer: Any, kind: Any) -> Any:
        return self.builder.load(self.builder.bitcast(pointer, kind.as_pointer()), align=4)

    def store(self, value: Any, pointer: Any) -> None:
        self.builder.store(value, self.builder.bitcast(pointer, value.type.as_pointer()), align=4)

    def splat(self, scalar: Any) -> Any:
        empty = ir.VectorType(scalar.type, LANES)(ir.Undefined)
        return self.builder.shuffle_vector(
            self.builder.insert_element(empty, scalar, _I32(0)), empty, _INTS([0] * LANES)
        )

    def call(self, name: str, result: Any, *arguments: Any) -> Any:
        kind = ir.FunctionType(result, [argument.type for argument in arguments])
        return self.builder.call(cgutils.get_or_insert_function(self.builder.module, kind, name), arguments)

    def smaller(self, left: Any, right: Any) -> Any:
        return self.builder.select(self.builder.fcmp_ordered("<", left, right), left, right)

    def tile(self, instruction: str, start: list[list[Any]], words: Any, vectors: Any, steps: Any) -> Any:
        """Add to `start[row][column]` the products of `words[step, row]` with `vectors[step, column]`."""
        sums = [[cgutils.alloca_once_value(self.builder, value) for value in row] for row in start]
        rows, columns = len(start), len(start[0])
        with cgutils.for_range(self.builder, steps) as loop:
            word, vector = self.at(words, loop.index, rows), self.at(vectors, loop.index, columns * LANES)
            loaded = [self.load(self.at(vector, column, LANES), _INTS) for column in range(columns)]
            for row in range(rows):
                spread = self.splat(self.load(self.at(word, row), _I32))
                for total, operand in zip(sums[row], loaded, strict=True):
                    name = f"llvm.x86.avx512.{instruction}.512"
                    self.builder.store(self.call(name, _INTS, self.builder.load(total), operand, spread), total)
        return [[self.builder.load(total) for total in row] for row in sums]


def _emitting(emit: Callable[..., Any]) -> Callable[..., Any]:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        emitter = _Emitter(context, builder, signature, arguments)
        return emit(emitter, *emitter.values)

    return generate


@intrinsic
def encode_tile(_: Any, pairs: Any, weights: Any, steps: Any, offsets: Any, scales: Any, out: Any, stride: Any) -> Any:
    """Encode 16 faces into 16 components. `pairs` and `weights` are (step, 16) words of two int16."""

    def emit(
        e: _Emitter, pairs: Any, weights: Any, steps: Any, offsets: Any, scales: Any, out: Any, stride: Any
    ) -> None:
        start = e.builder.neg(e.load(offsets, _INTS))
        sums = e.tile("vpdpwssd", [[start]] * LANES, pairs, weights, steps)
        scale = e.load(scales, _FLOATS)
        for face, (total,) in enumerate(sums):
            e.store(e.builder.fmul(e.builder.sitofp(total, _FLOATS), scale), e.at(out, stride, face))

    return types.void(pairs, weights, types.int64, offsets, scales, out, types.int64), _emitting(emit)


@intrinsic
def key_tile(_: Any, codes: Any, panel: Any, steps: Any, terms: Any, heights: Any, keys: Any, least: Any) -> Any:
    """Set `keys = heights + factor × (start + codes · panel)`, and lower `least` to them lane by lane.

    `codes` is (step, PROBES) words of four int8, `panel` is (step, PANEL) words of four uint8, `terms` is
    each probe's start and then its factor, `keys` is (PROBES, PANEL) and `least` is (PROBES, LANES).
    """

    def emit(e: _Emitter, codes: Any, panel: Any, steps: Any, terms: Any, heights: Any, keys: Any, least: Any) -> None:
        start = [[e.splat(e.load(e.at(terms, probe), _I32))] * VECTORS for probe in range(PROBES)]
        for probe, sums in enumerate(e.tile("vpdpbusd", start, codes, panel, steps)):
            factor = e.splat(e.load(e.at(terms, PROBES + probe), _F32))
            lowest = e.load(e.at(least, probe, LANES), _FLOATS)
            for column, total in enumerate(sums):
                height = e.load(e.at(heights, column, LANES), _FLOATS)
                key = e.call("llvm.fma.v16f32", _FLOATS, e.builder.sitofp(total, _FLOATS), factor, height)
                e.store(key, e.at(keys, probe * VECTORS + column, LANES))
                lowest = e.smaller(key, lowest)
            e.store(lowest, e.at(least, probe, LANES))

    return types.void(codes, panel, types.int64, terms, heights, keys, least), _emitting(emit)


@intrinsic
def smallest_lane(_: Any, lanes: Any) -> Any:
    """The smallest of 16 floats."""

    def emit(e: _Emitter, lanes: Any) -> Any:
        vector = e.load(lanes, _FLOATS)
        for shift in (8, 4, 2, 1):
            swapped = e.builder.shuffle_vector(vector, vector, _INTS([lane ^ shift for lane in range(LANES)]))
            vector = e.smaller(vector, swapped)
        return e.builder.extract_element(vector, _I32(0))

    return types.float32(lanes), _emitting(emit)


@intrinsic
def at_most(_: Any, keys: Any, limit: Any) -> Any:
    """A bit for each of a panel's 64 keys, set where the key is at most `limit`."""

    def emit(e: _Emitter, keys: Any, limit: Any) -> Any:
        bits = _I64(0)
        for column in range(VECTORS):
            passed = e.builder.fcmp_ordered("<=", e.load(e.at(keys, column, LANES), _FLOATS), e.splat(limit))
            word = e.builder.zext(e.builder.bitcast(passed, ir.IntType(LANES)), _I64)
            bits = e.builder.or_(bits, e.builder.shl(word, _I64(column * LANES)))
        return bits

    return types.int64(keys, types.float32), _emitting(emit)


@intrinsic
def lowest_bit(_: Any, bits: Any) -> Any:
    """The position of the lowest set bit."""
    return types.int64(types.int64), _emitting(lambda e, bits: e.builder.cttz(bits, ir.IntType(1)(0)))
