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
from features.errors import UserError
from features.evaluation.comparison import Comparison
from features.evaluation.evaluator import Evaluator
from features.evaluation.grid import Grid, Point, read_grid, setting_of
from features.evaluation.metrics import summary
from features.evaluation.optimiser import Errors, half, winner
from features.evaluation.optimiser import search as count_errors
from features.evaluation.scratch import Scratch
from retrieval.archive.models import Collection
from retrieval.evaluation.models import Optimisation
from retrieval.evaluation.options import read_experiment, read_parameters, read_protocol
from retrieval.evaluation.plots import Series, line_plot
from retrieval.evaluation.protocol import Protocol, check_samples, without_deleted
from retrieval.jobs.runner import Run
from retrieval.pipeline.copies import copies_of_images
from retrieval.pipeline.experiments import find, origin_of, save_experiment, saved_experiments
from retrieval.pipeline.preparation import computable
from retrieval.pipeline.roster import Roster
from retrieval.pipeline.runner import Progress
from retrieval.pipeline.store import DatabaseStore

#: How many of the best points a page lists.
LISTED = 20


def start(given: Mapping[str, Any], request: HttpRequest | None = None) -> Optimisation:
    """Queues a grid search. ``given`` holds ``GridSearchOptions``."""
    protocol = read_protocol({**given, "split": given.get("report_on")}, request)
    choose_on = read_protocol({**given, "split": given.get("choose_on")}, request).split
    parameters = read_parameters(given.get("set") or ())
    baseline = read_experiment(given, protocol, parameters, request)
    axes, weights = given.get("grid") or (), given.get("weights") or ""
    grid = read_grid(baseline.network, axes, weights, settings.IRMA_MAX_GRID_POINTS)
    if given.get("save"):
        with transaction.atomic():  # A bad name is refused now, and not after the search.
            _save(given["save"], baseline.network, {}, "", request)
            transaction.set_rollback(True)
    protocol, choose_on = with_default_splits(protocol, choose_on)
    seed = given.get("seed") or 0
    if not 0 <= seed < 2**31:
        raise UserError(f"The seed must be from 0 to {2**31 - 1}.")
    Division.of(protocol, choose_on, seed)
    return Optimisation.queue(
        "grid-search",
        protocol,
        request,
        experiment=baseline.name,
        network=baseline.network.as_dict(),
        parameters=parameters,
        grid=vars(grid),
        choose_on=choose_on,
        seed=seed,
        **origin_of(baseline),
    )


def with_default_splits(
    protocol: Protocol, choose_on: Sequence[str]
) -> tuple[Protocol, Sequence[str]]:
    """Report on ``test`` and choose on ``development``, where the collection has them."""
    if protocol.collection != protocol.test_collection:
        return protocol, choose_on
    known = set(protocol.collection.images.values_list("split", flat=True).distinct())
    report_on = protocol.split
    if not report_on and "test" in known and "test" not in choose_on and len(known) > 1:
        report_on = ["test"]
    if not choose_on and report_on and "development" in known - {*report_on}:
        choose_on = ["development"]
    if not report_on and (choose_on or protocol.reference_split):
        raise UserError("Name the split to report on as well.")
    if shared := {*report_on} & {*choose_on, *protocol.reference_split}:
        raise UserError(
            f"The split {min(shared)} is reported on, so it cannot take part in choosing."
        )
    return replace(protocol, split=report_on), choose_on


@dataclass(frozen=True, eq=False)
class Division:
    """Divides the images into those that choose the winner and those that are reported on.

    The reported images, their copies and their patients' other images have no part in the choice:
    not as samples, not as references, and not in any fit.
    """

    protocol: Protocol
    choose_on: Sequence[str]
    reported: Numbers
    #: The images of the protocol's collection that may choose and vote.
    others: Numbers
    #: How many images were left out because they are related to a reported one.
    withheld: int

    @classmethod
    def of(cls, protocol: Protocol, choose_on: Sequence[str], seed: int) -> "Division":
        protocol.rosters()
        pool, reported = (
            Roster.read(protocol.collection).images,
            Roster.read(protocol.test_collection).images,
        )
        if protocol.split:
            inside = np.isin(reported.ids, _members(protocol.test_collection, protocol.split))
            reported = reported.take(np.flatnonzero(inside))
        elif protocol.collection == protocol.test_collection:
            reported = pool.take(np.flatnonzero(half(pool, seed)))
        copies = np.concatenate([reported.digests, *copies_of_images(reported.ids).values()])
        related = np.isin(pool.digests, copies) | np.isin(pool.groups, reported.groups)
        withheld = int((related & ~np.isin(pool.ids, reported.ids)).sum())
        division = cls(protocol, choose_on, reported.ids, pool.ids[~related], withheld)
        for stage, samples, purpose in (
            (division._choosing, division.others, "choose on"),
            (protocol, division.reported, "report on"),
        ):
            if not np.isin(stage.rosters()[0].images.ids, samples).any():
                raise UserError(f"No labelled image is left to {purpose}.")
        return division

    @property
    def _choosing(self) -> Protocol:
        return replace(
            self.protocol, test_collection=self.protocol.collection, split=self.choose_on
        )

    def choosing(self, plan: Plan, progress: Progress) -> Evaluator:
        return self._evaluator(self._choosing, self.others, [plan], progress)

    def reporting(self, plans: Sequence[Plan], progress: Progress) -> Evaluator:
        return self._evaluator(self.protocol, self.reported, plans, progress)

    def _evaluator(
        self, protocol: Protocol, samples: Numbers, plans: Sequence[Plan], progress: Progress
    ) -> Evaluator:
        def usable(store: DatabaseStore, roster: Roster, is_samples: bool) -> Roster:
            roster = roster.only(np.isin(roster.images.ids, samples if is_samples else self.others))
            if not len(roster.links) or not roster.labels(Level(protocol.level)).labelled.any():
                raise UserError("No labelled reference is left beside the images to report on.")
            for plan in plans:
                roster = computable(store, Model(plan.for_size(0)), roster)
            return roster

        return protocol.narrowed(usable, progress)


def _members(collection: Collection, splits: Sequence[str]) -> list[int]:
    return list(collection.images.filter(split__in=splits).values_list("pk", flat=True))


def save_winner(search: Optimisation, name: str, request: HttpRequest | None = None) -> None:
    """Saves the winner as the user's experiment. Only their own search links to it."""
    if not search.result:
        raise UserError("The search has not finished.")
    description = f"Started from {search.experiment} and optimisation {search.pk}."
    _save(
        name, Network(**search.network), search.result["winner"]["settings"], description, request
    )
    owned = request is None or search.owner_id == request.user.pk
    unclaimed = search.owner_id is None and not search.saved_as
    search.saved_as = name
    if owned or unclaimed:
        search.save(update_fields=["saved_as"])


def saved_winner(search: Optimisation, request: HttpRequest) -> str:
    """The name under which the winner was saved, while that experiment still is the winner."""
    if not search.saved_as:
        return ""
    try:
        winner = Network(**search.network).bind(search.result["winner"]["settings"])
        return search.saved_as if find(search.saved_as, request).network == winner else ""
    except NetworkError:  # It is deleted or hidden, or one of its methods was removed.
        return ""


def _save(
    name: str, network: Network, point: Point, description: str, request: HttpRequest | None
) -> None:
    author: Any = request and request.user
    if saved_experiments(None).filter(name=name).exists():
        raise UserError(f"There is an experiment named {name} already. Choose another name.")
    save_experiment(name, network, point, author, description)


def compute(job: Run, search: Optimisation) -> dict[str, Any]:
    """Searches the grid, and returns the fields to store."""
    revision = search.collection.revision
    network, grid = Network(**search.network), Grid(**search.grid)
    division = Division.of(search.protocol, search.choose_on, search.seed)
    plan, points = Plan.of(network), grid.points()
    choosing = division.choosing(plan, job.report)
    chosen_before = summary(choosing.run(plan))
    errors = _try_points(job, search, choosing, plan, revision)
    if (best := winner(network, points, errors)) is None:
        raise UserError(f"No point of the grid could be run. {errors[0]}")
    rates = [_rate(count, len(choosing.batch.samples)) for count in errors]

    tuned = Plan.of(network.bind(points[best]))
    reporting = division.reporting([plan, tuned], job.report)
    # A reported image had no part in the choice, so a deleted one is simply taken out.
    before, after = map(without_deleted, [reporting.run(plan), reporting.run(tuned)])
    if not len(after):
        raise UserError("The images to report on were deleted meanwhile.")
    comparison = Comparison.of(before, after)
    result = {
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
    return {"result": result}


def _try_points(
    job: Run, search: Optimisation, choosing: Evaluator, baseline: Plan, revision: int
) -> list[Errors]:
    """Resumes from the checkpoint, unless the collection has changed since."""
    grid = Grid(**search.grid)
    errors = job.checkpoint["errors"] if job.checkpoint.get("revision") == revision else []

    def report(checkpoint: dict[str, Any] | None = None) -> None:
        job.report(len(errors), len(grid), "Trying points", checkpoint)

    kept = {context.key for context in baseline.contexts({}).values()}
    evaluator = partial(Scratch(choosing.batch.store, report, kept).evaluator, choosing)
    for counts in count_errors(Network(**search.network), grid, evaluator, len(errors)):
        check_samples(choosing)
        errors += counts
        report({"revision": revision, "errors": errors})
    return list(errors)


def _rate(errors: Errors, samples: int) -> dict[str, Any]:
    if isinstance(errors, str):
        return {"error_rate": None, "failure": errors}
    return {"error_rate": errors / samples}


def setting(search: Optimisation) -> str:
    """Says in words which images choose and which are reported on."""
    protocol, same = search.protocol, search.collection == search.test_collection
    if same and not protocol.split:
        return (
            f"With no split to report on, the collection {search.collection} is halved by "
            f"patient, with seed {search.seed}. One half chooses. "
            "The other is classified by it and reported."
        )
    choosing = " + ".join(search.choose_on) or ("the other images" if same else "all images")
    references = " + ".join(protocol.reference_split) or "all images that are not reported on"
    return (
        f"Chooses on {search.collection} ({choosing}) and reports on {search.test_collection} "
        f"({' + '.join(protocol.split) or 'all images'}). The references are {references}."
    )


def verdict(search: Optimisation) -> str:
    result = search.result
    if not result["gained"] and not result["lost"]:
        return "Of the reported images, the winner gets the same ones right as the baseline."
    chance = "may well be" if result["p_value"] >= 0.05 else "is unlikely to be"
    return (
        f"Of the reported images, the winner gains {result['gained']} and loses {result['lost']}. "
        f"That {chance} chance (McNemar's test, p = {result['p_value']:.2g})."
    )


def caveats(search: Optimisation) -> list[str]:
    result, found = search.result, []
    if result["winner"]["error_rate"] >= result["baseline"]["error_rate"]:
        found.append("No point of the grid beats the baseline on the images that choose.")
    if failures := [point["failure"] for point in result["points"] if "failure" in point]:
        found.append(f"Points that could not be run: {len(failures)}. {failures[0]}")
    if withheld := result["withheld"]:
        found.append(f"Images left out as a reported image's copy or of its patient: {withheld}.")
    return found


def baseline_and_winner(search: Optimisation) -> list[dict[str, Any]]:
    """The baseline and the winner, each with its values in the order of the grid's titles."""
    return [{"name": name, **_row(search, search.result[name])} for name in ("baseline", "winner")]


def overview(search: Optimisation) -> dict[str, Any]:
    """The context of a finished search's page."""
    titles = Grid(**search.grid).titles()
    ran = [point for point in search.result["points"] if point["error_rate"] is not None]
    varied = [key for key in titles if len({p["settings"].get(key) for p in ran} - {None}) > 1]
    best = sorted(ran, key=lambda point: point["error_rate"])[:LISTED]
    return {
        "titles": titles.values(),
        "compared": baseline_and_winner(search),
        "verdict": verdict(search),
        "caveats": caveats(search),
        "plots": [_plot(search, ran, key, titles[key]) for key in varied],
        "best": [_row(search, point) for point in best],
    }


def _row(search: Optimisation, point: dict[str, Any]) -> dict[str, Any]:
    values: Point = point["settings"]
    cells = [values.get(key) for key in Grid(**search.grid).titles()]
    shown = [f"{v:g}" if isinstance(v, float) else "none" if v is None else str(v) for v in cells]
    return point | {"cells": shown}


def _plot(search: Optimisation, ran: list[Any], key: str, title: str) -> dict[str, Any]:
    def marks(points: list[Any]) -> list[tuple[Any, float]]:
        having = [point for point in points if key in point["settings"]]
        return [(point["settings"][key], 100 * point["error_rate"]) for point in having]

    every, lowest = marks(ran), dict[Any, float]()
    for value, error in every:
        lowest[value] = min(error, lowest.get(value, error))
    baseline = 100 * search.result["baseline"]["error_rate"]
    series = [
        *([Series("every point", every, "cloud")] if len(every) > len(lowest) else []),
        Series("baseline", [(value, baseline) for value in lowest], "level"),
        Series("lowest", list(lowest.items())),
        Series("winner", marks([search.result["winner"]]), "winner"),
    ]
    return line_plot(f"Error against {title}", title, "error, %", series)
