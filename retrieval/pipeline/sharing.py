"""Spreads a long computation of features over all workers."""

import time
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import closing
from dataclasses import asdict
from typing import Any

from features.engine import replay
from retrieval.jobs.runner import JobFailed, Run
from retrieval.jobs.shares import share_out
from retrieval.pipeline.computing import BATCH, Done, compute
from retrieval.pipeline.contexts import Stored
from retrieval.pipeline.models import Fit
from retrieval.pipeline.tasks import Task

HANDLER = f"{__name__}.share_job"
#: A share is about this much work, so that handing it over costs little,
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
        elif (seconds := time.monotonic() - started) >= SECONDS / 8:
            size = max(round((finished - BATCH) * SECONDS / seconds), 1)
            if len(images) - finished >= FEWEST * size:
                alone.close()
                yield from _share(task, images[finished:], size, watch)


def _share(task: Task, images: list[int], size: int, watch: Callable[[], None]) -> Iterator[Done]:
    parts = list(_tapering(images, max(size, -(-len(images) // MOST))))
    common = {"targets": task.targets, "keys": {k: c.key for k, c in task.contexts.items()}}
    shares = [common | {"images": part} for part in parts]
    with closing(
        share_out(HANDLER, shares, f"Computing {', '.join(task.targets)}", watch)
    ) as ended:
        for at, result in ended:
            # A share that failed or was cancelled elsewhere is done here after all.
            yield from [Done(**result)] if result else compute(task, parts[at])


def _tapering(images: list[int], size: int) -> Iterator[list[int]]:
    """The last parts are small, so that all workers end at about the same time."""
    start = 0
    while (left := len(images) - start) > 0:
        count = min(size, max(left // 6, size // 8, 1))
        yield images[start : start + count]
        start += count


def share_job(
    run: Run, targets: list[str], keys: dict[str, str], images: list[int]
) -> dict[str, Any]:
    stored = Stored.with_keys(keys.values())
    if not stored.contexts.keys() >= {*keys.values()}:
        raise JobFailed("Its contexts were pruned.")
    task = Task.restored(targets, keys, stored, Fit.objects.all())
    # What this worker lacks is not the images' fault.
    for name in task.contexts.keys() - {*task.plan.steps, *task.fits}:
        if obstacle := replay.obstacle(task.contexts[name]):
            raise JobFailed(obstacle)
        return {}  # A deletion has removed the fit. The job that asked still has it in memory.
    count, failed, calls = 0, 0, Counter[str]()
    for done in compute(task, images):
        count, failed = count + done.images, failed + done.failed
        calls.update(done.calls)
        run.report(count, len(images))
    return asdict(Done(count, failed, dict(calls)))
