"""Downloads the encoder's weights, once, as a job."""

import sys
from datetime import timedelta
from typing import Any

from django.utils import timezone

from features import encoder
from retrieval.jobs.models import UNFINISHED, Job
from retrieval.jobs.runner import JobFailed, Run, run_now, submit
from retrieval.pipeline.experiments import UnknownExperiment, find
from retrieval.pipeline.preparation import prepare_defaults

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
    return submit(f"{__name__}.download_job", {}, title="Downloading the encoder", key=KEY)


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


def download_job(run: Run) -> dict[str, Any]:
    try:
        encoder.fetch(lambda done, total: run.report(done >> 20, total >> 20, "Megabytes"))
    except encoder.EncoderUnavailable as error:
        raise JobFailed(str(error)) from None
    prepare_defaults()
    return {}
