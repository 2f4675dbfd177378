"""Keeps the queue in step with the labels and masks, whoever changes them."""

from typing import Any

from django.dispatch import receiver

from retrieval.archive.labels import Given
from retrieval.archive.models import VOTING
from retrieval.archive.signals import image_redrawn, relabelled
from retrieval.review.models import Prediction


@receiver(relabelled)
def update_queue(labels: dict[int, list[Given]], **_: Any) -> None:
    settled = {pk for pk, given in labels.items() if any(g.source in VOTING for g in given)}
    Prediction.objects.filter(pk__in=settled).update(waiting=False)
    # Without a basis, the next sweep makes it anew.
    Prediction.objects.filter(pk__in=labels.keys() - settled).update(waiting=True, basis="")


@receiver(image_redrawn)
def predict_again(image: int, **_: Any) -> None:
    Prediction.objects.filter(pk=image).update(basis="")
