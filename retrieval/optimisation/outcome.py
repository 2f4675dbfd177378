"""A grid search in words and plots, for the page and the command."""

from typing import Any

from features.evaluation.grid import Grid, Point
from retrieval.optimisation.models import Optimisation
from retrieval.optimisation.plots import Series, line_plot

#: How many of the best points a page lists.
LISTED = 20


def setting(study: Optimisation) -> str:
    """What it chooses on and reports on."""
    trial, same = study.trial, study.collection == study.test_collection
    if same and not trial.split:
        return (
            f"With no split to report on, the collection {study.collection} is halved by patient, "
            f"with seed {study.seed}. One half chooses. The other is classified by it and reported."
        )
    choosing = " + ".join(study.choose_on) or ("the other images" if same else "all images")
    references = " + ".join(trial.reference_split) or "all images that are not reported on"
    return (
        f"Chooses on {study.collection} ({choosing}) and reports on {study.test_collection} "
        f"({' + '.join(trial.split) or 'all images'}). The references are {references}."
    )


def verdict(study: Optimisation) -> str:
    result = study.result
    chance = "may well be" if result["p_value"] >= 0.05 else "is unlikely to be"
    return (
        f"Of the reported images, the winner gains {result['gained']} and loses {result['lost']}. "
        f"That {chance} chance (McNemar's test, p = {result['p_value']:.2g})."
    )


def caveats(study: Optimisation) -> list[str]:
    result, found = study.result, []
    if result["winner"]["error_rate"] >= result["baseline"]["error_rate"]:
        found.append("No point of the grid beats the baseline on the images that choose.")
    if failures := [point["failure"] for point in result["points"] if "failure" in point]:
        found.append(f"Points that could not be run: {len(failures)}. {failures[0]}")
    if withheld := result["withheld"]:
        found.append(f"Images left out as a reported image's copy or of its patient: {withheld}.")
    return found


def rivals(study: Optimisation) -> list[dict[str, Any]]:
    """The baseline and the winner, each with its values in the order of the grid's titles."""
    return [{"name": name, **_row(study, study.result[name])} for name in ("baseline", "winner")]


def overview(study: Optimisation) -> dict[str, Any]:
    """The context of a finished search's page."""
    titles = Grid(**study.grid).titles()
    ran = [point for point in study.result["points"] if point["error_rate"] is not None]
    best = sorted(ran, key=lambda point: point["error_rate"])[:LISTED]
    return {
        "titles": titles.values(),
        "rivals": rivals(study),
        "verdict": verdict(study),
        "caveats": caveats(study),
        "plots": [_plot(study, ran, key, title) for key, title in titles.items()],
        "best": [_row(study, point) for point in best],
    }


def _row(study: Optimisation, point: dict[str, Any]) -> dict[str, Any]:
    values: Point = point["settings"]
    cells = [values[key] for key in Grid(**study.grid).titles()]
    shown = [f"{v:g}" if isinstance(v, float) else "none" if v is None else str(v) for v in cells]
    return point | {"cells": shown}


def _plot(study: Optimisation, ran: list[Any], key: str, title: str) -> dict[str, Any]:
    def mark(point: dict[str, Any]) -> tuple[Any, float]:
        return point["settings"][key], 100 * point["error_rate"]

    every, lowest = list(map(mark, ran)), dict[Any, float]()
    for value, error in every:
        lowest[value] = min(error, lowest.get(value, error))
    baseline = 100 * study.result["baseline"]["error_rate"]
    series = [
        *([Series("every point", every, "cloud")] if len(every) > len(lowest) else []),
        Series("baseline", [(value, baseline) for value in lowest], "level"),
        Series("lowest", list(lowest.items())),
        Series("winner", [mark(study.result["winner"])], "winner"),
    ]
    return line_plot(f"Error against {title}", title, "error, %", series)
