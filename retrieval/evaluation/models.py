"""Evaluation runs, and outside systems' matrices."""

from collections.abc import Iterator
from typing import Any, Self

from django.db import models
from django.http import HttpRequest

from retrieval.archive.models import Collection
from retrieval.evaluation.studies import Derived, Study, with_parameters
from retrieval.pipeline.models import ResultMatrix


class Run(Study):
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
        return super().visible_to(request).defer("outcomes", "job__arguments")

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


class Upload(Derived):
    """Names a result matrix that is no cache: an outside system's, or one that a run kept."""

    matrix = models.OneToOneField(ResultMatrix, models.CASCADE, related_name="upload")
    name = models.CharField(max_length=100)

    def __str__(self) -> str:
        return self.name
