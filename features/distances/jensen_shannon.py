"""The Jensen-Shannon divergence, which compares Tamura histograms."""

from typing import Any

import numpy as np
from numba import njit
from numpy.typing import NDArray

from features.distances.vectors import TINY, Floats, scan_values, summing
from features.engine.methods import method
from features.engine.types import Histogram
from features.engine.values import Candidates, Distances, References, Rows

_ONE, _TWO = np.float32(1), np.float32(2)
_LOG_2 = np.float32(np.log(2))
_MANTISSA_BITS = 23
_ROOT_HALF_BITS = np.float32(np.sqrt(0.5)).view(np.int32)
_THIRD, _FIFTH, _SEVENTH = np.float32(1 / 3), np.float32(1 / 5), np.float32(1 / 7)


@method()
def jensen_shannon(
    query: Histogram, references: References[Histogram], candidates: Candidates
) -> Distances:
    """Half the sum of q log(q / m) + r log(r / m), with m = (q + r) / 2: from 0 to log 2."""
    return scan_values(_jensen_shannon, query, references, candidates)


@summing
def _jensen_shannon(data: NDArray[Any], slots: Rows, out: Floats, query: Floats) -> None:
    for i, slot in enumerate(slots):
        total = np.float32(0)
        for j in range(len(query)):
            q, r = query[j], np.float32(data[slot, j])
            excess = (q - r) / max(q + r, TINY)
            total += q * _log(_ONE + excess) + r * _log(_ONE - excess)
        out[i] = max(float(total) / 2, 0.0)


@njit(nogil=True, cache=True, fastmath={"contract"}, error_model="numpy")
def _log(x: np.float32) -> np.float32:
    """The natural logarithm, to float32's precision, and finite at 0 so that 0 log 0 is 0.

    A call of the C library's would keep the loop from being vectorised. Here x = 2^e m with m
    within a factor of root 2 of 1, and log m = 2 artanh((m - 1) / (m + 1)) by its series.
    """
    bits = np.float32(x).view(np.int32)
    exponent = np.int32(np.int32(bits - _ROOT_HALF_BITS) >> _MANTISSA_BITS)
    mantissa = np.int32(bits - (exponent << _MANTISSA_BITS)).view(np.float32)
    s = (mantissa - _ONE) / (mantissa + _ONE)
    square = s * s
    series = _ONE + square * (_THIRD + square * (_FIFTH + square * _SEVENTH))
    return np.float32(np.float32(exponent) * _LOG_2 + _TWO * s * series)
