"""Runs an experiment over a collection on request: the job behind the command, page and API."""

import time
from dataclasses import asdict
from typing import Any

from django.db.models import Min

from features.codes import Level
from features.engine.plan import Plan, Scope
from retrieval.accounts.models import User
from retrieval.archive.models import Collection
from retrieval.jobs.models import Job
from retrieval.jobs.run import REPORT_SECONDS
from retrieval.jobs.runner import Run, submit
from retrieval.pipeline.experiments import Experiment
from retrieval.pipeline.models import Failure
from retrieval.pipeline.preparation import expected_failures, prepare
from retrieval.pipeline.runner import Tally, counts

HANDLER = f"{__name__}.run_job"
#: The most failed images that a result lists.
LISTED = 1000


def submit_run(collection: Collection, experiment: Experiment, owner: User | None = None) -> Job:
    return submit(
        HANDLER,
        {"collection": collection.pk, "experiment": experiment.as_dict()},
        title=f"Running {experiment.name if owner else experiment.public_name}",
        owner=owner,
        collection=collection,
        key=f"{run_key(collection, experiment)} {owner and owner.pk}",
    )


def run_key(collection: Collection, experiment: Experiment) -> str:
    """How the keys of these jobs start, whoever owns them."""
    return f"run {collection.uuid} {experiment.plan.key}"


def run_job(run: Run, collection: int, experiment: dict[str, Any]) -> dict[str, Any]:
    """While it runs, the job's result holds the counts so far."""
    tallies: dict[str, Tally] = {}
    written = float("-inf")

    def progress(done: int, total: int, stage: str) -> None:
        nonlocal written
        run.report(done, total, stage)
        if time.monotonic() - written >= REPORT_SECONDS:
            written = time.monotonic()
            Job.objects.filter(pk=run.job.pk, holder=run.job.holder).update(result=_so_far(tallies))

    with expected_failures():
        plan, chosen = Experiment.of(**experiment).plan, Collection.objects.get(pk=collection)
        before = _fits(chosen, plan)
        failed = prepare(chosen, plan, progress, retry=True, tallies=tallies)["failed"]
    after = _fits(chosen, plan)
    failures = Failure.objects.filter(context__key__in=tallies, image__collection=chosen)
    listed = failures.filter(image__held=False).values("image").annotate(why=Min("reason"))
    return _so_far(tallies) | {
        "refitted": [name for name, key in after.items() if before.get(name) != key],
        "failed_images": failed,
        "failed": [
            {"id": f["image"], "reason": f["why"]} for f in listed.order_by("image")[:LISTED]
        ],
    }


def _so_far(tallies: dict[str, Tally]) -> dict[str, Any]:
    nodes = [asdict(tally) | {"context": key} for key, tally in tallies.items()]
    return counts(tallies) | {"nodes": nodes}


def _fits(collection: Collection, plan: Plan) -> dict[str, str]:
    """The key of each fit with which the plan now searches."""
    if not (current := collection.preparations.filter(plan=plan.key).first()):
        return {}
    plan = plan.for_size(current.size)
    contexts = plan.contexts(current.salts[Level.LABEL])
    return {step.name: contexts[step.name].key for step in plan.in_scope(Scope.FIT)}
