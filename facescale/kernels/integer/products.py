"""Register tiles of integer dot products, in the instructions of this processor."""

from typing import Any

from llvmlite import ir
from numba.core import cgutils

from facescale.kernels import processor
from facescale.kernels.integer.emitting import I32, INTS, LANES, Emitter

VNNI = processor.instruction_set() == "vnni"

PROBE_LEVELS, ENROLLED_LEVELS = (127, 127) if VNNI else (64, 127)
"""The largest magnitude of a code. AVX2 adds two products in 16 bits, and they must not overflow."""

_AVX2_ROWS = {8: 3, 16: 4}  # by bits: the sums of one column that leave enough of its 16 registers free


def tile_sums(e: Emitter, bits: int, start: list[list[Any]], steps: Any, word: Any, vector: Any) -> list[list[Any]]:
    """Add to `start[row][column]`, for each step, the products of `word(step, row)` with `vector(step, column)`.

    Each 32-bit word holds numbers of so many `bits`. Of 8-bit numbers, those in `vector` are unsigned.
    """
    b, rows, columns = e.builder, range(len(start)), range(len(start[0]))
    sums = [[cgutils.alloca_once_value(b, value) for value in row] for row in start]
    height, width = (len(rows), len(columns)) if VNNI else (_AVX2_ROWS[bits], 1)
    for left in columns[::width]:
        for top in rows[::height]:
            with cgutils.for_range(b, steps) as loop:
                loaded = [vector(loop.index, column) for column in columns[left : left + width]]
                for row in rows[top : top + height]:
                    spread = e.splat(word(loop.index, row))
                    for total, operand in zip(sums[row][left : left + width], loaded, strict=True):
                        b.store(_plus_products(e, bits, b.load(total), operand, spread), total)
    return [[b.load(total) for total in row] for row in sums]


def _plus_products(e: Emitter, bits: int, total: Any, left: Any, right: Any) -> Any:
    if VNNI:
        return e.call(f"llvm.x86.avx512.{'vpdpbusd' if bits == 8 else 'vpdpwssd'}.512", INTS, total, left, right)
    b, half, shorts, halves = e.builder, ir.VectorType(I32, LANES // 2), ir.VectorType(ir.IntType(16), 16), []
    for lanes in (range(LANES // 2), range(LANES // 2, LANES)):
        kind = ir.VectorType(ir.IntType(bits), 256 // bits)
        factors = [b.bitcast(b.shuffle_vector(words, words, half(list(lanes))), kind) for words in (left, right)]
        if bits == 8:  # multiplying by one widens the sums
            factors = [e.call("llvm.x86.avx2.pmadd.ub.sw", shorts, *factors), shorts([1] * 16)]
        halves.append(e.call("llvm.x86.avx2.pmadd.wd", half, *factors))
    return b.add(total, b.shuffle_vector(*halves, INTS(list(range(LANES)))))
