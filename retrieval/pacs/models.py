"""What the sources have brought. No row holds a file's name, a UID or a password."""

from typing import Any

from django.db import models
from django.utils import timezone

from retrieval.ingest.models import Entry
from retrieval.search.models import Query


class Feed(models.Model):
    """The state of a configured source."""

    key = models.CharField(max_length=60, unique=True)
    #: The sums of its imports' counts.
    counts = models.JSONField(default=dict)
    #: When it last listened, searched or looked.
    alive = models.DateTimeField(null=True)
    problem = models.TextField(blank=True)
    #: The last caller that the receiver turned away.
    refusal = models.TextField(blank=True)

    def __str__(self) -> str:
        """Its name in the file."""
        return self.key.rpartition(".")[2]

    @classmethod
    def beat(cls, key: str, problem: str = "", **fields: Any) -> None:
        state = {"alive": timezone.now(), "problem": problem, **fields}
        cls.objects.update_or_create(state, key=key)


class Arrival(models.Model):
    """A file from a source. It outlasts its image, so that the file is not read again."""

    feed = models.ForeignKey(Feed, models.CASCADE, "arrivals", db_index=False)
    #: The keyed hash of what the source knows the file by, if it could offer it again.
    mark = models.CharField(max_length=32, blank=True, db_index=True)
    #: The keyed hash of what else the source said of the file, which a correction changes.
    version = models.CharField(max_length=32, blank=True, default="")
    entry = models.OneToOneField(Entry, models.SET_NULL, null=True, related_name="+")
    #: Repeats the entry's outcome, so that the last failures are found by an index.
    failed = models.BooleanField()
    created = models.DateTimeField(auto_now_add=True)

    class Meta:
        indexes = [
            models.Index("id", condition=models.Q(failed=True), name="failed_arrivals"),
            models.Index("feed", "id", name="arrivals_by_feed"),
        ]

    def __str__(self) -> str:
        return f"arrival {self.pk}"


class OpenedFilm(models.Model):
    """The film that a link has made a query of, so that the link finds that query again."""

    query = models.OneToOneField(Query, models.CASCADE, primary_key=True, related_name="+")
    #: The keyed hash of its UIDs and of what a correction changes.
    mark = models.CharField(max_length=32, db_index=True)

    def __str__(self) -> str:
        return f"film of query {self.pk}"
