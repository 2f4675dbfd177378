"""The pipeline's job handlers, and the functions that submit a run or the encoder's download."""

import sys
import time
from dataclasses import asdict
from datetime import timedelta
from typing import Any

from django.db.models import Min

from features import encoder
from features.codes import Level
from features.encoder.registry import DEFAULT
from features.engine.plan import Plan, Scope
from retrieval.accounts.models import User
from retrieval.archive.encoders import download_key, submit_encoder
from retrieval.archive.models import Collection, Image
from retrieval.jobs.handlers import REPORT_SECONDS, handler
from retrieval.jobs.models import UNFINISHED, Job
from retrieval.jobs.runner import Run, resting, run_now, submit
from retrieval.pipeline import findings, matrix_shards, runner
from retrieval.pipeline.experiments import Experiment, UnknownExperiment, find
from retrieval.pipeline.models import Failure
from retrieval.pipeline.preparation import prepare, prepare_defaults
from retrieval.pipeline.redraw import read_again
from retrieval.pipeline.runner import Tally, counts
from retrieval.pipeline.store import shard_rows

HANDLER = "run-experiment"
#: The most failed images that a result lists.
LISTED = 1000
DOWNLOAD_KEY = "download the encoder"
#: After a failed or cancelled download, the next one waits this long unless someone asks for it.
RETRY = timedelta(days=1)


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


@handler(HANDLER)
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


def submit_download(asked: bool = False) -> Job | None:
    """Also a chore. There is no job where nothing is to be downloaded."""
    if not encoder.downloadable() or (not asked and resting(RETRY, key=DOWNLOAD_KEY)):
        return None
    return submit("download-encoder", {}, title="Downloading the encoder", key=DOWNLOAD_KEY)


def submit_chosen_downloads() -> None:
    """A chore: downloads the collections' own encoders where they are missing."""
    for name in set(Collection.objects.exclude(encoder="").values_list("encoder", flat=True)):
        if not (encoder.available(name) or resting(RETRY, key=download_key(name))):
            submit_encoder(name)


def download_for_command(experiment: str | None = None) -> None:
    """Downloads in the foreground, if the named experiment needs it or a download is due."""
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
    waiting = Job.objects.filter(key=DOWNLOAD_KEY, state__in=UNFINISHED)
    return "It is being downloaded." if obstacle and waiting.exists() else obstacle


@handler("download-encoder")
def download_job(run: Run, name: str = DEFAULT) -> dict[str, Any]:
    encoder.fetch(lambda done, total: run.report(done >> 20, total >> 20, "Megabytes"), name)
    prepare_defaults()
    return {}


@handler("prepare")
def preparation_job(run: Run, collection: int, experiment: dict[str, Any]) -> dict[str, int]:
    plan = Experiment.of(**experiment).plan
    return prepare(Collection.objects.get(pk=collection), plan, run.report)


@handler(findings.HANDLER)
def findings_job(run: Run, collection: int) -> dict[str, int]:
    models = findings.prepare_findings(Collection.objects.get(pk=collection), run.report)
    return {"models": len(models.summaries) if models else 0}


@handler("redraw")
def redraw_job(run: Run) -> dict[str, int]:
    return {"redrawn": read_again(Image.objects.all(), run.report)}


@handler(runner.HANDLER, shard=True)
def feature_shard_job(run: Run, **shard: Any) -> dict[str, Any]:
    done = runner.compute_shard(run.report, **shard)
    return asdict(done) if done else {}


@handler(matrix_shards.HANDLER, shard=True)
def matrix_shard_job(run: Run, **shard: Any) -> dict[str, Any]:
    shard_rows(matrix_shards.MatrixShard(**shard), run.report)
    return {}
