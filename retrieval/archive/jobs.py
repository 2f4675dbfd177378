"""Erases the words of deleted notes from the full-text index, now or as soon as it can be done."""

from time import sleep

from retrieval.archive.words import moment, rewrite_index
from retrieval.jobs.handlers import Run, handler
from retrieval.jobs.models import UNFINISHED, Job, State
from retrieval.jobs.runner import resting, submit

HANDLER = "erase-words"
RETRY_SECONDS = 1


def erase_removed_words() -> None:
    if not rewrite_index(moment()):
        _submit()


def unfinished_erasing() -> Job | None:
    """The latest job, unless it is done."""
    last = Job.objects.filter(handler=HANDLER).order_by("pk").last()
    return None if last is None or last.state == State.DONE else last


def repeat_after_rest() -> None:
    """A chore."""
    if (job := unfinished_erasing()) and job.resumable and not resting(handler=HANDLER):
        _submit()


@handler(HANDLER)
def erasing_job(run: Run) -> None:
    """It leaves the work to a later job of its kind, so that only one waits."""
    later = Job.objects.filter(handler=HANDLER, state__in=UNFINISHED, pk__gt=run.job.pk)
    began = moment()
    while not later.exists() and not rewrite_index(began):
        run.report(0, 0, "Waiting for older transactions in the database")
        sleep(RETRY_SECONDS)


def _submit() -> None:
    if not Job.objects.filter(handler=HANDLER, state=State.QUEUED).exists():
        submit(HANDLER, {}, title="Erasing the words of deleted notes")
