"""What the query API reads and writes. ``irma query --json`` prints the same result."""

from collections.abc import Callable
from typing import Any

from rest_framework import serializers

from retrieval.core.requests import id_in
from retrieval.search.fields import FiniteField, IdField
from retrieval.search.forms import SearchOptions
from retrieval.search.models import Query

_LABELS = {name: option.label for name, option in SearchOptions.base_fields.items()}
_LABELS |= {"name": "Name", "experiment": "Compare by"}


def refusal(name: str, problem: str) -> serializers.ValidationError:
    return serializers.ValidationError({name: [problem]})


def reasons(error: Exception) -> str:
    """An error's message, or those of all fields of a ValidationError, as one line."""
    return " ".join(_lines(getattr(error, "detail", str(error)), lambda name: f"{name}: "))


def plain_reasons(error: Exception) -> str:
    """``reasons`` for a page, where a field goes by its label, or is not named if it has none."""

    def label(name: str) -> str:
        return f"{_LABELS[name]}: " if name in _LABELS else ""

    return " ".join(_lines(getattr(error, "detail", str(error)), label))


def _lines(detail: Any, prefix: Callable[[str], str]) -> list[str]:
    if isinstance(detail, dict):
        return [prefix(name) + line for name in detail for line in _lines(detail[name], prefix)]
    if isinstance(detail, list):
        return [line for part in detail for line in _lines(part, prefix)]
    return [detail]


class ExampleSerializer(serializers.Serializer[Any]):
    image = serializers.FileField(required=False)
    image_id = IdField(required=False, help_text="An image of the archive, in place of a file.")


class FeedbackSerializer(serializers.Serializer[Any]):
    ratings = serializers.DictField(
        child=FiniteField(min_value=-1, max_value=1),
        help_text="By image id: from -1, irrelevant, to 1, relevant. 0 withdraws a rating.",
    )

    def validate_ratings(self, ratings: dict[str, float]) -> dict[int, float]:
        for image in ratings:
            if id_in(image) is None:
                raise serializers.ValidationError(f"{image[:40]!r} is not the id of an image.")
        return {int(image): rating for image, rating in ratings.items()}


class CombinationSerializer(serializers.Serializer[Any]):
    operator = serializers.ChoiceField(
        ["and", "or"], help_text="`and` takes the lower of two scores, and `or` the higher."
    )
    other = IdField(help_text="A step of this query, or of another one of your own.")


class StepSerializer(serializers.ModelSerializer[Query]):
    class Meta:
        model = Query
        fields = ["id", "parent", "caption", "created"]


class NeighbourSerializer(serializers.Serializer[Any]):
    id = serializers.IntegerField(source="card.id")
    name = serializers.CharField(
        source="card.name", help_text="The file's name for admins, and the id for others."
    )
    distance = serializers.FloatField()
    score = serializers.FloatField(help_text="From 0 to 1, and 1 for the same picture.")
    labels = serializers.ListField(child=serializers.CharField())
    findings = serializers.ListField(
        source="card.findings",
        child=serializers.CharField(),
        help_text="The names of those that are present, and not merely predicted.",
    )
    same_image = serializers.BooleanField(help_text="A copy of the query. It does not vote.")
    rating = serializers.FloatField(help_text="What you rated it, or 0.")
    study_date = serializers.DateField(allow_null=True, help_text="Given with `patient=same`.")
    box = serializers.ListField(
        child=serializers.FloatField(),
        required=False,
        help_text="With `regions`, the matching place: left, top, right, bottom as fractions.",
    )
    present = serializers.BooleanField(
        required=False,
        help_text="With `about`, whether that finding is stated to be present, or else absent.",
    )

    def to_representation(self, neighbour: Any) -> dict[str, Any]:
        data = super().to_representation(neighbour)
        if data["present"] is None:
            del data["present"]
        if not data["box"]:
            del data["box"]
        return data


class PosteriorSerializer(serializers.Serializer[Any]):
    category = serializers.CharField()
    name = serializers.CharField(help_text="The category in plain words.")
    probability = serializers.FloatField()

    def to_representation(self, posterior: Any) -> dict[str, Any]:
        # A result has hundreds of these, and going field by field would add a millisecond.
        return dict(vars(posterior))


class LikelihoodSerializer(serializers.Serializer[Any]):
    finding = serializers.CharField()
    probability = serializers.FloatField()
    reliable = serializers.BooleanField(
        help_text="Whether the model beats the category alone on other patients, has seen a case "
        "in the query's category, and the query is like the collection. "
        "Do not show the probability otherwise."
    )
    likely = serializers.BooleanField(help_text="Whether the result page points it out.")
    box = serializers.ListField(
        child=serializers.FloatField(),
        allow_null=True,
        help_text="Where the model looks: left, top, right, bottom as fractions of the query.",
    )
    rate = serializers.FloatField(help_text="Its share of the read images in the query's category.")
    auc = serializers.FloatField(
        allow_null=True,
        help_text="With patients left out: in the query's category if that has enough cases, "
        "and otherwise within all categories together.",
    )


class ResultSerializer(serializers.Serializer[Any]):
    """The neighbours of a query, nearest first, and its posteriors, best first."""

    id = serializers.IntegerField(source="step.pk", help_text="This step, which can be refined.")
    parent = serializers.IntegerField(  # type: ignore[assignment]
        source="step.parent", allow_null=True, help_text="The step that it refines."
    )
    query = serializers.CharField(help_text="The name as uploaded. It is not stored.")
    options = serializers.DictField(
        source="search.options", help_text="All that it ran with, filters included."
    )
    collection = serializers.CharField(source="search.collection.name")
    experiment = serializers.CharField(source="search.experiment.name")
    level = serializers.CharField(source="search.level.value")
    neighbours = NeighbourSerializer(many=True)
    posteriors = PosteriorSerializer(many=True)
    findings = LikelihoodSerializer(
        many=True, help_text="Every finding that has a model, likeliest first. It is no diagnosis."
    )
    about = serializers.CharField(
        allow_null=True, help_text="The finding that the neighbours are with, and then without."
    )
    code = serializers.CharField(allow_null=True, help_text="The IRMA code, `*` where unsure.")
    unfamiliar = serializers.BooleanField(help_text="Whether no category can be trusted.")
    unsure = serializers.BooleanField(help_text="Whether no category reaches 50 %.")
    warnings = serializers.ListField(child=serializers.DictField(), help_text="`kind` and `text`.")
    rotation = serializers.IntegerField(help_text="Degrees by which it was turned anticlockwise.")
    inverted = serializers.BooleanField(help_text="Whether it was read as a negative.")


def turn_in_words(rotation: int, inverted: bool) -> str:
    """Such as "turned left and inverted". It is empty for a query that was searched as it came."""
    turned = {90: "turned left", 180: "turned upside down", 270: "turned right"}.get(rotation)
    return " and ".join(filter(None, [turned, "inverted" if inverted else None]))
