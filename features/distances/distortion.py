"""The image distortion model, alone and after tangent projection (Dahmen et al. 2000, 5 to 8).

    D(x, m) = sum over pixels p of  min(S,  min over steps s of  (y[p] - m[p + s])^2 + C[s])

y is the query x, or with tangents T its projection x + sum over t of <m - x, T[t]> T[t]. Steps that
leave the picture are left out, and m is interpolated linearly between its pixels.
"""

from typing import Annotated, Any

from numpy.typing import NDArray

from features.descriptors.icons import check_picture
from features.descriptors.tangents import tangents
from features.distances.costs import Cost, Costs, Radius, step_costs
from features.distances.euclidean import LARGEST_SQUARE, Threshold
from features.distances.match_bytes import byte_kernel
from features.distances.match_floats import float_kernel
from features.distances.scan import check_alike, scan
from features.engine.methods import Range, When, method
from features.engine.types import Picture, Tangents
from features.engine.values import Candidates, Distances, References

LearnedCosts = Annotated[Costs | None, When("cost", "learned")]
CostWeight = Annotated[float, Range(0, LARGEST_SQUARE)]
COST_WEIGHT = 25.0


@method(version=2)
def distortion(
    query: Picture,
    references: References[Picture],
    candidates: Candidates,
    costs: LearnedCosts = None,
    *,
    radius: Radius = 1.0,
    cost: Cost = "zero",
    cost_weight: CostWeight = COST_WEIGHT,
    threshold: Threshold = 0,
) -> Distances:
    """Each pixel takes its best match in a square of the reference, ``radius`` pixels each way.

    A step costs nothing, ``cost_weight`` times its squared length, or what ``learn_costs`` found.
    No pixel adds more than ``threshold``, unless that is 0.
    """
    prices = step_costs(radius, cost, cost_weight, costs)
    return match(query, references, candidates, radius, prices, threshold)


@method(version=2)
def distorted_tangent(
    query: Picture,
    references: References[Picture],
    candidates: Candidates,
    costs: LearnedCosts = None,
    *,
    radius: Radius = 0.7,
    cost: Cost = "zero",
    cost_weight: CostWeight = COST_WEIGHT,
    threshold: Threshold = 0,
) -> Distances:
    """``distortion`` between a reference and its projection into the query's tangent subspace."""
    prices = step_costs(radius, cost, cost_weight, costs)
    return match(query, references, candidates, radius, prices, threshold, tangents(query))


def match(
    query: Picture,
    references: References[Picture],
    candidates: Candidates,
    radius: float,
    costs: NDArray[Any],
    threshold: int,
    basis: Tangents | None = None,
) -> Distances:
    """The formula above, by the fastest kernel that is exact for these arguments."""
    check_picture(query)
    check_alike(query, references)
    if basis is None and radius % 1 == 0 and not (costs % 1).any():
        kernel = byte_kernel(query, costs, threshold)
    else:
        kernel = float_kernel(query, radius, costs, threshold, basis)
    return scan(kernel, references, candidates)
