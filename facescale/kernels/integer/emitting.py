"""Emit LLVM vector code from Numba intrinsics.

Arguments are Numba types while typing and LLVM values while emitting; hence `Any` throughout. Intrinsics take
whole arrays and an index, because making a view of an array costs two atomic operations.
"""

from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils

LANES = 16  # LLVM splits such a vector in two where registers are narrower

I32, I64, F32 = ir.IntType(32), ir.IntType(64), ir.FloatType()
INTS, FLOATS = ir.VectorType(I32, LANES), ir.VectorType(F32, LANES)


class _Array:
    """A contiguous array, while emitting."""

    def __init__(self, context: Any, builder: Any, kind: Any, value: Any) -> None:
        array = context.make_array(kind)(context, builder, value)
        self.builder, self.data = builder, array.data
        self.shape = cgutils.unpack_tuple(builder, array.shape)

    def _address(self, index: tuple[Any, ...], kind: Any) -> Any:
        offset = I64(0)
        for length, place in zip(self.shape, index, strict=True):
            offset = self.builder.add(self.builder.mul(offset, length), I64(place) if isinstance(place, int) else place)
        return self.builder.bitcast(self.builder.gep(self.data, [offset]), kind.as_pointer())

    def load(self, kind: Any, *index: Any) -> Any:
        return self.builder.load(self._address(index, kind), align=1)

    def store(self, value: Any, *index: Any) -> None:
        self.builder.store(value, self._address(index, value.type), align=1)


class Emitter:
    def __init__(self, builder: Any) -> None:
        self.builder = builder

    def plus(self, value: Any, number: int) -> Any:
        return self.builder.add(value, I64(number))

    def splat(self, scalar: Any, lanes: int = LANES) -> Any:
        empty = ir.VectorType(scalar.type, lanes)(ir.Undefined)
        first = self.builder.insert_element(empty, scalar, I32(0))
        return self.builder.shuffle_vector(first, empty, ir.VectorType(I32, lanes)([0] * lanes))

    def call(self, name: str, result: Any, *arguments: Any) -> Any:
        kind = ir.FunctionType(result, [argument.type for argument in arguments])
        return self.builder.call(cgutils.get_or_insert_function(self.builder.module, kind, name), arguments)

    def smaller(self, left: Any, right: Any) -> Any:
        return self.builder.select(self.builder.fcmp_ordered("<", left, right), left, right)

    def across(self, combine: Callable[[Any, Any], Any], vector: Any) -> Any:
        """Combine a vector's lanes into one value."""
        for shift in (8, 4, 2, 1):
            swap = INTS([lane ^ shift for lane in range(LANES)])
            vector = combine(vector, self.builder.shuffle_vector(vector, vector, swap))
        return self.builder.extract_element(vector, I32(0))


def emitting(result: Any, arguments: tuple[Any, ...], emit: Callable[..., Any]) -> Any:
    """What an intrinsic returns. `emit` gets an emitter, and then the arguments."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        pairs = zip(signature.args, values, strict=True)
        wrapped = [_Array(context, builder, k, v) if isinstance(k, types.Array) else v for k, v in pairs]
        return emit(Emitter(builder), *wrapped)

    return result(*(types.int64 if isinstance(kind, types.Integer) else kind for kind in arguments)), generate
