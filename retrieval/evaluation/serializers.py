"""What the evaluation's API takes and gives."""

from typing import Any

from rest_framework import serializers as s

from retrieval.evaluation import captions, findings, grid_search
from retrieval.evaluation.models import FindingsRun, Optimisation, Reproduction, Run
from retrieval.evaluation.options import (
    CollectionOptions,
    FindingsOptions,
    GridSearchOptions,
    PaperOptions,
    RunOptions,
)
from retrieval.evaluation.report import KINDS
from retrieval.jobs.api import JobSerializer

StartRun = RunOptions.serializer("StartRun")
StartFindingsRun = FindingsOptions.serializer("StartFindingsRun")
StartOptimisation = GridSearchOptions.serializer("StartOptimisation")
StartReproduction = PaperOptions.serializer("StartReproduction")

_JOB_FIELDS = "id", "collection", "options", "created", "job", "result"


def optional_text(help_text: str) -> s.CharField:
    return s.CharField(required=False, allow_blank=True, max_length=200, help_text=help_text)


class RunSerializer(s.ModelSerializer[Run]):
    """`figures` is the JSON of `irma evaluate`, and empty until `job` is done."""

    collection = s.CharField(source="collection.name")
    test_collection = s.CharField(source="test_collection.name")
    job = JobSerializer(allow_null=True)
    caveats = s.SerializerMethodField()
    kept_matrix = s.IntegerField(source="notes.matrix", allow_null=True)

    class Meta:
        model = Run
        fields = [
            *("id", "name", "collection", "test_collection", "options", "parameters"),
            *("network", "matrices", "created", "job", "figures", "caveats", "kept_matrix"),
        ]

    def get_caveats(self, run: Run) -> list[str]:
        return captions.caveats(run) if run.figures else []


class FindingsRunSerializer(s.ModelSerializer[FindingsRun]):
    """`figures` is the JSON of `irma evaluate --findings`, and empty until `job` is done."""

    collection = s.CharField(source="collection.name")
    job = JobSerializer(allow_null=True)
    caveats = s.SerializerMethodField()

    class Meta:
        model = FindingsRun
        fields = ["id", "collection", "encoder", "created", "job", "figures", "caveats"]

    def to_representation(self, instance: FindingsRun) -> dict[str, Any]:
        return super().to_representation(findings.pruned(instance))

    def get_caveats(self, run: FindingsRun) -> list[str]:
        return findings.caveats(run) if run.figures else []


class CaseQuery(s.Serializer[Any]):
    finding = s.CharField()
    category = optional_text("Empty for the images without a label.")
    only = optional_text(f"One of: {', '.join(findings.KINDS)}.")
    bin = optional_text("A tenth of the images by likelihood, from 0 to 9.")


class FindingCase(s.Serializer[Any]):
    id = s.IntegerField(source="card.id")
    name = s.CharField(source="card.name", help_text="The file's name for admins, or else the id.")
    present = s.BooleanField()
    probability = s.FloatField(help_text="From a model that had not seen its patient.")
    box = s.ListField(child=s.FloatField(), allow_null=True, help_text="Left, top, right, bottom.")
    touches = s.BooleanField(allow_null=True, help_text="Null unless the image is outlined.")


class FoldQuery(s.Serializer[Any]):
    fold = optional_text("A coarser level, such as `region`, `anatomy` or `anatomy-2`.")


class SampleQuery(FoldQuery):
    true = optional_text("A class, at the level of `fold`.")
    predicted = optional_text("A class, at the level of `fold`.")
    only = s.ChoiceField(list(KINDS), required=False)
    bin = optional_text("A tenth of the first posterior, from 0 to 9.")


class RunClass(s.Serializer[Any]):
    category = s.CharField()
    name = s.CharField(help_text="The category in plain words.")


class ClassResult(s.Serializer[Any]):
    category = s.CharField(source="named.category")
    name = s.CharField(source="named.name")
    samples = s.IntegerField()
    error_rate = s.FloatField(allow_null=True)
    intruders = s.IntegerField(help_text="Samples of other classes that were taken for it.")


class ConfusionCell(s.Serializer[Any]):
    true = s.CharField()
    predicted = s.CharField()
    samples = s.IntegerField()


class ReliabilityBin(s.Serializer[Any]):
    samples = s.IntegerField()
    confidence = s.FloatField()
    accuracy = s.FloatField()


class RunReport(s.Serializer[Any]):
    folds = s.ListField(child=s.CharField())
    error_rate = s.FloatField(help_text="At the level of `fold`.")
    classes = ClassResult(many=True)
    confusion = ConfusionCell(many=True)
    reliability = ReliabilityBin(many=True)


class SampleGuess(s.Serializer[Any]):
    category = s.CharField(source="named.category")
    probability = s.FloatField()


class SampleNeighbour(s.Serializer[Any]):
    id = s.IntegerField()
    labels = RunClass(many=True)
    distance = s.FloatField(help_text="Over the sample's mean distance to all references.")


class RunSample(s.Serializer[Any]):
    id = s.IntegerField(source="card.id")
    name = s.CharField(source="card.name", help_text="The file's name for admins, or else the id.")
    labels = RunClass(many=True)
    right = s.BooleanField()
    rank = s.IntegerField()
    guesses = SampleGuess(many=True)
    code = s.CharField(allow_null=True)
    score = s.FloatField(allow_null=True)
    unfamiliar = s.BooleanField()
    neighbours = SampleNeighbour(many=True)


class RunComparison(s.Serializer[Any]):
    shared = s.IntegerField(help_text="The number of samples in both runs.")
    gained = s.ListField(child=s.IntegerField(), help_text="Right in the other run only.")
    lost = s.ListField(child=s.IntegerField(), help_text="Right in this run only.")
    p_value = s.FloatField(help_text="McNemar's exact two-sided test.")


class CorrectLabel(s.Serializer[Any]):
    category = s.CharField(help_text="One of the run's classes.")


class ImportMatrix(CollectionOptions.serializer()):  # type: ignore[misc]
    name = s.CharField(max_length=100)
    file = s.FileField(help_text="An .npz file.")


class ImportedMatrix(s.Serializer[Any]):
    id = s.IntegerField()
    samples = s.IntegerField()
    references = s.IntegerField()
    unknown = s.IntegerField(help_text="Rows and columns that name no image, and were left out.")


class ListedMatrix(s.Serializer[Any]):
    id = s.IntegerField()
    name = s.CharField()
    collections = s.ListField(child=s.CharField())
    samples = s.IntegerField()
    references = s.IntegerField()
    is_score = s.BooleanField()
    imported = s.BooleanField()


class ScoreFiles(s.Serializer[Any]):
    truth = s.FileField()
    predictions = s.FileField()


class SubmissionScore(s.Serializer[Any]):
    total = s.FloatField()
    images = s.IntegerField()
    clutter = s.IntegerField()
    missing = s.IntegerField()
    unmatched = s.IntegerField()
    code_table = s.BooleanField(help_text="Whether the weights came from an imported code table.")


class SaveWinner(s.Serializer[Any]):
    name = s.CharField(help_text="The new experiment's name.")


class ReproductionSerializer(s.ModelSerializer[Any]):
    """`result` is the JSON of the command, and empty until `job` is done."""

    collection = s.CharField(source="collection.name")
    job = JobSerializer(allow_null=True)

    class Meta:
        model: Any = Reproduction
        fields: Any = _JOB_FIELDS


class OptimisationSerializer(ReproductionSerializer):
    """`result` is the JSON of the command, and empty until `job` is done."""

    test_collection = s.CharField(source="test_collection.name")
    saved_as = s.SerializerMethodField(help_text="Empty once it is changed, deleted or hidden.")
    setting = s.SerializerMethodField()
    caveats = s.SerializerMethodField()

    class Meta:
        model = Optimisation
        fields = [
            *(*_JOB_FIELDS, "test_collection", "experiment", "parameters", "grid", "choose_on"),
            *("seed", "saved_as", "setting", "caveats"),
        ]

    def get_saved_as(self, search: Optimisation) -> str:
        return grid_search.saved_winner(search, self.context["request"])

    def get_setting(self, search: Optimisation) -> str:
        return grid_search.setting(search)

    def get_caveats(self, search: Optimisation) -> list[str]:
        return grid_search.caveats(search) if search.result else []
