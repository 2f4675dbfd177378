"""A result as JSON, for the API and the command."""

from typing import Any

from rest_framework import serializers

from retrieval.core.requests import id_in
from retrieval.search.models import Query
from retrieval.search.options import FiniteField
from retrieval.search.services import Result


class IdField(serializers.IntegerField):
    def __init__(self, **settings: Any) -> None:
        super().__init__(min_value=1, max_value=2**53, **settings)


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
    id = serializers.IntegerField()
    name = serializers.CharField(help_text="The file's name for admins, and the id for others.")
    distance = serializers.FloatField()
    score = serializers.FloatField(help_text="From 0 to 1, and 1 for the same picture.")
    labels = serializers.ListField(child=serializers.CharField())
    same_image = serializers.BooleanField(help_text="A copy of the query. It does not vote.")
    rating = serializers.FloatField(help_text="What you rated it, or 0.")
    study_date = serializers.DateField(allow_null=True, help_text="Given with `patient=same`.")
    box = serializers.ListField(
        child=serializers.FloatField(),
        required=False,
        help_text="With `regions`, the matching place: left, top, right, bottom as fractions.",
    )


class PosteriorSerializer(serializers.Serializer[Any]):
    category = serializers.CharField()
    name = serializers.CharField(help_text="The category in plain words.")
    probability = serializers.FloatField()


class ResultSerializer(serializers.Serializer[Any]):
    """The neighbours of a query, nearest first, and its posteriors, best first."""

    id = serializers.IntegerField(help_text="This step, which can be refined.")
    parent = serializers.IntegerField(allow_null=True, help_text="The step that it refines.")  # type: ignore[assignment]
    query = serializers.CharField(help_text="The name as uploaded. It is not stored.")
    options = serializers.DictField(help_text="All that it ran with, filters included.")
    collection = serializers.CharField()
    experiment = serializers.CharField()
    level = serializers.CharField()
    neighbours = NeighbourSerializer(many=True)
    posteriors = PosteriorSerializer(many=True)
    code = serializers.CharField(allow_null=True, help_text="The IRMA code, `*` where unsure.")
    unfamiliar = serializers.BooleanField(help_text="Whether it is unlike the whole collection.")
    rotation = serializers.IntegerField(help_text="Degrees by which it was turned anticlockwise.")
    inverted = serializers.BooleanField(help_text="Whether it was read as a negative.")


def as_json(result: Result, query: Query, name: str = "") -> dict[str, Any]:
    """What ResultSerializer describes, which would take a millisecond to produce it."""
    return {
        "id": query.pk,
        "parent": query.parent,
        "query": name or str(query),
        "options": result.options.data,
        "collection": result.options.collection.name,
        "experiment": result.options.experiment.name,
        "level": result.options.level.value,
        "neighbours": [
            {
                "id": neighbour.card.id,
                "name": neighbour.card.name,
                "distance": neighbour.distance,
                "score": neighbour.score,
                "labels": [label.text for label in neighbour.card.voting],
                "same_image": neighbour.same_image,
                "rating": neighbour.rating,
                "study_date": neighbour.study_date,
            }
            | ({"box": neighbour.box} if neighbour.box else {})
            for neighbour in result.neighbours
        ],
        "posteriors": [vars(posterior) for posterior in result.posteriors],
        "code": result.code,
        "unfamiliar": result.unfamiliar,
        "rotation": result.turn % 4 * 90,
        "inverted": result.turn >= 4,
    }
