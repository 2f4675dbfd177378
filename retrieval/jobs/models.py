from typing import ClassVar

from django.apps import apps
from django.conf import settings
from django.core.serializers.json import DjangoJSONEncoder
from django.db import models
from django.http import HttpRequest
from django.template.defaultfilters import pluralize
from django.urls import reverse

from retrieval.accounts.roles import Role, has_role


class State(models.TextChoices):
    QUEUED = "queued", "waiting"
    RUNNING = "running", "running"
    DONE = "done", "done"
    FAILED = "failed", "failed"
    CANCELLED = "cancelled", "cancelled"


UNFINISHED = [State.QUEUED, State.RUNNING]
RESUMABLE = [State.FAILED, State.CANCELLED]
#: The counts that a finished job tells of, by their names in its result. "{s}" is the plural's.
COUNTS = {
    "found": "found",
    "imported": "image{s} imported",
    "duplicates": "already there",
    "duplicate": "already there",
    "skipped": "skipped",
    "removed": "image{s} removed",
    "redrawn": "image{s} drawn again",
    "computed": "feature{s} computed",
    "reused": "feature{s} reused",
    "categorised": "image{s} categorised",
    "unfamiliar": "unfamiliar",
    "checked": "image{s} checked",
    "suspicions": "in the quality list",
    "models": "finding{s} learned",
    "carried": "image{s} given the name",
    "images": "image{s} exported",
    "failures": "failed",
    "failed": "failed",
    "failed_images": "failed",
}


class JobManager(models.Manager["Job"]):
    def listed_for(self, request: HttpRequest) -> models.QuerySet["Job"]:
        jobs = self.watchable_by(request)
        return jobs if has_role(request, Role.ADMIN) else jobs.filter(owner=request.user.pk)

    def watchable_by(self, request: HttpRequest) -> models.QuerySet["Job"]:
        """A job on a collection is seen only by those who see the collection.

        If it has no owner, any of them may be waiting for it. A job with neither an owner nor a
        collection is for admins only.
        """
        jobs = self.select_related("owner").defer("arguments", "checkpoint")
        if has_role(request, Role.ADMIN):
            return jobs
        collections = apps.get_model("archive", "Collection").objects.visible_to(request)
        mine, seen = models.Q(owner=request.user.pk), models.Q(collection__in=collections)
        return jobs.filter(mine & models.Q(collection=None) | seen & (mine | models.Q(owner=None)))


class Job(models.Model):
    """Long work. The row holds its whole state, and a broker's message only wakes a worker.

    ``title`` and ``stage`` are shown to anyone who may watch, so they never hold a file's name.
    """

    State = State

    handler = models.CharField(max_length=200)
    arguments = models.JSONField(default=dict, encoder=DjangoJSONEncoder)
    title = models.TextField()
    owner = models.ForeignKey(
        settings.AUTH_USER_MODEL, models.SET_NULL, null=True, blank=True, related_name="jobs"
    )
    #: The collection that it works on, whose access it inherits.
    collection = models.ForeignKey(
        "archive.Collection", models.SET_NULL, null=True, blank=True, related_name="jobs"
    )
    key = models.TextField(blank=True)
    link = models.TextField(blank=True, help_text="The page that shows the outcome.")

    state = models.CharField(max_length=10, choices=State, default=State.QUEUED, db_index=True)
    cancelling = models.BooleanField(default=False)
    holder = models.CharField(max_length=32, blank=True)
    lease_expires = models.DateTimeField(null=True, blank=True)
    attempts = models.PositiveIntegerField(default=0, help_text="Since the last checkpoint.")

    stage = models.TextField(blank=True)
    done = models.BigIntegerField(default=0)
    total = models.BigIntegerField(default=0, help_text="0 while unknown.")
    seconds_left = models.FloatField(null=True, blank=True)
    checkpoint = models.JSONField(default=dict, encoder=DjangoJSONEncoder)
    result = models.JSONField(default=dict, encoder=DjangoJSONEncoder)
    error = models.TextField(blank=True)

    created = models.DateTimeField(auto_now_add=True)
    ended = models.DateTimeField(null=True, blank=True)

    objects: ClassVar[JobManager] = JobManager()

    class Meta:
        ordering = ["-id"]
        constraints = [
            models.UniqueConstraint(
                fields=["key"],
                condition=models.Q(state__in=UNFINISHED) & ~models.Q(key=""),
                name="one_unfinished_job_per_key",
            )
        ]

    def __str__(self) -> str:
        return self.title

    def get_absolute_url(self) -> str:
        return reverse("job", args=[self.pk])

    @property
    def finished(self) -> bool:
        return self.state not in UNFINISHED

    @property
    def resumable(self) -> bool:
        return self.state in RESUMABLE

    @property
    def progress(self) -> str:
        """Such as "Reading images, 120 of 4,000, about 2 min left", and at the end its outcome."""
        if self.state == State.DONE:
            return self._outcome()
        count = f"{self.done:,} of {self.total:,}" if self.total else f"{self.done or ''}"
        left = "" if self.seconds_left is None else f"about {_duration(self.seconds_left)} left"
        return ", ".join(filter(None, [self.stage, count, left]))

    def _outcome(self) -> str:
        counts = [
            f"{count:,} {words.format(s=pluralize(count))}"
            for name, words in COUNTS.items()
            if type(count := self.result.get(name)) is int and count
        ]
        seconds = ((self.ended or self.created) - self.created).total_seconds()
        return f"{', '.join(counts) or 'Finished'}; it took {_duration(seconds)}"

    def is_watchable_by(self, request: HttpRequest) -> bool:
        return Job.objects.watchable_by(request).filter(pk=self.pk).exists()

    def is_controlled_by(self, request: HttpRequest) -> bool:
        """Who may cancel, resume and read the error. The owner's weaker tokens may not."""
        if has_role(request, Role.ADMIN):
            return True
        owner = self.owner
        return owner is not None and owner == request.user and has_role(request, Role(owner.role))


def _duration(seconds: float) -> str:
    if seconds < 90:
        return f"{max(seconds, 1):.0f} s"
    if seconds < 90 * 60:
        return f"{seconds / 60:.0f} min"
    return f"{seconds / 3600:.1f} h"
