"""Runs a distance kernel over a query's candidates."""

import time
from collections.abc import Callable
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

from features import deadline
from features.engine.values import Candidates, Distances, References
from features.parallel import cores, spread

#: Another thread takes about this long to wake and to report back.
WAKING_SECONDS = 50e-6
#: A share of the work must last this long to pay for that.
WORTH_A_THREAD_SECONDS = 3 * WAKING_SECONDS
#: Nothing stops a kernel, so it is given about this much work between two looks at the deadline.
ROUND_SECONDS = 0.05
#: The first round finds the pace on one core. It is this share of the work, or these bytes.
TRIAL_SHARE, TRIAL_BYTES = 1 / 64, 2**17


def scan(
    kernel: Callable[..., None],
    references: References[Any],
    candidates: Candidates,
    *arguments: Any,
) -> Distances:
    """Call ``kernel(data, slots, out, *arguments)``, which sets ``out[i]`` from ``data[slots[i]]``.

    The work goes in rounds. The pace of each decides the size of the next, and whether other cores
    help. Arrays reach the kernel C-ordered and read-only, so that it is compiled once wherever they
    came from. Raises OutOfTime.
    """
    slots = np.asarray(references.slots[candidates.rows], np.intp)
    out = np.empty(len(slots), np.float32)
    if not len(slots):
        return Distances(candidates, out)
    data = frozen(references.data)
    given = [frozen(value) if isinstance(value, np.ndarray) else value for value in arguments]

    def run(part: slice) -> float:
        """The seconds per candidate."""
        start = time.perf_counter()
        kernel(data, slots[part], out[part], *given)
        return max(time.perf_counter() - start, 1e-9) / (part.stop - part.start)

    done = max(min(int(len(slots) * TRIAL_SHARE), TRIAL_BYTES // (data[0].nbytes or 1)), 1)
    pace = run(slice(0, done))
    while left := len(slots) - done:
        deadline.check()
        worthwhile = min(int(left * pace / WORTH_A_THREAD_SECONDS), left)
        shares = min(worthwhile, cores()) if worthwhile > 1 else 1
        count = min(left, shares * max(int(ROUND_SECONDS / pace), 1))
        # This thread does the first share, and need not wake.
        lead = min(int(WAKING_SECONDS / pace), count - shares)
        ends = [done + lead + (count - lead) * share // shares for share in range(1, shares + 1)]
        pace = min(spread(run, [slice(*pair) for pair in pairwise([done, *ends])]))
        done += count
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
