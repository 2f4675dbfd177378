"""Products of bytes that come four to an int32 lane. They need AVX2, and whole registers.

The left bytes are unsigned and the right ones signed. No two products may add up beyond 16 bits.
"""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils

from features.distances.simd.vector import (
    REGISTER_BYTES,
    Vector,
    has,
    numbers,
    operation,
    pick,
)

#: Whether one instruction adds four products to 32 bits.
VNNI = has("avx512vnni") or (REGISTER_BYTES == 32 and has("avxvnni"))
_PAIRS = "avx512.pmaddubs.w.512" if REGISTER_BYTES == 64 else "avx2.pmadd.ub.sw"
_WIDEN = "avx512.pmaddw.d.512" if REGISTER_BYTES == 64 else "avx2.pmadd.wd"
_QUADS = f"avx512.vpdpbusd.{8 * REGISTER_BYTES}"
_LANES = REGISTER_BYTES // 4


def _by_register(builder: Any, name: str | None, given: int, made: int, vectors: Any) -> Any:
    """An instruction on each register of the vectors. It reads and makes lanes of so many bits.

    Without a name it is an empty piece of assembly, which does nothing.
    """
    taken, result = (ir.VectorType(ir.IntType(n), 32 * _LANES // n) for n in (given, made))
    kind = ir.FunctionType(result, [taken] * len(vectors))
    if name:
        function = cgutils.get_or_insert_function(builder.module, kind, f"llvm.x86.{name}")
    else:
        function = ir.InlineAsm(kind, "", "=v,0")
    parts, lanes = [], 32 * _LANES // vectors[0].type.element.width
    for first in range(0, vectors[0].type.count, lanes):
        registers = (pick(builder, vector, range(first, first + lanes)) for vector in vectors)
        parts.append(builder.call(function, [builder.bitcast(each, taken) for each in registers]))
    while len(parts) > 1:
        both = numbers(range(2 * parts[0].type.count))
        pairs = zip(parts[::2], parts[1::2], strict=True)
        parts = [builder.shuffle_vector(low, high, both) for low, high in pairs]
    return parts[0]


@operation
def byte_pairs(_: Any, left: Any, right: Any) -> Any:
    """``a[2i] b[2i] + a[2i + 1] b[2i + 1]`` of the bytes, as int16."""

    def emit(_: Any, builder: Any, __: Any, arguments: Any) -> Any:
        return _by_register(builder, _PAIRS, 8, 16, arguments)

    return Vector(types.int16, 2 * left.lanes)(left, right), emit


@operation
def add_byte_quads(_: Any, sums: Any, left: Any, right: Any) -> Any:
    """``sums`` plus the four products in each lane."""

    def emit(_: Any, builder: Any, __: Any, arguments: Any) -> Any:
        if VNNI:
            return _by_register(builder, _QUADS, 32, 32, arguments)
        pairs = _by_register(builder, _PAIRS, 8, 16, arguments[1:])
        words = builder.bitcast(pairs, sums.llvm)
        ones = sums.llvm([0x10001] * sums.lanes)
        return builder.add(arguments[0], _by_register(builder, _WIDEN, 16, 32, [words, ones]))

    return sums(sums, left, right), emit


@operation
def settled(_: Any, sums: Any) -> Any:
    """The same whole numbers. LLVM would regroup a chain of sums, and run out of registers."""

    def emit(_: Any, builder: Any, __: Any, arguments: Any) -> Any:
        return _by_register(builder, None, sums.dtype.bitwidth, sums.dtype.bitwidth, arguments)

    return sums(sums), emit
