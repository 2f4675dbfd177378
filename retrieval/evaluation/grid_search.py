"""Grid searches: which images choose and which are reported on, the winner, and its outcome."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
from django.conf import settings
from django.db import transaction
from django.http import HttpRequest

from features.codes import Level
from features.engine.executor import Model
from features.engine.network import Network, NetworkError
from features.engine.plan import Plan
from features.engine.store import Numbers
from features.evaluation.comparison import Comparison
from features.evaluation.evaluator import Evaluator
from features.evaluation.grid import Grid, Point, read_grid, setting_of
from features.evaluation.metrics import summary
from features.evaluation.optimiser import Errors, half, search, winner
from features.evaluation.scratch import Scratch
from retrieval.archive.models import Collection
from retrieval.evaluation.jobs import carry_out
from retrieval.evaluation.models import Optimisation
from retrieval.evaluation.options import read_experiment, read_parameters, read_trial
from retrieval.evaluation.plots import Series, line_plot
from retrieval.evaluation.protocol import Protocol, Refused
from retrieval.jobs.handlers import handler
from retrieval.jobs.runner import Run
from retrieval.pipeline.experiments import origin_of, save_experiment, saved_experiments
from retrieval.pipeline.preparation import computable
from retrieval.pipeline.roster import Roster
from retrieval.pipeline.runner import Progress
from retrieval.pipeline.store import DatabaseStore


def with_default_splits(
    trial: Protocol, choose_on: Sequence[str]
) -> tuple[Protocol, Sequence[str]]:
    """Report on ``test`` and choose on ``development``, where the collection has them."""
    if trial.collection != trial.test_collection:
        return trial, choose_on
    known = set(trial.collection.images.values_list("split", flat=True).distinct())
    report_on = trial.split
    if not report_on and "test" in known and "test" not in choose_on and len(known) > 1:
        report_on = ["test"]
    if not choose_on and report_on and "development" in known - {*report_on}:
        choose_on = ["development"]
    if not report_on and (choose_on or trial.reference_split):
        raise Refused("Name the split to report on as well.")
    if shared := {*report_on} & {*choose_on, *trial.reference_split}:
        raise Refused(
            f"The split {min(shared)} is reported on, so it cannot take part in choosing."
        )
    return replace(trial, split=report_on), choose_on


@dataclass(frozen=True, eq=False)
class Division:
    """The reported images, their copies and their patients' other images have no part in the
    choice: not as samples, not as references, and not in any fit.
    """

    trial: Protocol
    choose_on: Sequence[str]
    reported: Numbers
    #: The images of the trial's collection that may choose and vote.
    others: Numbers
    #: How many more there would be, were they not related to a reported one.
    withheld: int

    @classmethod
    def of(cls, trial: Protocol, choose_on: Sequence[str], seed: int) -> "Division":
        """Raises Refused."""
        trial.rosters()
        pool, reported = (
            Roster.read(trial.collection).images,
            Roster.read(trial.test_collection).images,
        )
        if trial.split:
            inside = np.isin(reported.ids, _members(trial.test_collection, trial.split))
            reported = reported.take(np.flatnonzero(inside))
        elif trial.collection == trial.test_collection:
            reported = pool.take(np.flatnonzero(half(pool, seed)))
        related = np.isin(pool.digests, reported.digests) | np.isin(pool.groups, reported.groups)
        withheld = int((related & ~np.isin(pool.ids, reported.ids)).sum())
        division = cls(trial, choose_on, reported.ids, pool.ids[~related], withheld)
        for stage, samples, purpose in (
            (division._choosing, division.others, "choose on"),
            (trial, division.reported, "report on"),
        ):
            if not np.isin(stage.rosters()[0].images.ids, samples).any():
                raise Refused(f"No labelled image is left to {purpose}.")
        return division

    @property
    def _choosing(self) -> Protocol:
        return replace(self.trial, test_collection=self.trial.collection, split=self.choose_on)

    def choosing(self, plan: Plan, progress: Progress) -> Evaluator:
        return self._evaluator(self._choosing, self.others, [plan], progress)

    def reporting(self, plans: Sequence[Plan], progress: Progress) -> Evaluator:
        return self._evaluator(self.trial, self.reported, plans, progress)

    def _evaluator(
        self, trial: Protocol, samples: Numbers, plans: Sequence[Plan], progress: Progress
    ) -> Evaluator:
        def usable(store: DatabaseStore, roster: Roster, is_samples: bool) -> Roster:
            roster = roster.only(np.isin(roster.images.ids, samples if is_samples else self.others))
            if not len(roster.links) or not roster.labels(Level(trial.level)).labelled.any():
                raise Refused("No labelled reference is left beside the images to report on.")
            for plan in plans:
                roster = computable(store, Model(plan.for_size(0)), roster)
            return roster

        return trial.narrowed(usable, progress)


def _members(collection: Collection, splits: Sequence[str]) -> list[int]:
    return list(collection.images.filter(split__in=splits).values_list("pk", flat=True))


def start(given: Mapping[str, Any], request: HttpRequest | None = None) -> Optimisation:
    """``given`` holds the options of ``irma optimize``. Raises Refused."""
    trial = read_trial({**given, "split": given.get("report_on")}, request)
    choose_on = read_trial({**given, "split": given.get("choose_on")}, request).split
    parameters = read_parameters(given.get("set") or ())
    baseline = read_experiment(given, trial, parameters, request)
    try:
        asked = given.get("grid") or (), given.get("weights") or ""
        grid = read_grid(baseline.network, *asked, settings.IRMA_MAX_GRID_POINTS)
    except NetworkError as error:
        raise Refused(str(error)) from None
    if given.get("save"):
        with transaction.atomic():  # A bad name is refused now, and not after the search.
            _save(given["save"], baseline.network, {}, "", request)
            transaction.set_rollback(True)
    trial, choose_on = with_default_splits(trial, choose_on)
    seed = given.get("seed") or 0
    if not 0 <= seed < 2**31:
        raise Refused(f"The seed must be from 0 to {2**31 - 1}.")
    Division.of(trial, choose_on, seed)
    owner: Any = request and request.user
    return Optimisation.queue(
        "grid-search",
        trial,
        owner,
        experiment=baseline.name,
        network=baseline.network.as_dict(),
        parameters=parameters,
        grid=vars(grid),
        choose_on=choose_on,
        seed=seed,
        **origin_of(baseline),
    )


def save_winner(study: Optimisation, name: str, request: HttpRequest | None = None) -> None:
    """As an experiment of the request's user. Only its owner's is linked to it. Raises Refused."""
    if not study.result:
        raise Refused("The search has not finished.")
    description = f"{study.experiment}, with the parameters that optimisation {study.pk} chose."
    _save(name, Network(**study.network), study.result["winner"]["settings"], description, request)
    owned = request is None or study.owner_id == request.user.pk
    unclaimed = study.owner_id is None and not study.saved_as
    study.saved_as = name
    if owned or unclaimed:
        study.save(update_fields=["saved_as"])


def _save(
    name: str, network: Network, point: Point, description: str, request: HttpRequest | None
) -> None:
    author: Any = request and request.user
    if saved_experiments(None).filter(name=name).exists():
        raise Refused(f"There is an experiment named {name} already. Choose another name.")
    try:
        save_experiment(name, network, point, author, description)
    except NetworkError as error:
        raise Refused(str(error)) from None


@handler("grid-search")
def search_job(job: Run, pk: int) -> dict[str, Any]:
    return carry_out(Optimisation, pk, partial(_optimise, job))


def _optimise(job: Run, study: Optimisation) -> dict[str, Any]:
    network, grid = Network(**study.network), Grid(**study.grid)
    division = Division.of(study.trial, study.choose_on, study.seed)
    plan, points = Plan.of(network), grid.points()
    choosing = division.choosing(plan, job.report)
    chosen_before = summary(choosing.run(plan))
    errors = _search(job, study, choosing, plan)
    if (best := winner(network, points, errors)) is None:
        raise Refused(f"No point of the grid could be run. {errors[0]}")
    rates = [_rate(count, len(choosing.batch.samples)) for count in errors]

    tuned = Plan.of(network.bind(points[best]))
    reporting = division.reporting([plan, tuned], job.report)
    before, after = reporting.run(plan), reporting.run(tuned)
    comparison = Comparison.of(before, after)
    return {
        "choosing_samples": len(choosing.batch.samples),
        "withheld": division.withheld,
        "baseline": {
            "settings": {key: setting_of(network, key) for key in grid.titles()},
            "error_rate": chosen_before["error_rate"],
            "reported": summary(before),
        },
        "winner": {"settings": points[best], **rates[best], "reported": summary(after)},
        "gained": len(comparison.gained),
        "lost": len(comparison.lost),
        "p_value": comparison.p_value,
        "points": [{"settings": point, **rate} for point, rate in zip(points, rates, strict=True)],
    }


def _search(job: Run, study: Optimisation, choosing: Evaluator, baseline: Plan) -> list[Errors]:
    """Resumes from the checkpoint, unless the collection has changed since."""
    grid, revision = Grid(**study.grid), study.collection.revision
    errors = job.checkpoint["errors"] if job.checkpoint.get("revision") == revision else []

    def report(checkpoint: dict[str, Any] | None = None) -> None:
        job.report(len(errors), len(grid), "Trying points", checkpoint)

    kept = {context.key for context in baseline.contexts({}).values()}
    evaluator = partial(Scratch(choosing.batch.store, report, kept).evaluator, choosing)
    for counts in search(Network(**study.network), grid, evaluator, len(errors)):
        errors += counts
        report({"revision": revision, "errors": errors})
    return list(errors)


def _rate(errors: Errors, samples: int) -> dict[str, Any]:
    if isinstance(errors, str):
        return {"error_rate": None, "failure": errors}
    return {"error_rate": errors / samples}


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
