"""Contexts and features, networks and experiments."""

from django.conf import settings
from django.db import models
from django.db.models.functions import Now
from django.urls import reverse

from retrieval.archive.models import Collection, Image


class Context(models.Model):
    """A stored ``features.engine.contexts.Context``. It outlives its method's version."""

    key = models.CharField(max_length=32, unique=True)
    name = models.TextField()
    method = models.CharField(max_length=100)
    version = models.PositiveIntegerField()
    type = models.CharField(max_length=50)
    settings = models.JSONField()
    salt = models.TextField(blank=True)
    created = models.DateTimeField(auto_now_add=True)

    def __str__(self) -> str:
        return self.name


class Input(models.Model):
    """The context that feeds one port of another."""

    context = models.ForeignKey(Context, models.CASCADE, "inputs", db_index=False)
    port = models.CharField(max_length=100)
    source = models.ForeignKey(Context, models.CASCADE, "uses")

    class Meta:
        constraints = [models.UniqueConstraint("context", "port", name="one_source_a_port")]

    def __str__(self) -> str:
        return self.port


class Feature(models.Model):
    """A context's value for one image, as ``encoding.pack`` writes it."""

    context = models.ForeignKey(Context, models.CASCADE, "features", db_index=False)
    image = models.ForeignKey(Image, models.CASCADE, "features")
    created = models.DateTimeField(db_default=Now())
    value = models.BinaryField()

    class Meta:
        constraints = [models.UniqueConstraint("context", "image", name="each_feature_once")]

    def __str__(self) -> str:
        return f"feature {self.pk}"


class Failure(models.Model):
    """A feature that could not be computed. Experiments that need it leave the image out."""

    context = models.ForeignKey(Context, models.CASCADE, "failures", db_index=False)
    image = models.ForeignKey(Image, models.CASCADE, "failures")
    reason = models.TextField()

    class Meta:
        constraints = [models.UniqueConstraint("context", "image", name="each_failure_once")]

    def __str__(self) -> str:
        return self.reason


class Fit(models.Model):
    """A context's value for a sample of a collection, as an .npz file's bytes."""

    context = models.ForeignKey(Context, models.CASCADE, "fits", db_index=False)
    collection = models.ForeignKey(Collection, models.CASCADE, "fits")
    #: The digests of the pictures that it was estimated from, as ``encoding.pack`` writes them.
    members = models.BinaryField(default=b"")
    #: Whether one of those pictures is known to be gone, so that the fit has to be replaced.
    outdated = models.BooleanField(db_default=False, default=False)
    created = models.DateTimeField(auto_now_add=True)
    value = models.BinaryField()

    class Meta:
        constraints = [models.UniqueConstraint("context", "collection", name="each_fit_once")]

    def __str__(self) -> str:
        return f"fit {self.pk}"


class Preparation(models.Model):
    """The fits with which a plan searches a collection. Replacing the row swaps them all."""

    collection = models.ForeignKey(Collection, models.CASCADE, "preparations", db_index=False)
    plan = models.CharField(max_length=32)
    #: For each level, the salt of each fit.
    salts = models.JSONField()
    #: The collection's revision and number of images at the time.
    revision = models.BigIntegerField()
    size = models.PositiveIntegerField()
    #: The highest image id that the fits could see, and a hash of the labels up to it.
    newest = models.BigIntegerField(default=0)
    labelling = models.CharField(max_length=32, default="")
    #: The keys of all the contexts that it needs.
    contexts = models.JSONField(default=list)

    class Meta:
        constraints = [models.UniqueConstraint("collection", "plan", name="one_preparation")]

    def __str__(self) -> str:
        return f"preparation {self.pk}"

    def is_stale(self, revision: int) -> bool:
        """Whether a quarter as many images as it saw have come, gone or been relabelled since."""
        return revision - self.revision > self.size // 4


class Network(models.Model):
    """One version of a user's network. Versions are never changed."""

    name = models.SlugField(db_index=False)
    version = models.PositiveIntegerField(default=1)
    author = models.ForeignKey(settings.AUTH_USER_MODEL, models.SET_NULL, null=True)
    #: ``features.engine.network.Network.as_dict``.
    definition = models.JSONField()
    #: Where the builder draws each node.
    layout = models.JSONField(default=dict)
    created = models.DateTimeField(auto_now_add=True)

    class Meta:
        constraints = [
            models.UniqueConstraint("name", "author", "version", name="each_version_once")
        ]

    def __str__(self) -> str:
        return f"{self.name}, version {self.version}"

    def get_absolute_url(self) -> str:
        return reverse("network", args=[self.pk])


class Experiment(models.Model):
    """A user's network with its parameters bound. Until it is published, it is its author's."""

    name = models.SlugField(unique=True)
    description = models.CharField(max_length=300, blank=True)
    network = models.ForeignKey(Network, models.PROTECT, "experiments", editable=False)
    author = models.ForeignKey(
        settings.AUTH_USER_MODEL, models.SET_NULL, "+", null=True, editable=False
    )
    settings = models.JSONField(default=dict, editable=False)
    published = models.BooleanField(default=False)
    created = models.DateTimeField(auto_now_add=True)

    class Meta:
        ordering = ["name"]

    def __str__(self) -> str:
        return self.name

    def get_absolute_url(self) -> str:
        return reverse("experiment", args=[self.name])


class ResultMatrix(models.Model):
    """A value for each pair of a sample and a reference, in an .npy file."""

    #: None for a matrix that came from elsewhere.
    context = models.ForeignKey(Context, models.CASCADE, "matrices", null=True)
    key = models.CharField(max_length=32, unique=True)
    collections = models.ManyToManyField(Collection, "matrices")
    #: The image ids of its rows and of its columns, as ``encoding.pack`` writes them.
    samples = models.BinaryField()
    references = models.BinaryField()
    is_score = models.BooleanField(default=False, help_text="Whether higher means more similar.")
    #: Whether one of its images had already been deleted when it was stored.
    outdated = models.BooleanField(db_default=False, default=False)
    created = models.DateTimeField(auto_now_add=True)

    def __str__(self) -> str:
        return f"result matrix {self.pk}"

    @property
    def file_name(self) -> str:
        return f"matrices/{self.key}.npy"
