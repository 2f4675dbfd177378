"""Vectors of numbers for numba kernels, where LLVM would not vectorise a plain loop well.

A vector has a dtype and a fixed number of lanes. LLVM splits it over the registers that the
processor has, so a kernel is the same on AVX-512, AVX2 and ARM. Operators work lane by lane, wrap
around like NumPy's, and take a scalar on the right. Nothing here checks bounds.

Numba's cache does not notice a change to this file: clear it after one.
"""

import operator
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import njit, types
from numba.core import cgutils
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable
from numpy.typing import DTypeLike, NDArray

CACHE_LINE = 64

#: Compiles a part of a kernel, which is cached with the kernels that call it.
inlined = njit(
    forceinline=True, error_model="numpy", no_cpython_wrapper=True, no_cfunc_wrapper=True
)


def aligned_zeros(shape: tuple[int, ...], dtype: DTypeLike) -> NDArray[Any]:
    """Zeros that start on a cache line. A load that straddles two lines costs double."""
    size = np.dtype(dtype).itemsize
    for length in shape:
        size *= length
    memory = np.zeros(size + CACHE_LINE, np.uint8)
    return np.ndarray(shape, dtype, memory, -memory.ctypes.data % CACHE_LINE)


def in_blocks(values: NDArray[Any], block: int, dtype: DTypeLike) -> NDArray[Any]:
    """An aligned copy whose last axis is filled up with zeros to a multiple of ``block``."""
    *leading, count = values.shape
    copy = aligned_zeros((*leading, count + -count % block), dtype)
    copy[..., :count] = values
    return copy


class Vector(types.Type):
    def __init__(self, dtype: Any, lanes: int) -> None:
        self.dtype, self.lanes = dtype, lanes
        self.real = isinstance(dtype, types.Float)
        #: The letter by which LLVM tells float, signed and unsigned operations apart.
        self.kind = "f" if self.real else "s" if dtype.signed else "u"
        super().__init__(f"{dtype}x{lanes}")

    @property
    def llvm(self) -> Any:
        element = ir.FloatType() if self.real else ir.IntType(self.dtype.bitwidth)
        return ir.VectorType(element, self.lanes)


@register_model(Vector)
class _Model(models.PrimitiveModel):
    def __init__(self, manager: Any, vector: Vector) -> None:
        super().__init__(manager, vector, vector.llvm)


_operation: Callable[[Callable[..., Any]], Any] = intrinsic(prefer_literal=True)


def _call(builder: Any, name: str, result: Any, *arguments: Any, **options: Any) -> Any:
    """Call the LLVM intrinsic ``name`` for the vector type of the last argument."""
    vector = arguments[-1].type
    signature = ir.FunctionType(result, [argument.type for argument in arguments])
    name = f"llvm.{name}.v{vector.count}{vector.element.intrinsic_name}"
    function = cgutils.get_or_insert_function(builder.module, signature, name)
    return builder.call(function, arguments, **options)


def _numbers(values: Iterable[int]) -> Any:
    values = list(values)
    return ir.Constant(ir.VectorType(ir.IntType(32), len(values)), values)


def _pick(builder: Any, value: Any, lanes: Iterable[int]) -> Any:
    return builder.shuffle_vector(value, value.type(None), _numbers(lanes))


def _broadcast(context: Any, builder: Any, value: Any, given: Any, vector: Vector) -> Any:
    if given == vector:
        return value
    scalar = context.cast(builder, value, given, vector.dtype)
    first = builder.insert_element(vector.llvm(None), scalar, ir.IntType(32)(0))
    return _pick(builder, first, [0] * vector.lanes)


def _convert(builder: Any, value: Any, source: Vector, target: Vector) -> Any:
    """To a dtype that is at least as wide."""
    if source.llvm == target.llvm:
        return value
    if target.real:
        return (builder.sitofp if source.kind == "s" else builder.uitofp)(value, target.llvm)
    return (builder.sext if source.kind == "s" else builder.zext)(value, target.llvm)


def _address(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    memory, start = signature.args[0], arguments[0]
    if isinstance(memory, types.Array):
        start = context.make_array(memory)(context, builder, start).data
    return builder.gep(start, [context.cast(builder, arguments[1], signature.args[1], types.intp)])


@_operation
def address(_: Any, memory: Any, index: Any) -> Any:
    """A pointer to a flat index of a C-ordered array, or to an offset from another pointer."""
    return types.CPointer(memory.dtype)(memory, index), _address


@_operation
def registers(_: Any, like: Any, count: Any) -> Any:
    """Room for ``count`` vectors, a constant. With constant indexes it never touches memory."""

    def emit(_: Any, builder: Any, __: Any, ___: Any) -> Any:
        return cgutils.alloca_once(builder, like.llvm, size=max(count.literal_value, 1))

    return types.CPointer(like)(like, count), emit


@_operation
def load(_: Any, memory: Any, index: Any, lanes: Any) -> Any:
    """The vector of ``lanes`` values, a constant, that starts at ``address(memory, index)``."""
    vector = Vector(memory.dtype, lanes.literal_value)

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        start = _address(context, builder, signature, arguments)
        return builder.load(builder.bitcast(start, vector.llvm.as_pointer()), align=1)

    return vector(memory, index, lanes), emit


@_operation
def store(_: Any, memory: Any, index: Any, vector: Any) -> Any:
    """Write a vector at ``address(memory, index)``, widened to the dtype there."""
    target = Vector(memory.dtype, vector.lanes)

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        start = _address(context, builder, signature, arguments)
        value = _convert(builder, arguments[2], vector, target)
        builder.store(value, builder.bitcast(start, target.llvm.as_pointer()), align=1)

    return types.void(memory, index, vector), emit


@_operation
def full(_: Any, lanes: Any, value: Any) -> Any:
    """A vector with a NumPy scalar in every lane."""
    vector = Vector(value, lanes.literal_value)

    def emit(context: Any, builder: Any, _: Any, arguments: Any) -> Any:
        return _broadcast(context, builder, arguments[1], value, vector)

    return vector(lanes, value), emit


@_operation
def widen(_: Any, vector: Any, dtype: Any) -> Any:
    """The same values in a dtype that is at least as wide."""
    target = Vector(dtype.dtype, vector.lanes)
    return target(vector, dtype), lambda _, builder, __, given: _convert(
        builder, given[0], vector, target
    )


@_operation
def reinterpret(_: Any, vector: Any, dtype: Any) -> Any:
    """The same bits in another dtype."""
    target = Vector(dtype.dtype, vector.lanes * vector.dtype.bitwidth // dtype.dtype.bitwidth)
    return target(vector, dtype), lambda _, builder, __, given: builder.bitcast(
        given[0], target.llvm
    )


@_operation
def roll(_: Any, vector: Any, by: Any) -> Any:
    """Like ``np.roll``, by a constant."""
    lanes = np.roll(range(vector.lanes), by.literal_value).tolist()
    return vector(vector, by), lambda _, builder, __, given: _pick(builder, given[0], lanes)


@_operation
def only(_: Any, vector: Any, start: Any, stop: Any) -> Any:
    """The lanes from ``start`` up to ``stop``, and zeros in the others."""
    positions = Vector(types.int32, vector.lanes)

    def emit(context: Any, builder: Any, _: Any, arguments: Any) -> Any:
        lanes = _numbers(range(vector.lanes))
        low = _broadcast(context, builder, arguments[1], start, positions)
        high = _broadcast(context, builder, arguments[2], stop, positions)
        kept = builder.and_(
            builder.icmp_signed(">=", lanes, low), builder.icmp_signed("<", lanes, high)
        )
        return builder.select(kept, arguments[0], vector.llvm(None))

    return vector(vector, start, stop), emit


@_operation
def total(_: Any, vector: Any) -> Any:
    """The sum of the lanes, in their dtype."""

    def emit(_: Any, builder: Any, __: Any, arguments: Any) -> Any:
        scalar = vector.llvm.element
        if not vector.real:
            return _call(builder, "vector.reduce.add", scalar, *arguments)
        start = scalar(-0.0)
        return _call(builder, "vector.reduce.fadd", scalar, start, *arguments, fastmath=["reassoc"])

    return vector.dtype(vector), emit


def _pair_products(builder: Any, vector: Vector, *factors: Any) -> Any:
    wide = Vector(types.int32, vector.lanes)
    products = builder.mul(*(_convert(builder, value, vector, wide) for value in factors))
    return builder.add(*(_pick(builder, products, range(i, vector.lanes, 2)) for i in (0, 1)))


@_operation
def pair_products(_: Any, left: Any, right: Any) -> Any:
    """``a[2i] b[2i] + a[2i + 1] b[2i + 1]`` of int16 vectors as int32: one instruction on x86."""
    result = Vector(types.int32, left.lanes // 2)
    return result(left, right), lambda _, builder, __, given: _pair_products(builder, left, *given)


@_operation
def pair_squares(_: Any, vector: Any) -> Any:
    """``a[2i]**2 + a[2i + 1]**2`` of 64 int8 values as uint16. A -128 gives 127**2 or more."""
    if vector.dtype == types.int16:
        return Vector(types.int32, vector.lanes // 2)(
            vector
        ), lambda _, builder, __, given: _pair_products(builder, vector, given[0], given[0])
    words = Vector(types.uint16, vector.lanes // 2)

    def emit(context: Any, builder: Any, _: Any, arguments: Any) -> Any:
        negative = builder.icmp_signed("<", arguments[0], vector.llvm(None))
        sizes = builder.select(negative, builder.sub(vector.llvm(None), arguments[0]), arguments[0])
        if "+avx512bw" in context.codegen().magic_tuple()[2]:
            # LLVM does not find this instruction by itself.
            signature = ir.FunctionType(words.llvm, [vector.llvm] * 2)
            name = "llvm.x86.avx512.pmaddubs.w.512"
            function = cgutils.get_or_insert_function(builder.module, signature, name)
            return builder.call(function, [sizes, sizes])
        pairs = builder.bitcast(sizes, words.llvm)
        even = builder.and_(pairs, words.llvm([255] * words.lanes))
        odd = builder.lshr(pairs, words.llvm([8] * words.lanes))
        return builder.add(builder.mul(even, even), builder.mul(odd, odd))

    return words(vector), emit


def _lanewise(emit: Callable[[Any, Vector, Any, Any], Any], *functions: Any) -> None:
    """Make functions of two arguments take a vector, and a like vector or a scalar."""

    def result(left: Any, right: Any) -> Vector | None:
        fits = isinstance(left, Vector) and (right == left or isinstance(right, types.Number))
        return left if fits else None

    def lower(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        vector, given = signature.args
        right = _broadcast(context, builder, arguments[1], given, vector)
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


def _least(builder: Any, vector: Vector, left: Any, right: Any) -> Any:
    """Of floats, the left one wherever the right one is NaN."""
    if vector.real:
        return builder.select(builder.fcmp_ordered("<", right, left), right, left)
    return _call(builder, f"{vector.kind}min", left.type, left, right)


def _saturating(name: str) -> Any:
    def define(_: Any, left: Any, right: Any) -> Any:
        def emit(context: Any, builder: Any, _: Any, arguments: Any) -> Any:
            other = _broadcast(context, builder, arguments[1], right, left)
            if left.dtype in (types.int16, types.int32):
                return getattr(builder, name)(arguments[0], other)
            return _call(builder, f"{left.kind}{name}.sat", left.llvm, arguments[0], other)

        return left(left, right), emit

    return _operation(define)


#: Sum and difference that stop at the ends of the range of int8, uint8 and uint16.
#: Other dtypes are for values that cannot overflow.
saturating_add, saturating_sub = _saturating("add"), _saturating("sub")

_lanewise(_arithmetic("add"), operator.add, operator.iadd)
_lanewise(_arithmetic("sub"), operator.sub, operator.isub)
_lanewise(_arithmetic("mul"), operator.mul)
_lanewise(_arithmetic("or_"), operator.or_)
_lanewise(_arithmetic("and_"), operator.and_)
_lanewise(_arithmetic("lshr"), operator.rshift)
_lanewise(_least, np.minimum)


@inlined
def readable(data: Any, slot: int, spare: Any) -> Any:
    """A pointer to ``data[slot]`` around which a vector may overrun as far as it may in ``spare``.

    ``spare`` is one item with an equal margin on both sides. Only items at the ends of ``data``,
    which have no neighbours to overrun into, are copied there.
    """
    size = data.size // len(data)
    start, margin = slot * size, (len(spare) - size) // 2
    item = address(data, start)
    if margin <= start <= data.size - size - margin:
        return item
    for i in range(size):
        spare[margin + i] = item[i]
    return address(spare, margin)


@inlined
def pair_sums(words: Any) -> Any:
    """``a[2i] + a[2i + 1]`` of a uint16 vector as int32."""
    pairs = reinterpret(words, np.int32)
    return (pairs & 0xFFFF) + (pairs >> 16)
