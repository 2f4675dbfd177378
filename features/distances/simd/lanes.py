"""Makes, converts and rearranges vectors."""

from typing import Any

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


def dealt_order(lanes: int, hands: int) -> list[int]:
    """Lanes dealt like cards. With two hands, the even ones come first and then the odd ones."""
    return [lane for hand in range(hands) for lane in range(hand, lanes, hands)]


@operation
def deal(_: Any, vector: Any, hands: Any) -> Any:
    """The lanes in ``dealt_order``. ``hands`` is a constant."""
    lanes = dealt_order(vector.lanes, hands.literal_value)
    return vector(vector, hands), lambda _, builder, __, given: pick(builder, given[0], lanes)


@operation
def neighbours(_: Any, vector: Any, hands: Any, away: Any) -> Any:
    """For each lane of a dealt vector, the value that was ``away`` lanes from it before the deal.

    Even lanes look forwards and odd ones backwards, and past the ends they find 0. If each hand
    fills a register, most neighbours are whole registers, and nothing has to move.
    """
    order = dealt_order(vector.lanes, hands.literal_value)
    wanted = (lane + away.literal_value * (-1) ** lane for lane in order)
    lanes = [order.index(lane) if lane in order else vector.lanes for lane in wanted]
    return vector(vector, hands, away), lambda _, builder, __, given: pick(builder, given[0], lanes)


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
