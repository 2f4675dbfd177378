"""Grid searches, and the papers' experiments on a collection. Both keep figures only."""

from typing import Any, Self

from django.conf import settings
from django.core.exceptions import PermissionDenied
from django.db import models, transaction
from django.http import HttpRequest
from django.urls import reverse

from retrieval.accounts.roles import Role, has_role
from retrieval.archive.models import Collection
from retrieval.evaluation.trial import Refused, Trial
from retrieval.jobs import runner
from retrieval.jobs.models import Job


class Study(models.Model):
    """Many evaluations that one job carries out."""

    collection = models.ForeignKey(Collection, models.CASCADE, "+")
    test_collection = models.ForeignKey(Collection, models.CASCADE, "+")
    #: The other fields of ``Trial``.
    options = models.JSONField()
    owner = models.ForeignKey(settings.AUTH_USER_MODEL, models.SET_NULL, "+", null=True)
    job = models.ForeignKey(Job, models.SET_NULL, "+", null=True)
    created = models.DateTimeField(auto_now_add=True)
    #: Empty until the job is done.
    result = models.JSONField(default=dict)

    class Meta:
        abstract = True
        ordering = ["-id"]

    def get_absolute_url(self) -> str:
        return reverse(str(self._meta.model_name), args=[self.pk])

    @classmethod
    def visible_to(cls, request: HttpRequest) -> models.QuerySet[Self]:
        seen = Collection.objects.visible_to(request)
        studies = cls._default_manager.filter(collection__in=seen, test_collection__in=seen)
        return studies.select_related("collection", "test_collection", "owner", "job__owner")

    @classmethod
    def queue(cls, handler: str, trial: Trial, request: HttpRequest | None, **fields: Any) -> Self:
        owner: Any = request and request.user
        with transaction.atomic():
            study = cls._default_manager.create(
                collection=trial.collection,
                test_collection=trial.test_collection,
                options=trial.options(),
                owner=owner,
                **fields,
            )
            title = f"{cls.__name__} {study.pk}"
            # Reversing a URL imports every view, which a command need not wait for.
            link = study.get_absolute_url() if owner else ""
            study.job = runner.submit(
                handler, {"pk": study.pk}, title=title, owner=owner, link=link
            )
            study.save(update_fields=["job"])
        return study

    @property
    def trial(self) -> Trial:
        return Trial(self.collection, self.test_collection, **self.options)

    def finish(self) -> Self:
        """Run its job in the foreground. Raises Refused."""
        assert self.job
        job = runner.run_now(self.job)
        if job.state != job.State.DONE:
            raise Refused(job.error or "It was cancelled.")
        self.refresh_from_db()
        return self

    def is_controlled_by(self, request: HttpRequest) -> bool:
        return self.owner_id == request.user.pk or has_role(request, Role.ADMIN)

    def discard(self, request: HttpRequest) -> None:
        if not self.is_controlled_by(request):
            raise PermissionDenied("Only its owner or an admin may delete it.")
        if self.job:
            runner.cancel(self.job)
        self.delete()


class Optimisation(Study):
    """A grid search. Its trial's ``split`` is the one that it reports on."""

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

    def __str__(self) -> str:
        fixed = ", ".join(f"{key}={value}" for key, value in sorted(self.parameters.items()))
        return f"{self.experiment} ({fixed})" if fixed else self.experiment


class Reproduction(Study):
    """The papers' tables and figures. Its trial's level is the one for the first paper."""

    #: The level for the second paper.
    baseline_level = models.TextField()

    def __str__(self) -> str:
        return f"The papers' experiments on {self.collection}"
