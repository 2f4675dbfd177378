"""Starts, follows and stops jobs."""

import sys
import time
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from datetime import timedelta
from typing import Any

from django.conf import settings
from django.core.management import CommandError
from django.db import IntegrityError, transaction
from django.db.models import Model
from django.utils import timezone

from retrieval.accounts.models import User
from retrieval.jobs import leases
from retrieval.jobs.handlers import REPORT_SECONDS, Cancelled, Run, Watcher, attempt
from retrieval.jobs.models import RESUMABLE, UNFINISHED, Job, State

__all__ = ["Cancelled", "Run", "cancel", "finish", "resting", "resume", "run_now", "submit"]

#: Without a terminal, progress is printed as a line this often.
LINE_SECONDS = 5
#: A chore waits this long before it starts again what has failed or was cancelled.
REST = timedelta(minutes=5)


def submit(
    handler: str,
    arguments: dict[str, Any],
    *,
    title: str,
    owner: User | None = None,
    collection: Model | None = None,
    key: str = "",
    link: str = "",
) -> Job:
    """Queues a job, unless an unfinished one has the same ``key``: then that one is returned.

    Only those who see its ``collection`` see the job. Without one, only its owner and admins do.
    """
    if twin := _unfinished(key):
        return twin
    job = Job(handler=handler, arguments=arguments, title=title, owner=owner, key=key, link=link)
    job.collection_id = collection.pk if collection else None
    try:
        with transaction.atomic():
            job.save()
    except IntegrityError:
        if twin := _unfinished(key):
            return twin
        raise
    _announce(job)
    return job


def run_now(job: Job) -> Job:
    """Runs a job in this process, or waits for the process that already runs it."""
    with progress_on_stderr(job.title) as show:
        while True:
            leases.sweep()
            job.refresh_from_db()
            if job.finished:
                return job
            if job.state == State.QUEUED:
                attempt(job.pk, show)
            else:
                show(job)
                time.sleep(REPORT_SECONDS)


def finish(job: Job) -> Job:
    """``run_now`` for a command. Raises CommandError unless the job gets done."""
    if run_now(job).state != State.DONE:
        raise CommandError(job.error or "It was cancelled.")
    return job


def cancel(job: Job) -> Job:
    """A queued job stops at once, and a running one at its next report. Its work is kept."""
    row = Job.objects.filter(pk=job.pk)
    if not leases.release(row.filter(state=State.QUEUED), State.CANCELLED):
        row.filter(state=State.RUNNING).update(cancelling=True)
        leases.sweep()
    job.refresh_from_db()
    return job


def resume(job: Job) -> Job:
    """Queues a cancelled or failed job again, or returns the one that has taken its key."""
    row = Job.objects.filter(pk=job.pk, state__in=RESUMABLE)
    try:
        with transaction.atomic():
            if leases.release(row, State.QUEUED, attempts=0, error=""):
                _announce(job)
    except IntegrityError:
        return _unfinished(job.key) or resume(job)
    job.refresh_from_db()
    return job


def resting(rest: timedelta = REST, **which: str) -> Job | None:
    """The latest job with this ``key`` or ``handler``, if it failed or was cancelled lately.

    Chores ask first, so that cancelling has an effect and a lasting fault does not flood the list.
    """
    jobs = Job.objects.filter(**which)
    stopped = jobs.filter(state__in=RESUMABLE, ended__gt=timezone.now() - rest).first()
    return None if stopped is None or jobs.filter(pk__gt=stopped.pk).exists() else stopped


def _unfinished(key: str) -> Job | None:
    return Job.objects.filter(key=key, state__in=UNFINISHED).first() if key else None


def _announce(job: Job) -> None:
    """Tells Redis workers of the job at once, so that they need not wait for their next poll."""
    if settings.REDIS_URL:
        from retrieval.jobs.worker import send

        transaction.on_commit(lambda: send(job.pk))


def progress_on_stderr(title: str) -> AbstractContextManager[Watcher]:
    """Gives a function that shows a job's progress: as a bar on a terminal, or as lines."""
    return _bar(title) if sys.stderr.isatty() else _lines(title)


@contextmanager
def _bar(title: str) -> Iterator[Watcher]:
    from rich.console import Console
    from rich.progress import BarColumn, Progress, TextColumn

    with Progress(
        TextColumn("{task.description}", markup=False),
        BarColumn(20),
        TextColumn("{task.fields[text]}", markup=False),
        console=Console(stderr=True),
        transient=True,
        redirect_stdout=False,
    ) as bar:
        task = bar.add_task(title, total=None, text="")
        yield lambda job: bar.update(
            task, completed=job.done, total=job.total or None, text=job.progress
        )


@contextmanager
def _lines(title: str) -> Iterator[Watcher]:
    printed = float("-inf")

    def show(job: Job) -> None:
        nonlocal printed
        if job.progress and time.monotonic() - printed >= LINE_SECONDS:
            printed = time.monotonic()
            print(f"{title}: {job.progress}", file=sys.stderr, flush=True)

    yield show
