"""What the studies' API takes and gives."""

from typing import Any

from rest_framework import serializers as s

from retrieval.evaluation.serializers import StartRun, optional_text
from retrieval.jobs.api import JobSerializer
from retrieval.optimisation import outcome
from retrieval.optimisation.models import Optimisation, Reproduction
from retrieval.pipeline.experiments import saved_experiments

_OF_RUNS = StartRun().get_fields()
_STUDY = "id", "collection", "options", "created", "job", "result"


class StartReproduction(s.Serializer[Any]):
    """The options of `irma papers`."""

    collection = _OF_RUNS["collection"]
    level = _OF_RUNS["level"]
    leave_out = _OF_RUNS["leave_out"]
    sources = _OF_RUNS["sources"]


class StartOptimisation(StartReproduction):
    """The options of `irma optimize`."""

    test_collection = optional_text("The collection to report on; by default the same.")
    experiment = _OF_RUNS["experiment"]
    set = _OF_RUNS["set"]
    grid = s.ListField(
        child=s.CharField(), required=False, help_text="`NAME=A,B,C` or `NAME=FROM:TO:STEP` each."
    )
    weights = optional_text("`[NODE=]STEP`: tries all weights that sum to 1.")
    choose_on = optional_text("By default `development`, or all that is not reported on.")
    report_on = optional_text("By default `test`, or half of the patients.")
    reference_split = _OF_RUNS["reference_split"]
    seed = s.IntegerField(required=False, help_text="Draws the half of the patients.")


class SaveWinner(s.Serializer[Any]):
    name = s.CharField(help_text="The new experiment's name.")


class ReproductionSerializer(s.ModelSerializer[Any]):
    """`result` is the JSON of the command, and empty until `job` is done."""

    collection = s.CharField(source="collection.name")
    job = JobSerializer(allow_null=True)

    class Meta:
        model: Any = Reproduction
        fields: Any = _STUDY


class OptimisationSerializer(ReproductionSerializer):
    """`result` is the JSON of the command, and empty until `job` is done."""

    test_collection = s.CharField(source="test_collection.name")
    saved_as = s.SerializerMethodField(help_text="Empty unless you may see that experiment.")
    setting = s.SerializerMethodField()
    caveats = s.SerializerMethodField()

    class Meta:
        model = Optimisation
        fields = [
            *(*_STUDY, "test_collection", "experiment", "parameters", "grid", "choose_on"),
            *("seed", "saved_as", "setting", "caveats"),
        ]

    def get_saved_as(self, study: Optimisation) -> str:
        seen = saved_experiments(self.context["request"]).filter(name=study.saved_as)
        return study.saved_as if study.saved_as and seen.exists() else ""

    def get_setting(self, study: Optimisation) -> str:
        return outcome.setting(study)

    def get_caveats(self, study: Optimisation) -> list[str]:
        return outcome.caveats(study) if study.result else []
