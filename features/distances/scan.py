"""Runs a distance kernel over a query's candidates."""

from collections.abc import Callable
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

from features.engine.values import Candidates, Distances, References
from features.parallel import cores, spread

#: A share of the work must last this long to pay for waking another thread.
WORTH_A_THREAD_MICROSECONDS = 150
WAKING_MICROSECONDS = 30
#: The most estimated work for one query. It runs in the web process, where nothing can stop it.
MOST_SECONDS = 5


def scan(
    kernel: Callable[..., None],
    references: References[Any],
    candidates: Candidates,
    *arguments: Any,
    microseconds: float,
) -> Distances:
    """Call ``kernel(data, slots, out, *arguments)``, which sets ``out[i]`` from ``data[slots[i]]``.

    ``microseconds`` is the rough cost of one pair, and decides whether other cores help. Arrays
    reach the kernel C-ordered and read-only, so that it is compiled once wherever they came from.
    """
    slots = np.asarray(references.slots[candidates.rows], np.intp)
    if len(slots) * microseconds > MOST_SECONDS * 1e6:
        raise ValueError(
            f"Comparing one query with {len(slots):,} references would take more than "
            f"{MOST_SECONDS} seconds. Take smaller icons, a smaller radius or a shortlist."
        )
    out = np.empty(len(slots), np.float32)
    if not len(slots):
        return Distances(candidates, out)
    data = frozen(references.data)
    given = [frozen(value) if isinstance(value, np.ndarray) else value for value in arguments]
    shares = int(len(slots) * microseconds / WORTH_A_THREAD_MICROSECONDS)
    if shares < 2:
        kernel(data, slots, out, *given)
    else:
        # The first part is the caller's, which is under way while the other threads wake.
        ahead, count = int(WAKING_MICROSECONDS / microseconds), min(shares, cores(), len(slots))
        ends = [ahead + (len(slots) - ahead) * part // count for part in range(1, count + 1)]
        parts = [slice(*pair) for pair in pairwise([0, *ends])]
        spread(lambda part: kernel(data, slots[part], out[part], *given), parts)
    return Distances(candidates, out)


def frozen(array: NDArray[Any]) -> NDArray[Any]:
    """A read-only, C-ordered view: numba compiles anew for each kind of array that it meets."""
    view = np.ascontiguousarray(array).view()
    view.flags.writeable = False
    return view


def check_alike(query: NDArray[Any], references: References[Any]) -> None:
    """Kernels check no bounds, so a query must be laid out exactly as its references are."""
    data = references.data
    if len(data) and (query.shape != data.shape[1:] or query.dtype != data.dtype):
        raise ValueError(
            f"The query is {query.dtype} of shape {query.shape}, "
            f"but the references are {data.dtype} of shape {data.shape[1:]}."
        )
