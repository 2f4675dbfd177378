"""Moves vectors to and from memory. Nothing here checks bounds."""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numpy.typing import DTypeLike, NDArray

from features.distances.simd.vector import Vector, convert, inlined, operation

CACHE_LINE = 64
#: The processor fetches the rest of a longer item by itself.
FETCHED_AHEAD = 2048


def aligned_empty(shape: tuple[int, ...], dtype: DTypeLike) -> NDArray[Any]:
    """An array that starts on a cache line. A load that straddles two lines costs double."""
    size = np.dtype(dtype).itemsize
    for length in shape:
        size *= length
    memory = np.empty(size + CACHE_LINE, np.uint8)
    return np.ndarray(shape, dtype, memory, -memory.ctypes.data % CACHE_LINE)


def aligned_zeros(shape: tuple[int, ...], dtype: DTypeLike) -> NDArray[Any]:
    array = aligned_empty(shape, dtype)
    array.fill(0)
    return array


def in_blocks(values: NDArray[Any], block: int, dtype: DTypeLike) -> NDArray[Any]:
    """An aligned copy whose last axis is filled up with zeros to a multiple of ``block``."""
    *leading, count = values.shape
    copy = aligned_zeros((*leading, count + -count % block), dtype)
    copy[..., :count] = values
    return copy


def _address(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    memory, start = signature.args[0], arguments[0]
    if isinstance(memory, types.Array):
        start = context.make_array(memory)(context, builder, start).data
    return builder.gep(start, [context.cast(builder, arguments[1], signature.args[1], types.intp)])


@operation
def address(_: Any, memory: Any, index: Any) -> Any:
    """A pointer to a flat index of a C-ordered array, or to an offset from another pointer."""
    return types.CPointer(memory.dtype)(memory, index), _address


@operation
def load(_: Any, memory: Any, index: Any, lanes: Any) -> Any:
    """The vector of ``lanes`` values, a constant, that starts at ``address(memory, index)``."""
    vector = Vector(memory.dtype, lanes.literal_value)

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        start = _address(context, builder, signature, arguments)
        return builder.load(builder.bitcast(start, vector.llvm.as_pointer()), align=1)

    return vector(memory, index, lanes), emit


@operation
def store(_: Any, memory: Any, index: Any, vector: Any) -> Any:
    """Write a vector at ``address(memory, index)``, widened to the dtype there."""
    target = Vector(memory.dtype, vector.lanes)

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        start = _address(context, builder, signature, arguments)
        value = convert(builder, arguments[2], vector, target)
        builder.store(value, builder.bitcast(start, target.llvm.as_pointer()), align=1)

    return types.void(memory, index, vector), emit


@operation
def registers(_: Any, like: Any, count: Any) -> Any:
    """Room for ``count`` such values, a constant. Constant indexes keep them out of memory."""

    def emit(_: Any, builder: Any, __: Any, arguments: Any) -> Any:
        return cgutils.alloca_once(builder, arguments[0].type, size=max(count.literal_value, 1))

    return types.CPointer(like)(like, count), emit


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


@operation
def _prefetch(_: Any, memory: Any, index: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        start = builder.bitcast(_address(context, builder, signature, arguments), cgutils.voidptr_t)
        read, second_level, of_data = map(cgutils.int32_t, (0, 2, 1))
        kind = ir.FunctionType(ir.VoidType(), [start.type, *[cgutils.int32_t] * 3])
        function = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
        builder.call(function, [start, read, second_level, of_data])

    return types.void(memory, index), emit


@inlined
def fetch(data: Any, slot: int) -> None:
    """Start loading the bytes of an item."""
    size = data.size // len(data)
    for i in range(0, min(size, FETCHED_AHEAD), CACHE_LINE):
        _prefetch(data, slot * size + i)


@inlined
def fetch_ahead(data: Any, slots: Any, n: int) -> None:
    """``fetch`` a later item, if the processor cannot guess which it is."""
    size = data.size // len(data)
    # A long item may be mostly padding, which leaves gaps even between neighbours.
    if n + 2 < len(slots) and (slots[n + 2] != slots[n] + 2 or size > FETCHED_AHEAD):
        # Written out: with a call to ``fetch`` here, the Euclidean kernel takes twice as long.
        for i in range(0, min(size, FETCHED_AHEAD), CACHE_LINE):
            _prefetch(data, slots[n + 2] * size + i)
