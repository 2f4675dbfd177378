"""Erases the words of deleted notes from the full-text index, now or as soon as it can be done."""

from time import sleep

from retrieval.archive.words import open_transactions, rewrite_index
from retrieval.jobs.handlers import REPORT_SECONDS, Run, handler
from retrieval.jobs.models import Job
from retrieval.jobs.runner import submit

HANDLER = "erase-words"


def erase_removed_words() -> None:
    """A rewrite keeps what open transactions may still read, so then a job repeats it."""
    if open_transactions() and not Job.objects.filter(handler=HANDLER, state=Job.State.QUEUED):
        submit(HANDLER, {}, title="Erasing the words of deleted notes")
    rewrite_index()


@handler(HANDLER)
def erasing_job(run: Run) -> None:
    # Whatever began beside one of the first may read as far back as it does.
    for _ in range(2):
        older = open_transactions()
        while older := older & open_transactions():
            run.report(0, 0, "Waiting for older transactions in the database")
            sleep(REPORT_SECONDS)
    rewrite_index()
