"""Computes and stores a task's features in this process."""

from collections import Counter
from collections.abc import Generator, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any

from features.engine.executor import Values, extract
from retrieval.archive.changes import one_writer
from retrieval.archive.models import Image
from retrieval.pipeline import feature_table
from retrieval.pipeline.models import Failure
from retrieval.pipeline.tasks import Item, Task

#: Images to a transaction.
BATCH = 64


@dataclass
class Done:
    """Images that were dealt with, how many of them failed, and the calls of each step."""

    images: int = 0
    failed: int = 0
    calls: dict[str, int] = field(default_factory=dict)


def compute(
    task: Task, images: Sequence[int], isolated: bool = True
) -> Generator[Done, None, None]:
    """Yields after each batch that it has stored."""
    batch: list[Item[Values]] = []
    for items in task.each(partial(extract, task.plan, task.targets), images, isolated):
        batch += items
        if len(batch) >= BATCH:
            yield _store(task, batch)
            batch = []
    if batch:
        yield _store(task, batch)


def _store(task: Task, batch: list[Item[Values]]) -> Done:
    rows, calls, failed = [], Counter[str](), 0
    for item in batch:
        if isinstance(item.outcome, Exception):
            _record_failure(task, item)
            failed += 1
            continue
        calls.update(item.route.calls)
        for name in item.outcome.keys() - item.known.keys():
            rows.append((task.ids[name], item.image.pk, item.outcome[name]))
    feature_table.save(rows, {item.image.pk: item.image.digest for item in batch})
    return Done(len(batch), failed, calls)


def _record_failure(task: Task, item: Item[Any]) -> None:
    failures = [
        Failure(context_id=task.ids[name], image=item.image, reason=str(item.outcome))
        for name in task.targets
        if name not in item.known
    ]
    with one_writer():
        if Image.objects.filter(pk=item.image.pk, digest=item.image.digest).exists():
            Failure.objects.bulk_create(failures, ignore_conflicts=True)
