"""Spreads a job's work over all workers, as further jobs.

Whoever makes the shares works on them too, so they get done with no other worker at all.
"""

import time
from collections.abc import Callable, Generator, Sequence
from datetime import timedelta
from typing import Any

from django.db import transaction
from django.utils import timezone

from retrieval.jobs import leases
from retrieval.jobs.handlers import attempt, shard_names
from retrieval.jobs.models import Job, State
from retrieval.jobs.runner import submit


def run_shards(
    handler: str,
    parts: Sequence[dict[str, Any]],
    title: str,
    watch: Callable[[], None],
    key: str = "",
) -> Generator[tuple[int, dict[str, Any] | None], None, None]:
    """Runs a shard's handler with each of the ``parts`` as its arguments.

    As each ends, yields its position and its result, or None if it failed or was cancelled.
    ``watch`` is called meanwhile, and may raise to stop. With a ``key``, ``withdraw`` finds them.
    """
    with transaction.atomic():
        waiting = {
            submit(
                handler,
                part,
                title=f"{title}, part {at + 1} of {len(parts)}",
                key=key and f"{key}, part {at}",
            ).pk: at
            for at, part in enumerate(parts)
        }
    try:
        while waiting:
            watch()
            shares = Job.objects.filter(pk__in=waiting)
            states = dict(shares.values_list("pk", "state"))
            for pk in [pk for pk in waiting if states.get(pk) not in (State.QUEUED, State.RUNNING)]:
                done = shares.filter(pk=pk, state=State.DONE)
                yield waiting[pk], done.values_list("result", flat=True).first()
                shares.filter(pk=pk).delete()
                del waiting[pk]
            if queued := [pk for pk in waiting if states[pk] == State.QUEUED]:
                attempt(min(queued), lambda job: watch())
            elif waiting:
                time.sleep(0.05)
                leases.sweep()
    finally:
        Job.objects.filter(pk__in=waiting).delete()


def withdraw(key: str) -> None:
    """Stops the shares that a killed process left behind, at their next report."""
    Job.objects.filter(key__startswith=f"{key}, part ").delete()


def delete_orphans() -> None:
    """A chore: removes the shares of jobs that were killed."""
    old = Job.objects.filter(ended__lt=timezone.now() - timedelta(days=1))
    old.filter(handler__in=shard_names()).delete()
