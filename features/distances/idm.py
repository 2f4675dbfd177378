"""The gradient image distortion model."""

from typing import Annotated, Any, Literal

import numpy as np
from numba import njit

from features.descriptors.gradients import ABSENT
from features.distances.scan import check_alike, scan
from features.engine.methods import Range, method
from features.engine.types import Gradients
from features.engine.values import Candidates, Distances, References


@method()
def idm(
    query: Gradients,
    references: References[Gradients],
    candidates: Candidates,
    *,
    window: Literal[1, 3, 5, 7, 9] = 5,
    context: Literal[1, 3, 5] = 3,
    cap: Annotated[int, Range(0, 65535)] = 0,
) -> Distances:
    """Each query pixel takes the least squared difference of its context within the window."""
    check_alike(query, references)
    return scan(
        _kernel,
        references,
        candidates,
        query,
        window // 2,
        context // 2,
        cap or 1 << 30,
        microseconds=50,
    )


@njit(nogil=True, cache=True)
def _kernel(data: Any, slots: Any, out: Any, query: Any, reach: int, half: int, cap: int) -> None:
    rows = query.shape[1]
    columns = (query[0, 0] != ABSENT).sum()
    margin = reach + half
    q = np.zeros((2, rows + 2 * half, columns + 2 * half), np.int32)
    q[:, half : half + rows, half : half + columns] = query[:, :, :columns]
    for n in range(len(slots)):
        width = (data[slots[n], 0, 0] != ABSENT).sum()
        r = np.zeros((2, rows + 2 * margin, width + 2 * margin), np.int32)
        r[:, margin : margin + rows, margin : margin + width] = data[slots[n], :, :, :width]
        total = 0
        for y in range(rows):
            for x in range(columns):
                centre = int(x * (width - 1) / max(columns - 1, 1) + 0.5)
                best = cap
                for dy in range(2 * reach + 1):
                    for dx in range(2 * reach + 1):
                        s = 0
                        for c in range(2):
                            for j in range(2 * half + 1):
                                for i in range(2 * half + 1):
                                    s += (
                                        q[c, y + j, x + i] - r[c, y + dy + j, centre + dx + i]
                                    ) ** 2
                        best = min(best, s)
                total += best
        out[n] = total
