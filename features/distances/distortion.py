"""Tangent distance and the image distortion model (Dahmen et al. 2000, sections 4 and 5)."""

from typing import Annotated, Any, Literal

import numpy as np
from numba import njit

from features.descriptors.tangents import Seventh, orthonormalise, tangent_vectors, tangents
from features.distances.euclidean import Threshold
from features.distances.scan import check_alike, scan
from features.engine.methods import Range, When, method
from features.engine.types import FIT, FeatureType, Fit, Picture
from features.engine.values import Candidates, Distances, Labels, References, Sample

Costs = Annotated[Fit, FeatureType("costs", "The cost of each displacement of a pixel.", FIT)]
LearnedCosts = Annotated[Costs | None, When("cost", "learned")]
Radius = Annotated[float, Range(0, 4)]
Cost = Literal["zero", "euclidean", "learned"]
CostWeight = Annotated[float, Range(0, 10000)]


@method()
def tangent(
    query: Picture,
    references: References[Picture],
    candidates: Candidates,
    *,
    sides: Literal[1, 2] = 1,
    threshold: Threshold = 0,
    seventh: Seventh = "brightness",
) -> Distances:
    """Tangent distance."""
    return _run(
        query,
        references,
        candidates,
        tangents(query, seventh=seventh),
        sides,
        0,
        0,
        threshold,
        seventh,
    )


@method()
def distortion(
    query: Picture,
    references: References[Picture],
    candidates: Candidates,
    costs: LearnedCosts = None,
    *,
    radius: Radius = 1.0,
    cost: Cost = "zero",
    cost_weight: CostWeight = 20.0,
    threshold: Threshold = 0,
) -> Distances:
    """Each pixel takes its best match within the radius."""
    return _run(
        query,
        references,
        candidates,
        tangents(query)[:0],
        1,
        radius,
        cost_weight * (cost != "zero"),
        threshold,
    )


@method()
def distorted_tangent(
    query: Picture,
    references: References[Picture],
    candidates: Candidates,
    costs: LearnedCosts = None,
    *,
    radius: Radius = 0.7,
    cost: Cost = "zero",
    cost_weight: CostWeight = 20.0,
    threshold: Threshold = 0,
) -> Distances:
    """The distortion model between a reference and its projection on the query's tangents."""
    return _run(
        query,
        references,
        candidates,
        tangents(query),
        1,
        radius,
        cost_weight * (cost != "zero"),
        threshold,
    )


@method()
def learn_costs(
    icons: Sample[Picture], neighbours: Sample[Distances], labels: Labels, *, radius: Radius = 1.0
) -> Costs:
    """Displacement costs."""
    return {"table": np.zeros((1, 1), np.float32)}


def _run(
    query: Any,
    references: Any,
    candidates: Any,
    basis: Any,
    sides: int,
    radius: float,
    weight: float,
    threshold: int,
    seventh: str = "",
) -> Distances:
    check_alike(query, references)
    reach = int(np.ceil(radius))
    steps = np.clip(np.arange(-reach, reach + 1.0), -radius, radius)
    return scan(
        _kernel,
        references,
        candidates,
        query,
        basis.reshape(-1, query.size),
        sides,
        seventh == "thickness",
        steps,
        float(weight),
        float(threshold or 1e9),
        microseconds=20,
    )


@njit(nogil=True, cache=True, fastmath=True)
def _kernel(
    data: Any,
    slots: Any,
    out: Any,
    query: Any,
    basis: Any,
    sides: int,
    thickness: bool,
    steps: Any,
    weight: float,
    threshold: float,
) -> None:
    rows, columns = query.shape
    for n in range(len(slots)):
        reference = data[slots[n]]
        x = query.ravel().astype(np.float32)
        difference = reference.ravel().astype(np.float32) - x
        span = basis.copy()
        if sides == 2:
            span = np.concatenate((span, tangent_vectors(reference, thickness)))
            orthonormalise(span, 7)
        for unit in span:
            along = np.float32(0)
            for i in range(len(x)):
                along += unit[i] * difference[i]
            for i in range(len(x)):
                x[i] += along * unit[i]
        best = np.full(len(x), threshold)
        for dy in steps:
            for dx in steps:
                for row in range(rows):
                    y = min(max(row + dy, 0), rows - 1)
                    top = int(y)
                    upper, lower = reference[top], reference[min(top + 1, rows - 1)]
                    for column in range(columns):
                        u = min(max(column + dx, 0), columns - 1)
                        left = int(u)
                        right = min(left + 1, columns - 1)
                        a = upper[left] * (1 - u + left) + upper[right] * (u - left)
                        b = lower[left] * (1 - u + left) + lower[right] * (u - left)
                        i = row * columns + column
                        best[i] = min(
                            best[i],
                            (x[i] - a - (b - a) * (y - top)) ** 2 + weight * (dx * dx + dy * dy),
                        )
        out[n] = best.sum()
