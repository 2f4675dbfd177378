"""The figures of an evaluation."""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from features.evaluation.outcomes import Outcomes

#: The normal quantile of a two-sided 95 % interval.
Z = 1.959964
BINS = 10


class Bin(NamedTuple):
    """Samples whose first posterior is about the same."""

    samples: int
    confidence: float
    accuracy: float


def summary(outcomes: Outcomes) -> dict[str, Any]:
    """Rates are fractions. A figure that no sample defines is None."""
    results, wrong = outcomes.results, ~outcomes.right
    gaps = [b.samples * abs(b.accuracy - b.confidence) for b in reliability(outcomes).values()]
    return {
        "samples": len(outcomes),
        "references": len(outcomes.references),
        "classes": len(np.unique(outcomes.truth[outcomes.truth >= 0])),
        "errors": int(wrong.sum()),
        "without_example": int(np.isnan(results["average_precision"]).sum()),
        "error_rate": _mean(wrong),
        "error_interval": wilson(int(wrong.sum()), len(wrong)),
        "nearest_neighbour_error_rate": _mean(~results["nearest_right"]),
        "mean_rank": _mean(results["rank"]),
        "top3_error_rate": _mean(~among_guesses(outcomes)),
        "precision_at_10": _mean(results["precision"]),
        "mean_average_precision": _mean(results["average_precision"]),
        "calibration_error": sum(gaps) / len(outcomes) if gaps else None,
        "irma_score": _total(results["score"]),
        "plain_irma_score": _total(results["plain_score"]),
        "unfamiliar_rate": _mean(results["unfamiliar"]),
    }


def wilson(count: float, total: float) -> list[float]:
    """The 95 % interval of a rate, which stays sound near 0 and for few samples."""
    spread = Z * math.sqrt(count * (total - count) / (total or 1) + Z**2 / 4)
    ends = [(count + Z**2 / 2 + side * spread) / (total + Z**2) for side in (-1, 1)]
    return [min(max(round(float(end), 12), 0.0), 1.0) for end in ends]


def confidence_bins(outcomes: Outcomes) -> NDArray[np.intp]:
    return np.minimum((outcomes.confidence * BINS).astype(np.intp), BINS - 1)


def reliability(outcomes: Outcomes) -> dict[int, Bin]:
    """The bins that hold a sample, by number."""
    bins = confidence_bins(outcomes)
    members = {number: bins == number for number in np.unique(bins).tolist()}
    confidence, right = outcomes.confidence, outcomes.right
    return {
        number: Bin(
            int(inside.sum()), float(confidence[inside].mean()), float(right[inside].mean())
        )
        for number, inside in members.items()
    }


def among_guesses(outcomes: Outcomes) -> NDArray[np.bool_]:
    """Reads the guesses and not the rank, which can be 3 for a class that was never guessed."""
    guesses = outcomes.results["guesses"][:, :, None]
    return np.asarray(((guesses == outcomes.truth[:, None]) & (guesses >= 0)).any(axis=(1, 2)))


def _mean(values: NDArray[Any]) -> float | None:
    defined = values[~np.isnan(values)]
    return float(defined.mean(dtype=np.float64)) if len(defined) else None


def _total(values: NDArray[Any]) -> float | None:
    return None if np.isnan(values).all() else round(float(np.nansum(values)), 9)
