"""Evaluation runs, grid searches, the papers' experiments, and outside systems' matrices."""

from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING, Any, ClassVar, Self

from django.conf import settings
from django.core.exceptions import PermissionDenied
from django.db import models, transaction
from django.dispatch import receiver
from django.http import HttpRequest
from django.urls import reverse

from retrieval.accounts import audit
from retrieval.accounts.roles import Role, has_role
from retrieval.archive.models import Collection, Source
from retrieval.archive.signals import deleting_images
from retrieval.jobs import runner
from retrieval.jobs.models import Job
from retrieval.pipeline.models import ResultMatrix
from retrieval.pipeline.signals import finding_run

if TYPE_CHECKING:
    from retrieval.evaluation.protocol import Protocol


LEVEL_WORDS = {
    "label": "whole label",
    "region": "body region",
    "technique": "technique",
    "direction": "direction",
    "anatomy": "anatomy",
    "biosystem": "organ system",
}


class Derived(models.Model):
    """A result that may reveal a user's experiment. Only those who see the experiment see it."""

    owner = models.ForeignKey(settings.AUTH_USER_MODEL, models.SET_NULL, "+", null=True)
    #: False if it shows only what is built in or public.
    guarded = models.BooleanField(default=False)
    #: The experiment whose access it inherits. Without one, only its owner sees a guarded result.
    origin = models.ForeignKey("pipeline.Experiment", models.SET_NULL, "+", null=True)

    class Meta:
        abstract = True

    @staticmethod
    def seen_by(request: HttpRequest) -> models.Q:
        if has_role(request, Role.ADMIN):
            return models.Q()
        user = request.user.pk
        inherited = models.Q(origin__published=True) | models.Q(origin__author=user)
        return models.Q(guarded=False) | models.Q(owner=user) | inherited

    @property
    def is_private(self) -> bool:
        return self.guarded and not (self.origin and self.origin.published)


class EvaluationJob(Derived):
    """The base of each kind of evaluation. One job computes it."""

    #: Its job's title, before its id.
    title: ClassVar[str]

    collection = models.ForeignKey(Collection, models.CASCADE, "+")
    #: The samples' collection, which may be the references'.
    test_collection = models.ForeignKey(Collection, models.CASCADE, "+")
    #: The other fields of ``Protocol``.
    options = models.JSONField()
    job = models.ForeignKey(Job, models.SET_NULL, "+", null=True)
    created = models.DateTimeField(auto_now_add=True)

    class Meta:
        abstract = True
        ordering = ["-id"]

    def get_absolute_url(self) -> str:
        return reverse(str(self._meta.model_name), args=[self.pk])

    @classmethod
    def visible_to(cls, request: HttpRequest) -> models.QuerySet[Self]:
        rows = cls._default_manager.all()
        if not has_role(request, Role.ADMIN):
            seen = Collection.objects.visible_to(request)
            rows = rows.filter(cls.seen_by(request), collection__in=seen, test_collection__in=seen)
        return rows.select_related("collection", "test_collection", "owner", "job__owner")

    @classmethod
    def networks_for(cls, request: HttpRequest) -> Iterator[tuple[Any, dict[str, Any]]]:
        """Each network that a visible one has evaluated, with the settings to bind to it."""
        return iter(())

    @classmethod
    def queue(
        cls,
        handler: str,
        protocol: "Protocol",
        request: HttpRequest | None,
        arguments: Mapping[str, Any] = {},
        **fields: Any,
    ) -> Self:
        """Saves one for the request's user. Its handler gets its ``pk`` and the ``arguments``."""
        owner: Any = request and request.user
        with transaction.atomic():
            row = cls._default_manager.create(
                collection=protocol.collection,
                test_collection=protocol.test_collection,
                options=protocol.options(),
                owner=owner,
                **fields,
            )
            # Everyone who sees a job's collection can watch the job, unless it has an owner.
            hidden = row.is_private or protocol.collection != protocol.test_collection
            row.job = runner.submit(
                handler,
                {"pk": row.pk, **arguments},
                title=f"{cls.title} {row.pk}",
                owner=owner,
                collection=None if hidden and not owner else protocol.test_collection,
                # Reversing a URL imports every view, which a command need not wait for.
                link=row.get_absolute_url() if owner else "",
            )
            row.save(update_fields=["job"])
        return row

    @property
    def protocol(self) -> "Protocol":
        from retrieval.evaluation.protocol import Protocol  # It would add NumPy to every start-up.

        return Protocol(self.collection, self.test_collection, **self.options)

    @property
    def conditions(self) -> list[str]:
        """In words, the options that change its figures and are not at their defaults."""
        options, sources = self.options, list(self.options["sources"])
        possible = [
            (options["leave_out"] == "image", "the patient's other images vote"),
            (sources != [Source.IMPORTED], f"{' and '.join(sources)} labels"),
            (options["shortlist"], "with shortlists"),
        ]
        return [words for applies, words in possible if applies]

    @property
    def level_in_words(self) -> str:
        return LEVEL_WORDS[self.options["level"]]

    def finish(self) -> Self:
        """Runs its job in the foreground."""
        assert self.job
        runner.finish(self.job)
        self.refresh_from_db()
        return self

    def is_controlled_by(self, request: HttpRequest) -> bool:
        return self.owner_id == request.user.pk or has_role(request, Role.ADMIN)

    def discard(self, request: HttpRequest) -> None:
        if not self.is_controlled_by(request):
            raise PermissionDenied("Only its owner or an admin may delete it.")
        if self.job:
            runner.cancel(self.job)
        audit.record(request, "delete", what=f"{self._meta.verbose_name} {self.pk}")
        self.delete()


def with_parameters(name: str, parameters: Mapping[str, Any]) -> str:
    """Such as "idm (cap=0, k=5)"."""
    changed = ", ".join(f"{key}={value}" for key, value in sorted(parameters.items()))
    return f"{name} ({changed})" if changed else name


class Run(EvaluationJob):
    """One evaluation. It keeps the images, labels and parameters that it had."""

    title = "Evaluation"

    #: The experiment's name, or the matrices'.
    name = models.TextField()
    #: The experiment's bound network; or else None, and the ids and weights of result matrices.
    network = models.JSONField(null=True)
    matrices = models.JSONField(default=list)
    #: The parameters that differ from the experiment's own.
    parameters = models.JSONField(default=dict)
    #: ``features.evaluation.metrics.summary``, empty until the run has ended.
    figures = models.JSONField(default=dict)
    #: Counts of the images that it passed over, and where the score's tree came from.
    notes = models.JSONField(default=dict)
    #: ``features.evaluation.outcomes.Outcomes`` as an .npz file's bytes.
    outcomes = models.BinaryField(null=True)
    #: Whether images were deleted that ``outcomes`` may still hold.
    stale = models.BooleanField(default=False)

    def __str__(self) -> str:
        return with_parameters(self.name, self.parameters)

    @classmethod
    def visible_to(cls, request: HttpRequest) -> models.QuerySet[Self]:
        rows = super().visible_to(request).select_related("origin__network")
        return rows.defer("outcomes", "job__arguments")

    @classmethod
    def named_for(cls, request: HttpRequest) -> models.QuerySet[Self]:
        """The visible ones for a list of links, which needs none of the related rows."""
        return cls.visible_to(request).select_related(None).defer(None).defer("outcomes")

    @classmethod
    def networks_for(cls, request: HttpRequest) -> Iterator[tuple[Any, dict[str, Any]]]:
        networks = cls.visible_to(request).order_by().values_list("network", flat=True)
        return ((network, {}) for network in networks.distinct() if network)

    @property
    def samples_from(self) -> str:
        return _part(self.test_collection, self.options["split"])

    @property
    def references_from(self) -> str:
        return _part(self.collection, self.options["reference_split"])


def _part(collection: Collection, splits: list[str]) -> str:
    return f"{collection} ({' + '.join(splits)})" if splits else str(collection)


class FindingsRun(EvaluationJob):
    """An evaluation of the findings' models. It keeps what they said of each image."""

    title = "Evaluation of findings"

    encoder = models.TextField()
    #: ``features.evaluation.findings.summary``, empty until the run has ended.
    figures = models.JSONField(default=dict)
    #: ``features.evaluation.findings.LeftOut`` as an .npz file's bytes.
    outcomes = models.BinaryField(null=True)
    #: Whether images were deleted that ``outcomes`` may still hold.
    stale = models.BooleanField(default=False)

    def __str__(self) -> str:
        return f"Findings in {self.collection}"

    @classmethod
    def visible_to(cls, request: HttpRequest) -> models.QuerySet[Self]:
        return super().visible_to(request).defer("outcomes")


class Optimisation(EvaluationJob):
    """A grid search. Its protocol's ``split`` is the one that it reports on."""

    title = "Optimisation"

    experiment = models.TextField()
    #: The baseline: the experiment's network with ``parameters`` bound.
    network = models.JSONField()
    parameters = models.JSONField(default=dict)
    #: The fields of ``features.evaluation.grid.Grid``.
    grid = models.JSONField()
    choose_on = models.JSONField(default=list)
    #: Draws the halves of a collection without splits.
    seed = models.PositiveIntegerField(default=0)
    #: The experiment that the winner was last saved as.
    saved_as = models.TextField(blank=True)
    #: Empty until the job is done.
    result = models.JSONField(default=dict)

    class Meta(EvaluationJob.Meta):
        db_table = "optimisation_optimisation"  # The name under which it was released.

    def __str__(self) -> str:
        return with_parameters(self.experiment, self.parameters)

    @property
    def searched(self) -> str:
        """Such as "over k, weights"."""
        weights = ["weights"] if self.grid.get("weights") else []
        return f"over {', '.join([*(key for key, _ in self.grid.get('axes', ())), *weights])}"

    @classmethod
    def networks_for(cls, request: HttpRequest) -> Iterator[tuple[Any, dict[str, Any]]]:
        rows = cls.visible_to(request).values_list("network", "result__winner__settings")
        for network, winner in rows:
            yield network, {}
            yield network, winner or {}


class Reproduction(EvaluationJob):
    """The papers' tables and figures. Its protocol's level is the one for the first paper."""

    title = "Reproduction"

    #: The level for the second paper.
    baseline_level = models.TextField()
    #: Empty until the job is done.
    result = models.JSONField(default=dict)

    class Meta(EvaluationJob.Meta):
        db_table = "optimisation_reproduction"  # The name under which it was released.

    def __str__(self) -> str:
        return f"The papers' experiments on {self.collection}"


class Upload(Derived):
    """The name and owner of a matrix that an outside system gave or that a run kept."""

    matrix = models.OneToOneField(ResultMatrix, models.CASCADE, related_name="upload")
    name = models.CharField(max_length=100)

    def __str__(self) -> str:
        return self.name


@receiver(finding_run)
def network_of_run(pk: int, request: HttpRequest | None, **_: Any) -> tuple[str, Any] | None:
    if request and not has_role(request, Role.DEVELOPER):
        return None
    runs = Run.visible_to(request) if request else Run.objects.all()
    found = runs.filter(pk=pk).values_list("name", "network").first()
    return found if found and found[1] else None


@receiver(deleting_images)
def mark_runs(collection: Collection, **_: Any) -> None:
    """Marks the runs that may hold deleted images. They are pruned before anyone reads them."""
    affected = models.Q(collection=collection) | models.Q(test_collection=collection)
    for rows in Run.objects, FindingsRun.objects:
        rows.filter(affected, stale=False).update(stale=True)
