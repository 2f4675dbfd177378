"""The jobs that run an experiment over a collection and download the encoder."""

import sys
import time
from dataclasses import asdict
from datetime import timedelta
from typing import Any

from django.db.models import Min
from django.utils import timezone

from features import encoder
from features.codes import Level
from features.engine.plan import Plan, Scope
from features.errors import UserError
from retrieval.accounts.models import User
from retrieval.archive.models import Collection
from retrieval.jobs.handlers import REPORT_SECONDS, handler
from retrieval.jobs.models import UNFINISHED, Job
from retrieval.jobs.runner import Run, run_now, submit
from retrieval.pipeline.experiments import Experiment, UnknownExperiment, find
from retrieval.pipeline.models import Failure
from retrieval.pipeline.preparation import expected_failures, prepare, prepare_defaults
from retrieval.pipeline.runner import Tally, counts

HANDLER = "run-experiment"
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


@handler("run-experiment")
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


KEY = "download the encoder"
#: A machine without internet access is not held up again for this long, unless someone asks.
RETRY = timedelta(days=1)


def submit_download(asked: bool = False) -> Job | None:
    """Also a chore. There is no job where nothing is to be downloaded."""
    if not encoder.downloadable():
        return None
    failed = Job.objects.filter(key=KEY, state=Job.State.FAILED, ended__gt=timezone.now() - RETRY)
    if not asked and failed.exists():
        return None
    return submit("download-encoder", {}, title="Downloading the encoder", key=KEY)


def download_for_command(experiment: str | None = None) -> None:
    """In the foreground: if the named experiment needs the weights, or else if they are due."""
    try:
        needed = experiment is None or find(experiment).obstacle
    except UnknownExperiment:
        return
    job = submit_download(asked=experiment is not None) if needed else None
    if job and run_now(job).error and experiment is None:
        print(f"The default experiment stays icons. {job.error}", file=sys.stderr)


def why_missing() -> str:
    """Why ``best`` cannot run here and what to do about it, or ""."""
    obstacle = find("best").obstacle
    waiting = Job.objects.filter(key=KEY, state__in=UNFINISHED)
    return "It is being downloaded." if obstacle and waiting.exists() else obstacle


@handler("download-encoder")
def download_job(run: Run) -> dict[str, Any]:
    try:
        encoder.fetch(lambda done, total: run.report(done >> 20, total >> 20, "Megabytes"))
    except encoder.EncoderUnavailable as error:
        raise UserError(str(error)) from None
    prepare_defaults()
    return {}


# TODO: move the handlers here.
for _name in ["matrix_shards", "runner", "preparation", "redraw"]:
    __import__(f"retrieval.pipeline.{_name}")
