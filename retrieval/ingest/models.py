"""Imports, and what became of each file in them."""

import uuid
from dataclasses import asdict
from pathlib import Path
from typing import Any

from django.conf import settings
from django.db import models
from django.dispatch import receiver

from retrieval.archive.models import Collection, Image
from retrieval.archive.signals import image_flipped
from retrieval.ingest.facts import Facts
from retrieval.ingest.options import ImportOptions, saved_mapping
from retrieval.jobs.models import Job


class Stage(models.TextChoices):
    PREVIEW = "preview"
    STARTED = "started"
    DONE = "done"
    UNDOING = "undoing"
    UNDONE = "undone"


class Import(models.Model):
    """Its name, options, preview and entries hold names of files: for admins only."""

    Stage = Stage

    name = models.TextField()
    chosen = models.JSONField()
    #: Names the folder of its uploads.
    uuid = models.UUIDField(default=uuid.uuid4, editable=False)
    owner = models.ForeignKey(settings.AUTH_USER_MODEL, models.SET_NULL, null=True, blank=True)
    #: Set when the import begins, so that a preview makes no collection.
    collection = models.ForeignKey(Collection, models.CASCADE, "imports", null=True, blank=True)
    stage = models.CharField(max_length=10, choices=Stage, default=Stage.PREVIEW)
    #: The job that imports, or later the one that undoes.
    job = models.ForeignKey(Job, models.SET_NULL, null=True, blank=True)
    preview = models.JSONField(default=dict)
    counts = models.JSONField(default=dict)
    #: Keyed hashes of words that name deleted patients. See ``erased_names``.
    erased_words = models.JSONField(default=list)
    created = models.DateTimeField(auto_now_add=True)

    class Meta:
        ordering = ["-id"]

    def __str__(self) -> str:
        return f"import {self.pk}"

    def get_absolute_url(self) -> str:
        """Spelled out, because reversing would make a command load every view."""
        return f"/imports/{self.pk}/"

    @property
    def options(self) -> ImportOptions:
        return ImportOptions(**self.chosen)

    @options.setter
    def options(self, options: ImportOptions) -> None:
        self.chosen = asdict(options)

    @property
    def mapping(self) -> dict[str, Any]:
        return saved_mapping(self.options, self.preview)

    @property
    def collection_name(self) -> str:
        """What its collection is called now, or will be called."""
        options, collection = self.options, self.collection
        if collection is None and options.collection_id:
            collection = Collection.objects.filter(pk=options.collection_id).first()
        return collection.name if collection else options.collection

    @property
    def uploads(self) -> Path:
        return uploads_folder() / str(self.uuid)

    @property
    def running(self) -> bool:
        return self.job is not None and not self.job.finished

    def store(self, **fields: Any) -> None:
        """Saves these fields alone, as a job and a page may hold the same row."""
        for name, value in fields.items():
            setattr(self, name, value)
        Import.objects.filter(pk=self.pk).update(**fields)


def uploads_folder() -> Path:
    return settings.IRMA_DATA_DIR / "imports"


class Outcome(models.TextChoices):
    IMPORTED = "imported"
    DUPLICATE = "duplicate"
    SKIPPED = "skipped"
    FAILED = "failed"
    IGNORED = "ignored"
    UNMATCHED = "unmatched", "unmatched label"


class Entry(models.Model):
    """What became of a file, or of an id in the label file.

    It is stored in one transaction with its image, so a resumed import can skip the file.
    """

    record = models.ForeignKey(Import, models.CASCADE, "entries", db_index=False)
    path = models.TextField()
    outcome = models.CharField(max_length=10, choices=Outcome)
    #: Why it failed, or the values of ``facts.Note`` with their particulars.
    note = models.TextField(blank=True)
    #: It was known before any image was read. Each attempt makes such entries anew.
    found_early = models.BooleanField(default=False)
    image = models.ForeignKey(Image, models.CASCADE, "+", null=True, blank=True)
    #: The image goes when the import is undone, unless another import has brought it too.
    owns = models.BooleanField(default=False)
    #: As ``facts.Facts``: what the file came with, and what its image had until then.
    brought = models.JSONField(null=True, blank=True)
    before = models.JSONField(null=True, blank=True)

    class Meta:
        verbose_name_plural = "entries"
        indexes = [models.Index("record", "outcome", name="entries_by_outcome")]

    def __str__(self) -> str:
        return f"entry {self.pk}"


class Binding(models.Model):
    """The collection that a PACS source means by the name in its configuration."""

    source = models.TextField()
    name = models.TextField()
    #: None once the collection has been deleted.
    collection = models.ForeignKey(Collection, models.SET_NULL, "+", null=True)

    class Meta:
        constraints = [models.UniqueConstraint("source", "name", name="one_binding_a_name")]

    def __str__(self) -> str:
        return f"{self.source} into {self.name}"


@receiver(image_flipped)
def flip_entries(image: int, **_: Any) -> None:
    """Undoing an import compares these outlines with the image's, and may restore them."""
    for entry in Entry.objects.filter(image=image):
        sides = entry.brought, entry.before
        entry.brought, entry.before = (side and Facts.restored(side).flipped() for side in sides)
        entry.save(update_fields=["brought", "before"])
