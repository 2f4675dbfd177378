"""Grid searches, and the papers' experiments on a collection. Both keep figures only."""

from collections.abc import Iterator
from typing import Any

from django.db import models
from django.http import HttpRequest

from retrieval.evaluation.models import EvaluationJob, with_parameters


class Optimisation(EvaluationJob):
    """A grid search. Its trial's ``split`` is the one that it reports on."""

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

    def __str__(self) -> str:
        return with_parameters(self.experiment, self.parameters)

    @classmethod
    def networks_for(cls, request: HttpRequest) -> Iterator[tuple[Any, dict[str, Any]]]:
        studies = cls.visible_to(request).values_list("network", "result__winner__settings")
        for network, winner in studies:
            yield network, {}
            yield network, winner or {}


class Reproduction(EvaluationJob):
    """The papers' tables and figures. Its trial's level is the one for the first paper."""

    title = "Reproduction"

    #: The level for the second paper.
    baseline_level = models.TextField()
    #: Empty until the job is done.
    result = models.JSONField(default=dict)

    def __str__(self) -> str:
        return f"The papers' experiments on {self.collection}"
