"""Features as bytes.

An array is a 16-byte header (NumPy's type code, the number of axes, the length of up to three) and
its values. Unlike .npy, a million of them are read without parsing each header.
"""

import io
import struct
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from features.engine.types import Fit

HEADER = struct.Struct("<3sB3I")


def header(dtype: np.dtype[Any], shape: tuple[int, ...]) -> bytes:
    return HEADER.pack(dtype.str.encode(), len(shape), *(*shape, 0, 0, 0)[:3])


def layout(data: bytes) -> tuple[np.dtype[Any], tuple[int, ...]]:
    dtype, axes, *shape = HEADER.unpack_from(data)
    return np.dtype(dtype.decode()), tuple(shape[:axes])


def pack(array: NDArray[Any]) -> bytes:
    return header(array.dtype, array.shape) + array.tobytes()


def unpack(data: bytes) -> NDArray[Any]:
    dtype, shape = layout(data)
    return np.frombuffer(data, dtype, offset=HEADER.size).reshape(shape).copy()


def unpack_all(values: Sequence[bytes]) -> NDArray[Any]:
    """Arrays of one type and shape, stacked. Raises ValueError if they differ."""
    if len({bytes(value[: HEADER.size]) for value in values}) > 1:
        raise ValueError("Its shape differs from image to image.")
    dtype, shape = layout(values[0])
    table = np.frombuffer(b"".join(values), np.uint8).reshape(len(values), -1)
    return np.ascontiguousarray(table[:, HEADER.size :]).view(dtype).reshape(-1, *shape)


def pack_fit(fit: Fit) -> bytes:
    file = io.BytesIO()
    np.savez(file, allow_pickle=False, **fit)
    return file.getvalue()


def unpack_fit(data: bytes) -> Fit:
    with np.load(io.BytesIO(data)) as arrays:
        return dict(arrays)
