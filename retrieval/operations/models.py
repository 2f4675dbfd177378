from django.db import models

from retrieval.archive.models import Collection


class Clearing(models.Model):
    """A collection whose fits and stored results may still hold something of deleted images."""

    collection = models.OneToOneField(Collection, models.CASCADE, related_name="+")
    #: The collection's revision just before the last deletion.
    revision = models.BigIntegerField()

    def __str__(self) -> str:
        return f"clearing {self.pk}"


class Worker(models.Model):
    """A worker process, as it last reported."""

    host = models.TextField()
    process = models.PositiveIntegerField()
    seen = models.DateTimeField()

    class Meta:
        constraints = [models.UniqueConstraint("host", "process", name="each_worker_once")]

    def __str__(self) -> str:
        return f"{self.host}, process {self.process}"
