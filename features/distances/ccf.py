"""The cross-correlation function."""

from typing import Annotated, Any

import numpy as np

from features.distances.scan import check_alike, scan
from features.engine.methods import Range, method
from features.engine.types import Picture
from features.engine.values import Candidates, Distances, References


@method()
def ccf(
    query: Picture,
    references: References[Picture],
    candidates: Candidates,
    *,
    shift: Annotated[int, Range(0, 8)] = 4,
) -> Distances:
    """One minus the best normalised correlation over shifts of up to ``shift`` pixels."""
    check_alike(query, references)
    x = (query - query.mean()).astype(np.float32)
    shifted = np.lib.stride_tricks.sliding_window_view(np.pad(x, shift), x.shape).reshape(
        -1, x.size
    )

    def kernel(data: Any, slots: Any, out: Any) -> None:
        r = data[slots].reshape(len(slots), -1).astype(np.float32)
        r -= r.mean(axis=1, keepdims=True)
        norms = np.maximum(np.linalg.norm(r, axis=1) * np.linalg.norm(x), 1e-9)
        out[:] = np.clip(1 - (r @ shifted.T).max(axis=1) / norms, 0, 1)

    return scan(kernel, references, candidates, microseconds=3)
