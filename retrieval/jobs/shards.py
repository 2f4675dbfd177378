"""Cuts a job's work into shards, and runs each shard as a job that any worker can take.

The job that makes the shards works on them too, so they get done with no other worker at all.
"""

import math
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

#: Work that fills fewer shards than this is not worth starting another worker for.
FEWEST = 4


def plan_shards(count: int, *, size: int, most: int, taper: bool = False) -> list[slice]:
    """Cuts ``count`` items into shards, or into none if one process should do them all.

    A shard has ``size`` items, or more where that would give over ``most`` shards. With ``taper``,
    the last of those are cut smaller still, so that all workers end at about the same time.
    The same arguments always give the same shards.
    """
    if count < FEWEST * size:
        return []
    size = max(size, math.ceil(count / most))
    shards, start = [], 0
    while (left := count - start) > 0:
        length = min(size, max(left // 6, size // 8, 1) if taper else left)
        shards.append(slice(start, start + length))
        start += length
    return shards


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
            shards = Job.objects.filter(pk__in=waiting)
            states = dict(shards.values_list("pk", "state"))
            for pk in [pk for pk in waiting if states.get(pk) not in (State.QUEUED, State.RUNNING)]:
                done = shards.filter(pk=pk, state=State.DONE)
                yield waiting[pk], done.values_list("result", flat=True).first()
                shards.filter(pk=pk).delete()
                del waiting[pk]
            if queued := [pk for pk in waiting if states[pk] == State.QUEUED]:
                attempt(min(queued), lambda job: watch())
            elif waiting:
                time.sleep(0.05)
                leases.sweep()
    finally:
        Job.objects.filter(pk__in=waiting).delete()


def withdraw(key: str) -> None:
    """Stops the shards that a killed process left behind, at their next report."""
    Job.objects.filter(key__startswith=f"{key}, part ").delete()


def delete_orphans() -> None:
    """A chore: removes the shards of jobs that were killed."""
    old = Job.objects.filter(ended__lt=timezone.now() - timedelta(days=1))
    old.filter(handler__in=shard_names()).delete()
