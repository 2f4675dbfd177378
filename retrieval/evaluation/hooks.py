"""Marks the runs that may hold deleted images. They are pruned before anyone reads them."""

from typing import Any

from django.db.models import Q
from django.dispatch import receiver

from retrieval.archive.models import Collection
from retrieval.archive.signals import deleting_images
from retrieval.evaluation.models import Run


@receiver(deleting_images)
def mark_runs(collection: Collection, **_: Any) -> None:
    affected = Q(collection=collection) | Q(test_collection=collection)
    Run.objects.filter(affected, stale=False).update(stale=True)
