"""Starts grid searches, carries them out and saves their winners."""

from collections.abc import Mapping
from functools import partial
from typing import Any

from django.conf import settings
from django.db import transaction
from django.http import HttpRequest

from features.engine.network import Network, NetworkError
from features.engine.plan import Plan
from features.evaluation.comparison import Comparison
from features.evaluation.evaluator import Evaluator
from features.evaluation.grid import Grid, Point, read_grid, setting_of
from features.evaluation.metrics import summary
from features.evaluation.optimiser import Errors, search, winner
from features.evaluation.scratch import Scratch
from retrieval.evaluation.choices import read_experiment, read_parameters, read_trial
from retrieval.evaluation.trial import Refused
from retrieval.jobs.runner import Run
from retrieval.optimisation.division import Division, with_default_splits
from retrieval.optimisation.handling import carry_out
from retrieval.optimisation.models import Optimisation
from retrieval.pipeline.experiments import (
    origin_of,
    save_experiment,
    saved_experiments,
)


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
        f"{__name__}.search_job",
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
