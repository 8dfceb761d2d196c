"""The compiled loops of a mixture. Each face is worked out alone, in a fixed order."""

import math
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from facescale.kernels.arrays import FloatArray, IndexArray
from facescale.kernels.integer.compiling import compiled
from facescale.kernels.patches.layout import LANES

_NARROW, _WIDE = 48, 128  # sums that are kept in registers


def in_lanes(array: FloatArray) -> FloatArray:
    """(row, face) as (group, row, LANES)."""
    return np.ascontiguousarray(array.reshape(len(array), -1, LANES).swapaxes(0, 1), np.float32)


def product(matrix: FloatArray, groups: FloatArray) -> FloatArray:
    """A matrix times (group, row, LANES), as (row, face). BLAS may round by a face's place in its group."""
    out = np.zeros((len(matrix), len(groups) * LANES), np.float32)
    _multiply(np.require(matrix, np.float32, ["C", "W"]), groups, out)
    return out


@compiled()
def pairs(values: FloatArray, out: FloatArray) -> None:
    """The products of all pairs of rows, in the order of `np.tril_indices`. (m, face) gives (group, pair, LANES)."""
    for group in range(len(out)):
        pair, start = 0, group * LANES
        for first in range(len(values)):
            for second in range(first + 1):
                left, right, row = values[first, start:], values[second, start:], out[group, pair]
                for face in range(len(row)):
                    row[face] = left[face] * right[face]
                pair += 1


def _adder(width: int) -> Any:
    """out[column:][:width] += weight · vector @ matrix[:, column:][:, :width], for contiguous float32.

    LLVM splits the one wide vector into the registers of any processor. Numba's own loop keeps the sums in memory.
    """

    @intrinsic
    def add(typing: Any, vector: Any, matrix: Any, column: Any, weight: Any, out: Any) -> Any:
        def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
            vector, matrix, out = (
                context.make_array(signature.args[n])(context, builder, arguments[n]) for n in (0, 1, 4)
            )
            wide, column = ir.VectorType(ir.FloatType(), width), arguments[2]
            rows, columns = cgutils.unpack_tuple(builder, matrix.shape)

            def at(array: Any, offset: Any) -> Any:
                return builder.bitcast(builder.gep(array.data, [offset]), wide.as_pointer())

            def accumulate(total: Any, number: Any, source: Any) -> None:
                first = builder.insert_element(wide(None), number, ir.IntType(32)(0))
                everywhere = builder.shuffle_vector(first, first, ir.VectorType(ir.IntType(32), width)(None))
                product = builder.fmul(everywhere, builder.load(source, align=4), flags=["contract"])
                builder.store(builder.fadd(builder.load(total, align=4), product, flags=["contract"]), total, align=4)

            total = cgutils.alloca_once_value(builder, wide(None))
            with cgutils.for_range(builder, rows) as row:
                source = at(matrix, builder.add(builder.mul(row.index, columns), column))
                accumulate(total, builder.load(builder.gep(vector.data, [row.index])), source)
            accumulate(at(out, column), arguments[3], total)

        return types.void(vector, matrix, types.intp, types.float32, out), emit

    return add


_add_narrow, _add_wide, _add_lanes = _adder(_NARROW), _adder(_WIDE), _adder(LANES)


@compiled()
def _multiply(matrix: FloatArray, groups: FloatArray, out: FloatArray) -> None:
    for group in range(len(groups)):
        for row in range(len(matrix)):
            _add_lanes(matrix[row], groups[group], 0, 1, out[row, group * LANES :])


def _padded(array: FloatArray, multiple: int) -> FloatArray:
    """Float32 with whole runs of columns, starting on a cache line."""
    shape = *array.shape[:-1], array.shape[-1] + -array.shape[-1] % multiple
    memory = np.zeros(math.prod(shape) + 16, np.float32)
    result = memory[-memory.ctypes.data % 64 // 4 :][: math.prod(shape)].reshape(shape)
    result[..., : array.shape[-1]] = array
    return result


def as_maps(maps: FloatArray) -> FloatArray:
    return _padded(maps, _WIDE)


def as_cleaning(cleaning: FloatArray) -> FloatArray:
    return _padded(cleaning, _NARROW)


def mixed(values: FloatArray, weights: FloatArray, cleaning: FloatArray, maps: FloatArray) -> FloatArray:
    """The weighted sum of values @ cleaning @ maps over the classes. It skips what has no weight.

    Shapes: (face, m), (class, face), (class or 0, m, m) and (class, m, target) give (face, target).
    """
    out, spare = np.zeros((len(values), maps.shape[2]), np.float32), np.empty(cleaning.shape[2], np.float32)
    _mix(np.ascontiguousarray(values), weights, cleaning, maps, spare, out)
    return out


@compiled()
def _mix(
    values: FloatArray, weights: FloatArray, cleaning: FloatArray, maps: FloatArray, spare: FloatArray, out: FloatArray
) -> None:
    for number in range(len(maps)):
        for face in range(len(out)):
            if weights[number, face] > 0:
                seen = values[face]
                if len(cleaning):
                    for n in range(len(spare)):
                        spare[n] = 0
                    for column in range(0, len(spare), _NARROW):
                        _add_narrow(seen, cleaning[number], column, 1, spare)
                    seen = spare
                for column in range(0, out.shape[1], _WIDE):
                    _add_wide(seen, maps[number], column, weights[number, face], out[face])


@compiled()
def spread(estimates: FloatArray, pixels: IndexArray, out: FloatArray) -> None:
    """Add (face, target) to these rows of (pixel, face)."""
    for start in range(0, len(estimates), 16):
        some = estimates[start : start + 16]
        for target in range(len(pixels)):
            row = out[pixels[target], start : start + 16]
            for face in range(len(some)):
                row[face] += some[face, target]
