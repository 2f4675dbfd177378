from typing import Any

from django.conf import settings
from django.db import models
from django.dispatch import receiver

from retrieval.archive.labels import Given
from retrieval.archive.models import VOTING, Category, Collection, Image, Subject
from retrieval.archive.signals import image_redrawn, relabelled


class Prediction(models.Model):
    """An unlabelled image's place in the queue. Its predicted labels are in the archive."""

    image = models.OneToOneField(Image, models.CASCADE, primary_key=True)
    collection = models.ForeignKey(Collection, models.CASCADE, "predictions", db_index=False)
    #: Identifies the experiment, fits and mapped terms that it was made with.
    basis = models.CharField(max_length=32)
    #: The likeliest category and its likelihood. An unfamiliar image has none.
    best = models.ForeignKey(Category, models.CASCADE, "+", null=True)
    certainty = models.FloatField()
    #: False while the image has a label that votes, so that an undo brings it back at once.
    waiting = models.BooleanField(default=True)

    class Meta:
        indexes = [
            models.Index(
                "collection", "waiting", "certainty", "image", "best", name="review_queue"
            ),
            models.Index(
                "collection", "waiting", "best", "certainty", "image", name="review_groups"
            ),
        ]

    def __str__(self) -> str:
        return f"prediction for image {self.pk}"


class Sweep(models.Model):
    """The state of a collection in which its unlabelled images were last all categorised."""

    collection = models.OneToOneField(Collection, models.CASCADE, primary_key=True)
    revision = models.BigIntegerField()
    basis = models.CharField(max_length=32)

    def __str__(self) -> str:
        return f"sweep at {self.revision}"


class Proposal(models.Model):
    """Labels, findings or notes that wait for an admin."""

    image = models.ForeignKey(Image, models.CASCADE, "proposals", db_index=False)
    author = models.ForeignKey(settings.AUTH_USER_MODEL, models.CASCADE, "proposals")
    subject = models.CharField(max_length=10, choices=Subject, default=Subject.LABELS)
    #: The texts of all labels, a list of ``verdicts.Verdict``, or the text of the notes.
    value = models.JSONField()
    created = models.DateTimeField(auto_now=True)

    class Meta:
        constraints = [
            models.UniqueConstraint("image", "author", "subject", name="one_proposal_each")
        ]

    def __str__(self) -> str:
        return f"proposal {self.pk}"


@receiver(relabelled)
def update_queue(labels: dict[int, list[Given]], **_: Any) -> None:
    """Keeps the queue in step with the labels, whoever changes them."""
    settled = {pk for pk, given in labels.items() if any(g.source in VOTING for g in given)}
    Prediction.objects.filter(pk__in=settled).update(waiting=False)
    # A prediction without a basis is made again by the next job.
    Prediction.objects.filter(pk__in=labels.keys() - settled).update(waiting=True, basis="")


@receiver(image_redrawn)
def predict_again(image: int, **_: Any) -> None:
    Prediction.objects.filter(pk=image).update(basis="")
