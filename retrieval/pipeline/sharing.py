"""Spreads a long computation over all workers, as shares in the job table.

Whoever makes the shares works on them too, so they get done with no other worker at all.
"""

import time
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import asdict
from datetime import timedelta
from typing import Any

from django.db import transaction
from django.utils import timezone

from features.engine import replay
from retrieval.jobs import leases
from retrieval.jobs.models import Job, State
from retrieval.jobs.run import attempt
from retrieval.jobs.runner import JobFailed, Run, submit
from retrieval.pipeline.computing import BATCH, Done, compute
from retrieval.pipeline.contexts import Stored
from retrieval.pipeline.models import Fit
from retrieval.pipeline.tasks import Task

HANDLER = f"{__name__}.share_job"
#: A share is at least this much work, so that handing it over costs little,
SECONDS = 1.0
#: and there are so many of them. Fewer are not worth another worker's start.
FEWEST, MOST = 4, 200


def compute_shared(task: Task, images: list[int], watch: Callable[[], None]) -> Iterator[Done]:
    """Like ``compute``. It times its first batches, and shares the rest if that will take long.

    ``watch`` is called while it waits, and may raise to stop.
    """
    finished, started = 0, 0.0
    for done in (alone := compute(task, images)):
        yield done
        finished += done.images
        if not started:  # The first batch waits for the decoders to start.
            started = time.monotonic()
        elif (seconds := time.monotonic() - started) >= SECONDS / 2:
            size = max(round((finished - BATCH) * SECONDS / seconds), 1)
            if len(images) - finished >= FEWEST * size:
                alone.close()
                yield from _share(task, images[finished:], size, watch)


def _share(task: Task, images: list[int], size: int, watch: Callable[[], None]) -> Iterator[Done]:
    size = max(size, -(-len(images) // MOST))
    parts = [images[start : start + size] for start in range(0, len(images), size)]
    common = {"targets": task.targets, "keys": {k: c.key for k, c in task.contexts.items()}}
    title = f"Computing {', '.join(task.targets)}, part {{}} of {len(parts)}"
    with transaction.atomic():
        waiting = {
            submit(HANDLER, common | {"images": part}, title=title.format(number)).pk: part
            for number, part in enumerate(parts, 1)
        }
    try:
        while waiting:
            watch()
            shares = Job.objects.filter(pk__in=waiting)
            states = dict(shares.values_list("pk", "state"))
            for pk in [pk for pk in waiting if states.get(pk) not in (State.QUEUED, State.RUNNING)]:
                result = shares.filter(pk=pk, state=State.DONE).values_list("result", flat=True)
                # A share that failed or was cancelled elsewhere is done here after all.
                yield from [Done(**each) for each in result] or compute(task, waiting[pk])
                shares.filter(pk=pk).delete()
                del waiting[pk]
            # Workers take the oldest first, so the newest is the least contested.
            if queued := [pk for pk in waiting if states[pk] == State.QUEUED]:
                attempt(max(queued), lambda job: watch())
            elif waiting:
                time.sleep(0.05)
                leases.sweep()
    finally:
        Job.objects.filter(pk__in=waiting).delete()


def share_job(
    run: Run, targets: list[str], keys: dict[str, str], images: list[int]
) -> dict[str, Any]:
    stored = Stored.with_keys(keys.values())
    if not stored.contexts.keys() >= {*keys.values()}:
        raise JobFailed("Its contexts were pruned.")
    task = Task.restored(targets, keys, stored, Fit.objects.all())
    # What this worker lacks is not the images' fault.
    for name in task.contexts.keys() - {*task.plan.steps, *task.fits}:
        raise JobFailed(replay.obstacle(task.contexts[name]) or "Its fit was pruned.")
    count, failed, calls = 0, 0, Counter[str]()
    for done in compute(task, images):
        count, failed = count + done.images, failed + done.failed
        calls.update(done.calls)
        run.report(count, len(images))
    return asdict(Done(count, failed, dict(calls)))


def delete_orphans() -> None:
    """A chore: removes the shares of runs that were killed."""
    Job.objects.filter(handler=HANDLER, ended__lt=timezone.now() - timedelta(days=1)).delete()
