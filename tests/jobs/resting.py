"""Checks that a chore lets a cancelled job rest."""

from django.db.models import F

from retrieval.jobs.models import Job, State
from retrieval.jobs.runner import REST, cancel


def check_rest(chore):
    """Cancels what the chore starts, which it must start again after the rest and no sooner."""
    queued = Job.objects.filter(state=State.QUEUED)
    chore()
    cancelled = [cancel(job).handler for job in queued.all()]
    chore()
    assert cancelled
    assert not queued.exists()
    Job.objects.update(ended=F("ended") - REST)
    chore()
    assert [job.handler for job in queued.all()] == cancelled
