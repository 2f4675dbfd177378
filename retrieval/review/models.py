import uuid
from typing import Any

from django.conf import settings
from django.db import models
from django.db.models import Q
from django.dispatch import receiver

from retrieval.archive.findings import flipped
from retrieval.archive.labels import Given
from retrieval.archive.models import VOTING, Category, Collection, Image, Subject
from retrieval.archive.signals import deleting_images, image_flipped, image_redrawn, relabelled


class Prediction(models.Model):
    """An unlabelled image's place in the queue. Its predicted labels are in the archive."""

    image = models.OneToOneField(Image, models.CASCADE, primary_key=True)
    collection = models.ForeignKey(Collection, models.CASCADE, "predictions", db_index=False)
    #: Identifies the experiment, fits, labels and mapped terms that it was made with.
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


class QualityCheck(models.Model):
    """When a collection's quality checks were fitted, and how far they have got."""

    collection = models.OneToOneField(Collection, models.CASCADE, primary_key=True)
    #: Identifies the version of the checks and the features that they read.
    basis = models.CharField(max_length=32)
    uuid = models.UUIDField(default=uuid.uuid4)
    #: The collection's revision and number of images when it was fitted.
    fitted = models.BigIntegerField()
    size = models.PositiveIntegerField()
    #: Until then no chore fits it again, so that fitting takes a small share of a worker's time.
    rests_until = models.DateTimeField()
    #: While all images are being checked with a new fit, the id of the last one that has been.
    position = models.BigIntegerField(null=True, default=0)
    #: The changes up to this revision have been checked.
    revision = models.BigIntegerField()

    def __str__(self) -> str:
        return f"quality check at {self.revision}"


class QualityFit(models.Model):
    """It has a row of its own, as SQLite rewrites all of a row's megabytes at each change."""

    state = models.OneToOneField(
        QualityCheck, models.CASCADE, primary_key=True, related_name="stored"
    )
    #: As ``encoding.pack_fit`` writes it. Processes keep it in memory under the state's ``uuid``.
    value = models.BinaryField()

    def __str__(self) -> str:
        return f"quality fit {self.pk}"


class Suspicion(models.Model):
    """An entry of the quality list. One that comes to say something else gets a new id."""

    collection = models.ForeignKey(Collection, models.CASCADE, "suspicions")
    image = models.ForeignKey(Image, models.CASCADE, "suspicions", db_index=False)
    #: A ``SuspicionKind``.
    kind = models.CharField(max_length=20)
    score = models.FloatField()
    #: The view or the body part that the image is filed under, and the one that it looks like.
    stated = models.TextField(blank=True)
    likely = models.TextField(blank=True)
    #: A film of the patient, view or body part that the image is filed under.
    against = models.ForeignKey(Image, models.CASCADE, "+", null=True)
    #: A film of the patient, view or body part that it looks like, or the film that it copies.
    other = models.ForeignKey(Image, models.CASCADE, "+", null=True)
    #: A hash of what it doubts, from ``quality.suspicions.claims_of``.
    claim = models.CharField(max_length=32)
    #: The same with the patients of the films that it refers to.
    basis = models.CharField(max_length=32)
    #: False once it is corrected or vouched for, so that an undo brings it back at once.
    waiting = models.BooleanField(default=True)

    class Meta:
        constraints = [models.UniqueConstraint("image", "kind", name="each_suspicion_once")]

    def __str__(self) -> str:
        return f"{self.kind} on image {self.image_id}"


class KeptCopy(models.Model):
    """An image whose duplicates were held or deleted, because it was to stay."""

    image = models.OneToOneField(Image, models.CASCADE, primary_key=True, related_name="+")

    def __str__(self) -> str:
        return f"kept image {self.pk}"


@receiver(deleting_images)
def forget_deleted(collection: Collection, images: list[int], **_: Any) -> None:
    """The fit may have learned from them, so it goes too. A chore makes another."""
    named = Q(image__in=images) | Q(other__in=images) | Q(against__in=images)
    Suspicion.objects.filter(named).delete()
    QualityCheck.objects.filter(collection=collection).delete()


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


@receiver(image_flipped)
def flip_proposals(image: int, **_: Any) -> None:
    for proposal in Proposal.objects.filter(image=image, subject=Subject.FINDINGS):
        verdicts = [(name, said, drawn and flipped(drawn)) for name, said, drawn in proposal.value]
        Proposal.objects.filter(pk=proposal.pk).update(value=verdicts)
