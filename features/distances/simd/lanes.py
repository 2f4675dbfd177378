"""Makes, converts and rearranges vectors."""

from typing import Any

import numpy as np
from numba import types

from features.distances.simd.vector import Vector, broadcast, convert, numbers, operation, pick


@operation
def full(_: Any, lanes: Any, value: Any) -> Any:
    """A vector with a NumPy scalar in every lane."""
    vector = Vector(value, lanes.literal_value)

    def emit(context: Any, builder: Any, _: Any, arguments: Any) -> Any:
        return broadcast(context, builder, arguments[1], value, vector)

    return vector(lanes, value), emit


@operation
def widen(_: Any, vector: Any, dtype: Any) -> Any:
    """The same values in a dtype that is at least as wide."""
    target = Vector(dtype.dtype, vector.lanes)
    return target(vector, dtype), lambda _, builder, __, given: convert(
        builder, given[0], vector, target
    )


@operation
def reinterpret(_: Any, vector: Any, dtype: Any) -> Any:
    """The same bits in another dtype."""
    target = Vector(dtype.dtype, vector.lanes * vector.dtype.bitwidth // dtype.dtype.bitwidth)
    return target(vector, dtype), lambda _, builder, __, given: builder.bitcast(
        given[0], target.llvm
    )


@operation
def roll(_: Any, vector: Any, by: Any) -> Any:
    """Like ``np.roll``, by a constant."""
    lanes = np.roll(range(vector.lanes), by.literal_value).tolist()
    return vector(vector, by), lambda _, builder, __, given: pick(builder, given[0], lanes)


@operation
def only(_: Any, vector: Any, start: Any, stop: Any) -> Any:
    """The lanes from ``start`` up to ``stop``, and zeros in the others."""
    positions = Vector(types.int32, vector.lanes)

    def emit(context: Any, builder: Any, _: Any, arguments: Any) -> Any:
        lanes = numbers(range(vector.lanes))
        low = broadcast(context, builder, arguments[1], start, positions)
        high = broadcast(context, builder, arguments[2], stop, positions)
        kept = builder.and_(
            builder.icmp_signed(">=", lanes, low), builder.icmp_signed("<", lanes, high)
        )
        return builder.select(kept, arguments[0], vector.llvm(None))

    return vector(vector, start, stop), emit
