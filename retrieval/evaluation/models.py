"""Evaluation runs, and outside systems' matrices."""

from django.conf import settings
from django.db import models
from django.http import HttpRequest
from django.urls import reverse

from retrieval.accounts.roles import Role, has_role
from retrieval.archive.models import Collection
from retrieval.jobs.models import Job
from retrieval.pipeline.models import ResultMatrix


class RunQuerySet(models.QuerySet["Run"]):
    def visible_to(self, request: HttpRequest) -> "RunQuerySet":
        seen = Collection.objects.visible_to(request)
        runs = self.filter(collection__in=seen, test_collection__in=seen)
        related = runs.select_related("collection", "test_collection", "owner", "job")
        return related.defer("outcomes", "job__arguments")


class Run(models.Model):
    """One evaluation. It keeps the images, labels and parameters that it had."""

    #: The experiment's name, or the matrices'.
    name = models.TextField()
    collection = models.ForeignKey(Collection, models.CASCADE, "runs")
    #: The samples' collection, which may be the references'.
    test_collection = models.ForeignKey(Collection, models.CASCADE, "test_runs")
    #: The other fields of ``trial.Trial``.
    options = models.JSONField()
    #: The experiment's bound network; or else None, and the ids and weights of result matrices.
    network = models.JSONField(null=True)
    matrices = models.JSONField(default=list)
    #: The parameters that differ from the experiment's own.
    parameters = models.JSONField(default=dict)
    owner = models.ForeignKey(settings.AUTH_USER_MODEL, models.SET_NULL, null=True)
    job = models.ForeignKey(Job, models.SET_NULL, "+", null=True)
    created = models.DateTimeField(auto_now_add=True)

    #: ``features.evaluation.metrics.summary``, empty until the run has ended.
    figures = models.JSONField(default=dict)
    #: Counts of the images that it passed over, and where the score's tree came from.
    notes = models.JSONField(default=dict)
    #: ``features.evaluation.outcomes.Outcomes`` as an .npz file's bytes.
    outcomes = models.BinaryField(null=True)
    #: Whether images were deleted that ``outcomes`` may still hold.
    stale = models.BooleanField(default=False)

    objects = RunQuerySet.as_manager()

    class Meta:
        ordering = ["-id"]

    def __str__(self) -> str:
        changed = ", ".join(f"{key}={value}" for key, value in sorted(self.parameters.items()))
        return f"{self.name} ({changed})" if changed else self.name

    def get_absolute_url(self) -> str:
        return reverse("run", args=[self.pk])

    def is_controlled_by(self, request: HttpRequest) -> bool:
        return self.owner_id == request.user.pk or has_role(request, Role.ADMIN)

    @property
    def samples_from(self) -> str:
        return _part(self.test_collection, self.options["split"])

    @property
    def references_from(self) -> str:
        return _part(self.collection, self.options["reference_split"])


def _part(collection: Collection, splits: list[str]) -> str:
    return f"{collection} ({' + '.join(splits)})" if splits else str(collection)


class Upload(models.Model):
    """Names a result matrix that is no cache: an outside system's, or one that a run kept."""

    matrix = models.OneToOneField(ResultMatrix, models.CASCADE, related_name="upload")
    name = models.CharField(max_length=100)
    owner = models.ForeignKey(settings.AUTH_USER_MODEL, models.SET_NULL, null=True)

    def __str__(self) -> str:
        return self.name
