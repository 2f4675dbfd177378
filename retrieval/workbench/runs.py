"""Starts an experiment's run for a request, and reads its progress node by node."""

from dataclasses import dataclass
from typing import Any, cast

from django.db.models import QuerySet
from django.http import HttpRequest
from django.shortcuts import get_object_or_404
from rest_framework.exceptions import ValidationError

from features.engine.network import NetworkError
from features.engine.plan import Scope
from retrieval.accounts.models import User
from retrieval.accounts.roles import Role, has_role
from retrieval.archive.collections import chosen_collection
from retrieval.archive.models import Collection
from retrieval.jobs.models import Job
from retrieval.pipeline.experiments import Experiment, UnknownExperiment, find
from retrieval.pipeline.jobs import HANDLER, submit_run


@dataclass(frozen=True)
class NodeProgress:
    name: str
    method: str
    #: ``pipeline.runner.Tally`` and its ``context``, for a per-image node that was reached.
    tally: dict[str, Any] | None
    #: For any other node, in words.
    state: str

    @property
    def done(self) -> int:
        return (
            sum(self.tally[kind] for kind in ("computed", "reused", "failed")) if self.tally else 0
        )


def start(request: HttpRequest, experiment: str, collection: str) -> Job:
    """Raises DRF's ValidationError."""
    try:
        found = find(experiment, request)
    except UnknownExperiment as error:
        raise ValidationError({"experiment": [str(error)]}) from None
    if found.obstacle:
        raise ValidationError({"experiment": [found.obstacle]})
    if not (chosen := chosen_collection(request, collection)[0]):
        raise ValidationError({"collection": ["There is no collection yet."]})
    off = found.plan.by_region and not chosen.preparations.filter(plan=found.plan.key).exists()
    if off and not has_role(request, Role.ADMIN):
        raise ValidationError({"experiment": ["Only an admin can turn on the search by region."]})
    return submit_run(chosen, found, cast(User, request.user))


def runs_on(request: HttpRequest, collections: list[int]) -> QuerySet[Job]:
    """The user's runs on these collections, which they must be allowed to see."""
    jobs = Job.objects.listed_for(request)
    return jobs.filter(handler=HANDLER, arguments__collection__in=collections)


def visible_runs(request: HttpRequest) -> QuerySet[Job]:
    return runs_on(request, [each.pk for each in Collection.objects.visible_to(request)])


def run_page(request: HttpRequest, pk: int) -> dict[str, Any]:
    job = get_object_or_404(visible_runs(request), pk=pk)
    collection = Collection.objects.get(pk=job.arguments["collection"])
    try:
        plan = Experiment.of(**job.arguments["experiment"]).plan.for_size(collection.images.count())
        steps = list(plan.steps.values())
    except NetworkError:  # One of its methods was removed since.
        steps = []
    tallies = {tally["node"]: tally for tally in job.result.get("nodes", [])}
    nodes = [
        NodeProgress(
            step.name, step.method.name, tallies.get(step.name), _state(job, step.scope, step.name)
        )
        for step in steps
    ]
    return {"job": job, "collection": collection, "nodes": nodes}


def _state(job: Job, scope: Scope, name: str) -> str:
    if scope is Scope.QUERY:
        return "runs with each query"
    if job.state == Job.State.DONE:
        fit = "fitted" if name in job.result["refitted"] else "fit reused"
        return {Scope.FIT: fit, Scope.REFERENCES: "indexed"}.get(scope, "runs with each query")
    if job.finished:
        return "stopped"
    stage = {Scope.FIT: "Fitting", Scope.REFERENCES: "Indexing"}.get(scope)
    return stage.lower() if stage and job.stage.startswith(stage) else "waiting"
