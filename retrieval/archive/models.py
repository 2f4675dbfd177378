"""Collections, their images, and the images' categories."""

import uuid
from collections.abc import Collection as Several
from collections.abc import Mapping
from typing import ClassVar

from django.conf import settings
from django.contrib.auth.models import Group
from django.db import models
from django.http import HttpRequest
from django.urls import reverse
from django.utils import timezone

from retrieval.accounts.models import User
from retrieval.accounts.roles import Role, has_role

DEFAULT_COLLECTION = "default"
LONGEST_FINDING = 200


class CollectionQuerySet(models.QuerySet["Collection"]):
    def visible_to(self, request: HttpRequest) -> "CollectionQuerySet":
        if has_role(request, Role.ADMIN):
            return self.all()
        granted = Collection.groups.through.objects.filter(group__user=request.user.pk)
        return self.filter(models.Q(open=True) | models.Q(pk__in=granted.values("collection")))


class Collection(models.Model):
    name = models.SlugField(unique=True, allow_unicode=True)
    description = models.CharField(max_length=200, blank=True)
    open = models.BooleanField(
        default=True, help_text="Everyone who logs in sees it. Otherwise only the groups below do."
    )
    groups = models.ManyToManyField(Group, blank=True, related_name="collections")
    modalities = models.JSONField(
        default=list,
        blank=True,
        help_text='DICOM modalities to import, such as ["CR", "DX"]. '
        "Empty means projection radiographs.",
    )
    default_experiment = models.CharField(
        max_length=50, blank=True, help_text="Empty means the best one that is available."
    )
    encoder = models.CharField(
        max_length=160,
        blank=True,
        help_text="For its search and its findings: a model on the Hugging Face hub with DINOv2's "
        "layout, such as facebook/dinov2-base. Empty means the default one.",
    )
    synthetic = models.BooleanField(default=False, help_text="Its images were drawn, not taken.")
    #: Tells this collection from one with the same id in another database, for caches.
    uuid = models.UUIDField(default=uuid.uuid4, editable=False)
    #: The number of the last change: it grows by the number of images that each one touches.
    revision = models.BigIntegerField(default=0, editable=False)
    #: Grows when predicted labels are written. They are not logged, as nothing is fitted to them.
    prediction_revision = models.BigIntegerField(default=0, editable=False)

    objects = CollectionQuerySet.as_manager()

    class Meta:
        ordering = ["name"]

    def __str__(self) -> str:
        return self.name


class Change(models.Model):
    """An entry in a collection's log: these images were added, edited or deleted."""

    collection = models.ForeignKey(Collection, models.CASCADE, db_index=False)
    number = models.BigIntegerField()
    images = models.JSONField()

    class Meta:
        constraints = [models.UniqueConstraint("collection", "number", name="one_change_a_number")]

    def __str__(self) -> str:
        return f"change {self.number}"


def file_name(path: str) -> str:
    """The last part of a path."""
    return path.rpartition("/")[2]


def picture_version(digest: str) -> str:
    """It changes with a mask, a flip or another original.

    In an address it lets a browser cache the picture, and with a box it says what that is drawn on.
    """
    return digest[:8]


class ImageQuerySet(models.QuerySet["Image"]):
    def visible_to(self, request: HttpRequest) -> "ImageQuerySet":
        if has_role(request, Role.ADMIN):
            return self.all()
        return self.filter(held=False, collection__in=Collection.objects.visible_to(request))

    def showing(self, digests: Several[str]) -> "ImageQuerySet":
        """The images that have one of these pictures, or had it before they were masked."""
        return self.filter(models.Q(digest__in=digests) | models.Q(unmasked__in=digests))


class ImageManager(models.Manager["Image"]):
    """Leaves out the images that are deleted and only wait for their purge."""

    def get_queryset(self) -> ImageQuerySet:
        return ImageQuerySet(self.model, using=self._db).filter(deleted=False)

    def visible_to(self, request: HttpRequest) -> ImageQuerySet:
        return self.get_queryset().visible_to(request)

    def showing(self, digests: Several[str]) -> ImageQuerySet:
        return self.get_queryset().showing(digests)


class Reading(models.IntegerChoices):
    """How much of an image's row agrees with what this release reads from its original."""

    UNIDENTIFIED = 0
    #: Its patient and its instance do, but it may be drawn differently.
    IDENTIFIED = 1
    CURRENT = 2
    #: Its original was missing or damaged. A check of the archive tries again.
    UNREAD = 3


class Image(models.Model):
    collection = models.ForeignKey(Collection, models.CASCADE, related_name="images")
    #: The file's path inside its archive. It may hold a patient's name: for admins only.
    path = models.TextField()
    #: SHA-256 of the file, which names the stored original.
    checksum = models.CharField(max_length=64, db_index=True)
    #: SHA-256 of the decoded picture, which copies in other encodings share.
    digest = models.CharField(max_length=64)
    #: The boxes that are black in every derived picture: left, top, right, bottom as fractions.
    masks = models.JSONField(default=list)
    #: The file is mirrored, so every derived picture is flipped back.
    mirrored = models.BooleanField(default=False, db_default=False)
    #: If it is masked or flipped, the digest that the picture has as the file gives it.
    unmasked = models.CharField(max_length=64, blank=True)
    #: The checksums and digests that it had before a correction or a new way of drawing.
    former = models.JSONField(default=list)
    width = models.PositiveIntegerField()
    height = models.PositiveIntegerField()
    format = models.CharField(max_length=20)
    metadata = models.JSONField(default=dict)
    #: This and the next five are explained in ``identity``. They are keyed hashes, or empty.
    patient = models.CharField(max_length=32, blank=True)
    patient_number = models.CharField(max_length=32, blank=True)
    local_patient = models.BooleanField(default=False)
    study = models.CharField(max_length=32, blank=True)
    instance = models.CharField(max_length=32, blank=True)
    #: The instance that it is a lossy copy of.
    source_instance = models.CharField(max_length=32, blank=True)
    #: This and the next two are the keyed hashes of the bare ids, as a viewer's link gives them.
    study_uid = models.CharField(max_length=32, blank=True, default="", db_default="")
    instance_uid = models.CharField(max_length=32, blank=True, default="", db_default="")
    accession = models.CharField(max_length=32, blank=True, default="", db_default="")
    #: What its header or table stated before an admin corrected it: an ``identity.Patient`` under
    #: "patient", categories' keys under "labels", and values of the metadata under their keys.
    overruled = models.JSONField(default=dict, db_default={})
    #: By kind of suspicion, what an admin has said to be right. See ``review.quality``.
    vouched = models.JSONField(default=dict, db_default={})
    split = models.CharField(max_length=50, blank=True)
    #: Free text from the columns of a label file that an admin chose to keep.
    notes = models.TextField(blank=True)
    #: Only admins see it and no search finds it: it may show a name, or is a duplicate or junk.
    held = models.BooleanField(default=False)
    #: A deleted image is held too, so that queries which join this table leave it out as well.
    deleted = models.BooleanField(default=False)
    reading = models.PositiveSmallIntegerField(choices=Reading, default=Reading.CURRENT)
    created = models.DateTimeField(auto_now_add=True)

    objects: ClassVar[ImageManager] = ImageManager()
    with_deleted: ClassVar[models.Manager["Image"]] = models.Manager()

    class Meta:
        indexes = [
            models.Index("digest", name="images_by_picture"),
            models.Index("patient", name="images_by_patient"),
            models.Index("patient_number", name="images_by_patient_number"),
            models.Index("instance", name="images_by_instance"),
            models.Index("source_instance", name="images_by_source_instance"),
            models.Index("study", name="images_by_study"),
            models.Index("study_uid", name="images_by_study_uid"),
            models.Index("instance_uid", name="images_by_instance_uid"),
            models.Index("accession", name="images_by_accession"),
            models.Index("collection", condition=models.Q(held=True), name="held_images"),
            models.Index("id", condition=models.Q(deleted=True), name="deleted_images"),
            models.Index("reading", name="images_by_reading"),
            models.Index("unmasked", name="images_before_masking"),
        ]

    def __str__(self) -> str:
        return f"image {self.pk}"

    def get_absolute_url(self) -> str:
        return reverse("image", args=[self.pk])

    @property
    def name(self) -> str:
        return file_name(self.path)

    @property
    def version(self) -> str:
        return picture_version(self.digest)

    @property
    def safe_facts(self) -> dict[str, str]:
        """The metadata under names for a page."""
        return {key.replace("_", " "): value for key, value in self.metadata.items()}

    @property
    def original_digest(self) -> str:
        """The digest that reading its file gives."""
        return self.unmasked or self.digest


class Category(models.Model):
    """A node of a collection's tree. Labels may point at any node."""

    collection = models.ForeignKey(Collection, models.CASCADE, "categories", db_index=False)
    parent = models.ForeignKey("self", models.CASCADE, "children", null=True, blank=True)
    #: What all spellings of the category have in common.
    key = models.TextField(editable=False)
    #: The IRMA code, or the text as it was first imported.
    text = models.TextField()
    #: The node that an admin has mapped this term onto. See ``categories.map_term``.
    meaning = models.ForeignKey("self", models.SET_NULL, "terms", null=True, editable=False)

    class Meta:
        verbose_name_plural = "categories"
        constraints = [models.UniqueConstraint("collection", "key", name="each_category_once")]

    def __str__(self) -> str:
        return self.text


class Source(models.TextChoices):
    IMPORTED = "imported"
    DICOM = "dicom", "DICOM header"
    CONFIRMED = "confirmed"
    PREDICTED = "predicted"


#: Predicted labels never vote.
VOTING = (Source.IMPORTED, Source.DICOM, Source.CONFIRMED)


class Label(models.Model):
    """An image's membership of a category."""

    image = models.ForeignKey(Image, models.CASCADE, "labels", db_index=False)
    category = models.ForeignKey(Category, models.CASCADE, "labels", db_index=False)
    likelihood = models.FloatField(default=1)
    source = models.CharField(max_length=10, choices=Source, default=Source.IMPORTED)

    class Meta:
        constraints = [models.UniqueConstraint("image", "category", name="each_label_once")]
        indexes = [
            models.Index("category", "image", "source", "likelihood", name="labels_by_category")
        ]

    def __str__(self) -> str:
        return f"{self.category} ({self.source})"


class Subject(models.TextChoices):
    """What an edit changes, or a proposal would."""

    LABELS = "labels"
    FINDINGS = "findings"
    NOTES = "notes"
    #: Whose film it is, which way round, and what else the quality list corrects.
    FILING = "filing"


class Edit(models.Model):
    """One change of the labels, the findings, the notes or the filing of any number of images."""

    collection = models.ForeignKey(Collection, models.CASCADE, "edits")
    subject = models.CharField(max_length=10, choices=Subject, default=Subject.LABELS)
    #: None for an import, and for a user who has been deleted.
    author = models.ForeignKey(settings.AUTH_USER_MODEL, models.SET_NULL, "+", null=True)
    note = models.TextField(blank=True)
    created = models.DateTimeField(auto_now_add=True)
    undone = models.BooleanField(default=False)

    def __str__(self) -> str:
        return f"change {self.pk}"

    @classmethod
    def record(
        cls,
        collection: Collection,
        subject: Subject,
        before: Mapping[int, object],
        after: Mapping[int, object],
        by: User | None,
        note: str,
    ) -> "Edit":
        """Keeps what each image of ``after`` had and has now."""
        edit = cls.objects.create(collection=collection, subject=subject, author=by, note=note)
        EditedImage.objects.bulk_create(
            EditedImage(edit=edit, image_id=pk, before=before[pk], after=after[pk]) for pk in after
        )
        return edit


class EditedImage(models.Model):
    edit = models.ForeignKey(Edit, models.CASCADE, "images")
    image = models.ForeignKey(Image, models.CASCADE, "edits")
    #: Lists of ``labels.Given`` or of ``findings.Statement``, the notes, or parts of a filing.
    before = models.JSONField()
    after = models.JSONField()

    def __str__(self) -> str:
        return f"image {self.image_id} in change {self.edit_id}"


class Findings(models.Model):
    """All that is known of one image's findings. ``findings`` reads and writes it.

    A table states a dozen findings of each image, most of them absent, so they share one row.
    """

    image = models.OneToOneField(Image, models.CASCADE, primary_key=True, related_name="findings")
    #: This and the next hold names by source, as in {"imported": ["effusion", "nodule"]}.
    present = models.JSONField(default=dict)
    absent = models.JSONField(default=dict)
    #: By name, the outlines of those that are present.
    outlines = models.JSONField(default=dict)

    class Meta:
        verbose_name_plural = "findings"

    def __str__(self) -> str:
        return f"findings of image {self.pk}"


class NoteStems(models.Model):
    """An image's notes as the full-text index reads them. ``words`` reads and writes it.

    The row of an image that has ever had notes stays, blank if need be, until the image is purged.
    To alter this table SQLite would copy it, and lose the triggers that feed its index.
    """

    # A deferred constraint would keep PostgreSQL from rewriting the table within a transaction.
    image = models.OneToOneField(
        Image, models.CASCADE, primary_key=True, related_name="note_stems", db_constraint=False
    )
    text = models.TextField()

    class Meta:
        verbose_name_plural = "note stems"

    def __str__(self) -> str:
        return f"stems of image {self.pk}"


class CodeTableFile(models.Model):
    """An imported table of IRMA codes. The newest one counts."""

    text = models.TextField()
    uuid = models.UUIDField(default=uuid.uuid4, editable=False)
    created = models.DateTimeField(auto_now_add=True)

    def __str__(self) -> str:
        return f"code table of {self.created:%Y-%m-%d}"


class Tombstone(models.Model):
    """An image or a patient that was deleted for good. Only a later import brings them back."""

    #: A keyed hash from ``deletion.image_marks`` or ``deletion.patient_marks``.
    mark = models.CharField(max_length=32, unique=True)
    #: When it was last deleted.
    created = models.DateTimeField(default=timezone.now)

    def __str__(self) -> str:
        return f"tombstone {self.pk}"
