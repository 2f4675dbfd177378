"""A result as JSON, for the API and the command."""

from typing import Any

from rest_framework import serializers

from retrieval.search.finding import Result


class NeighbourSerializer(serializers.Serializer[Any]):
    id = serializers.IntegerField()
    name = serializers.CharField(help_text="The file's name for admins, and the id for others.")
    distance = serializers.FloatField()
    score = serializers.FloatField(help_text="From 0 to 1, and 1 for the same picture.")
    labels = serializers.ListField(child=serializers.CharField())
    same_image = serializers.BooleanField(help_text="A copy of the query. It does not vote.")


class PosteriorSerializer(serializers.Serializer[Any]):
    category = serializers.CharField()
    name = serializers.CharField(help_text="The category in plain words.")
    probability = serializers.FloatField()


class ResultSerializer(serializers.Serializer[Any]):
    """The neighbours of a query, nearest first, and its posteriors, best first."""

    id = serializers.IntegerField()
    query = serializers.CharField(help_text="The name as uploaded. It is not stored.")
    collection = serializers.CharField()
    experiment = serializers.CharField()
    level = serializers.CharField()
    neighbours = NeighbourSerializer(many=True)
    posteriors = PosteriorSerializer(many=True)
    code = serializers.CharField(allow_null=True, help_text="The IRMA code, `*` where unsure.")
    unfamiliar = serializers.BooleanField(help_text="Whether it is unlike the whole collection.")
    rotation = serializers.IntegerField(help_text="Degrees by which it was turned anticlockwise.")
    inverted = serializers.BooleanField(help_text="Whether it was read as a negative.")


def as_json(result: Result, query: int, name: str) -> dict[str, Any]:
    """What ResultSerializer describes, which would take a millisecond to produce it."""
    return {
        "id": query,
        "query": name,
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
            }
            for neighbour in result.neighbours
        ],
        "posteriors": [vars(posterior) for posterior in result.posteriors],
        "code": result.code,
        "unfamiliar": result.unfamiliar,
        "rotation": result.turn % 4 * 90,
        "inverted": result.turn >= 4,
    }
