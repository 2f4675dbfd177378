import uuid
from datetime import datetime, timedelta
from pathlib import Path

from django.conf import settings
from django.db import models
from django.http import HttpRequest
from django.utils import timezone

from retrieval.accounts.roles import Role, has_role
from retrieval.archive.models import Collection, Image
from retrieval.jobs.models import Job

KEPT_FOR = timedelta(days=7)


def cohort_folder() -> Path:
    """It lies outside ``files/``, so no backup copies it."""
    return Path(settings.IRMA_DATA_DIR, "cohorts")


class CohortQuerySet(models.QuerySet["Cohort"]):
    def current(self) -> "CohortQuerySet":
        return self.filter(created__gt=timezone.now() - KEPT_FOR)

    def visible_to(self, request: HttpRequest) -> "CohortQuerySet":
        """An admin sees all. An owner must still see every collection that it draws on."""
        if has_role(request, Role.ADMIN):
            return self.current()
        hidden = Collection.objects.exclude(pk__in=Collection.objects.visible_to(request))
        return self.current().filter(owner=request.user.pk).exclude(collections__in=hidden)


class Cohort(models.Model):
    """An export of images. Its pseudonyms and date shifts are stored nowhere."""

    #: None for a command, and for a user who has been deleted.
    owner = models.ForeignKey(settings.AUTH_USER_MODEL, models.SET_NULL, "+", null=True)
    job = models.ForeignKey(Job, models.SET_NULL, "+", null=True)
    collections = models.ManyToManyField(Collection, "+")
    #: Names its file. Unlike the id, it is not used again after a restore.
    key = models.UUIDField(default=uuid.uuid4, editable=False)
    #: The values of ``CohortOptions``.
    options = models.JSONField()
    #: How many images were chosen, and later how many the ZIP has.
    images = models.PositiveIntegerField()
    #: The ids of the images that were left out because their originals could not be read.
    unreadable = models.JSONField(default=list)
    #: Its ZIP was removed because one of its images was deleted, held or masked.
    withdrawn = models.BooleanField(default=False)
    created = models.DateTimeField(auto_now_add=True)

    objects = CohortQuerySet.as_manager()

    class Meta:
        ordering = ["-pk"]

    def __str__(self) -> str:
        return f"cohort {self.pk}"

    @property
    def path(self) -> Path:
        return cohort_folder() / f"{self.key}.zip"

    @property
    def expires(self) -> datetime:
        return self.created + KEPT_FOR

    @property
    def size(self) -> int | None:
        """The bytes of its ZIP, or None while there is none."""
        try:
            return None if self.withdrawn else self.path.stat().st_size
        except FileNotFoundError:
            return None


class CohortImage(models.Model):
    cohort = models.ForeignKey(Cohort, models.CASCADE, "members")
    image = models.ForeignKey(Image, models.CASCADE, "+")
    #: The picture that was exported. A new mask gives the image another.
    digest = models.CharField(max_length=64)

    def __str__(self) -> str:
        return f"image {self.image_id} in cohort {self.cohort_id}"
