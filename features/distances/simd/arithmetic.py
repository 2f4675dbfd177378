"""Operators, ``np.minimum`` and ``np.maximum``, and sums over lanes."""

import operator
from collections.abc import Callable
from typing import Any

import numpy as np
from numba import types
from numba.extending import lower_builtin, type_callable

from features.distances.simd.lanes import reinterpret
from features.distances.simd.vector import (
    Vector,
    broadcast,
    call,
    convert,
    inlined,
    operation,
    pick,
)


@operation
def total(_: Any, vector: Any) -> Any:
    """The sum of the lanes, in their dtype."""

    def emit(_: Any, builder: Any, __: Any, arguments: Any) -> Any:
        scalar = vector.llvm.element
        if not vector.real:
            return call(builder, "vector.reduce.add", scalar, *arguments)
        start = scalar(-0.0)
        return call(builder, "vector.reduce.fadd", scalar, start, *arguments, fastmath=["reassoc"])

    return vector.dtype(vector), emit


@operation
def greatest(_: Any, vector: Any) -> Any:
    """The greatest lane of a float vector."""

    def emit(_: Any, builder: Any, __: Any, arguments: Any) -> Any:
        return call(builder, "vector.reduce.fmax", vector.llvm.element, *arguments)

    return vector.dtype(vector), emit


@operation
def root(_: Any, vector: Any) -> Any:
    return vector(vector), lambda _, builder, __, given: call(builder, "sqrt", vector.llvm, *given)


def _pair_products(builder: Any, vector: Vector, *factors: Any) -> Any:
    wide = Vector(types.int32, vector.lanes)
    products = builder.mul(*(convert(builder, value, vector, wide) for value in factors))
    return builder.add(*(pick(builder, products, range(i, vector.lanes, 2)) for i in (0, 1)))


@operation
def pair_products(_: Any, left: Any, right: Any) -> Any:
    """``a[2i] b[2i] + a[2i + 1] b[2i + 1]`` of int16 vectors as int32: one instruction on x86."""
    result = Vector(types.int32, left.lanes // 2)
    return result(left, right), lambda _, builder, __, given: _pair_products(builder, left, *given)


@operation
def pair_squares(_: Any, vector: Any) -> Any:
    """``a[2i]**2 + a[2i + 1]**2``: of int16 values as int32, or of int8 values as uint16.

    The square of an int8 -128 is only known to be 127**2 or more.
    """
    of_bytes = vector.dtype == types.int8
    sums = Vector(types.uint16 if of_bytes else types.int32, vector.lanes // 2)

    def emit(_: Any, builder: Any, __: Any, arguments: Any) -> Any:
        if not of_bytes:
            return _pair_products(builder, vector, arguments[0], arguments[0])
        negative = builder.icmp_signed("<", arguments[0], vector.llvm(None))
        sizes = builder.select(negative, builder.sub(vector.llvm(None), arguments[0]), arguments[0])
        # Unsigned times signed bytes, added with saturation, is one instruction on x86.
        wide = Vector(types.int32, sums.lanes).llvm
        halves = [pick(builder, sizes, range(i, vector.lanes, 2)) for i in (0, 1)]
        squares = [builder.mul(builder.zext(h, wide), builder.sext(h, wide)) for h in halves]
        exact = builder.add(*squares)
        for name, end in ("smax", -(2**15)), ("smin", 2**15 - 1):
            exact = call(builder, name, wide, exact, wide([end] * sums.lanes))
        return builder.trunc(exact, sums.llvm)

    return sums(vector), emit


@inlined
def pair_sums(words: Any) -> Any:
    """``a[2i] + a[2i + 1]`` of a uint16 vector as int32."""
    pairs = reinterpret(words, np.int32)
    return (pairs & 0xFFFF) + (pairs >> 16)


def _lanewise(emit: Callable[[Any, Vector, Any, Any], Any], *functions: Any) -> None:
    """Make functions of two arguments take a vector, and a like vector or a scalar."""

    def result(left: Any, right: Any) -> Vector | None:
        fits = isinstance(left, Vector) and (right == left or isinstance(right, types.Number))
        return left if fits else None

    def lower(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        vector, given = signature.args
        right = broadcast(context, builder, arguments[1], given, vector)
        return emit(builder, vector, arguments[0], right)

    for function in functions:
        type_callable(function)(lambda _: result)
        lower_builtin(function, Vector, types.Any)(lower)


def _arithmetic(name: str) -> Callable[..., Any]:
    def emit(builder: Any, vector: Vector, left: Any, right: Any) -> Any:
        if vector.real:
            return getattr(builder, f"f{name}")(left, right, flags=["contract"])
        return getattr(builder, name)(left, right)

    return emit


def _extreme(name: str, comparison: str) -> Callable[..., Any]:
    """Of floats, it takes the left one wherever the right one is NaN."""

    def emit(builder: Any, vector: Vector, left: Any, right: Any) -> Any:
        if vector.real:
            return builder.select(builder.fcmp_ordered(comparison, right, left), right, left)
        return call(builder, f"{vector.kind}{name}", left.type, left, right)

    return emit


def _saturating(name: str) -> Any:
    def define(_: Any, left: Any, right: Any) -> Any:
        def emit(context: Any, builder: Any, _: Any, arguments: Any) -> Any:
            other = broadcast(context, builder, arguments[1], right, left)
            if left.dtype.bitwidth > 16:
                return getattr(builder, name)(arguments[0], other)
            return call(builder, f"{left.kind}{name}.sat", left.llvm, arguments[0], other)

        return left(left, right), emit

    return operation(define)


#: Sum and difference that stop at the ends of an 8- or 16-bit range. Wider ones must not overflow.
saturating_add, saturating_sub = _saturating("add"), _saturating("sub")

_lanewise(_arithmetic("add"), operator.add, operator.iadd)
_lanewise(_arithmetic("sub"), operator.sub, operator.isub)
_lanewise(_arithmetic("mul"), operator.mul)
_lanewise(_arithmetic("div"), operator.truediv)
_lanewise(_arithmetic("or_"), operator.or_)
_lanewise(_arithmetic("and_"), operator.and_)
_lanewise(_arithmetic("lshr"), operator.rshift)
_lanewise(_arithmetic("shl"), operator.lshift)
_lanewise(_extreme("min", "<"), np.minimum)
_lanewise(_extreme("max", ">"), np.maximum)
