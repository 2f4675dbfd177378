"""The options of a query, the same for the page, the API and the command."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from django.http import HttpRequest
from rest_framework import serializers

from features.codes import Level
from retrieval.archive.models import Collection
from retrieval.archive.tree import Node, tree_of
from retrieval.pipeline.experiments import Experiment, UnknownExperiment, current_default, find

MOST_NEIGHBOURS = 1000


class OptionsSerializer(serializers.Serializer[Any]):
    collection = serializers.CharField(required=False, help_text="Default: `default`.")
    experiment = serializers.CharField(required=False, help_text="Default: the collection's own.")
    level = serializers.ChoiceField(list(Level), default=Level.LABEL.value)
    k = serializers.IntegerField(
        min_value=1, max_value=MOST_NEIGHBOURS, default=10, help_text="How many neighbours."
    )
    category = serializers.CharField(
        required=False, help_text="Only neighbours in or below this category: its text or code."
    )
    exhaustive = serializers.BooleanField(default=False, help_text="Bypass the shortlist.")


@dataclass(frozen=True)
class Options:
    collection: Collection
    experiment: Experiment
    level: Level = Level.LABEL
    k: int = 10
    category: Node | None = None
    exhaustive: bool = False

    @classmethod
    def read(
        cls, collection: Collection, given: Mapping[str, Any], request: HttpRequest | None
    ) -> "Options":
        """Blank values take their defaults. Raises DRF's ValidationError."""
        form = OptionsSerializer(data={k: v for k, v in given.items() if v not in ("", None)})
        form.is_valid(raise_exception=True)
        data = form.validated_data
        try:
            named = data.get("experiment")
            experiment = find(named, request) if named else current_default(collection)
        except UnknownExperiment as error:
            raise serializers.ValidationError({"experiment": [str(error)]}) from None
        if experiment.obstacle:
            raise serializers.ValidationError({"experiment": [experiment.obstacle]})
        category = None
        if "category" in data and not (category := tree_of(collection).find(data["category"])):
            problem = f"{collection.name} has no images of the category {data['category']}."
            raise serializers.ValidationError({"category": [problem]})
        level = Level(data["level"])
        return cls(collection, experiment, level, data["k"], category, data["exhaustive"])


def reasons(error: serializers.ValidationError) -> str:
    """A refusal of ``Options.read`` as one line."""
    detail: Any = error.detail
    return " ".join(f"{name}: {problem}" for name in detail for problem in detail[name])
