"""The options of a query, the same for the page, the API and the command."""

import math
from collections.abc import Mapping
from copy import deepcopy
from dataclasses import dataclass, field, fields
from typing import Any

from django.http import HttpRequest
from rest_framework import serializers

from features.codes import Level
from retrieval.archive.collections import collection_of
from retrieval.archive.models import Collection
from retrieval.archive.tree import tree_of
from retrieval.pipeline.experiments import Experiment, UnknownExperiment, current_default, find
from retrieval.search.filters import PATIENTS, VIEWS, Filters

MOST_NEIGHBOURS = 1000
SMALLEST_BOX = 0.02
FILTERS = [each.name for each in fields(Filters)]


class FiniteField(serializers.FloatField):
    def to_internal_value(self, data: Any) -> float:
        if math.isnan(value := super().to_internal_value(data)):
            self.fail("invalid")
        return value


def sides_of(box: str) -> list[float]:
    return [float(side) for side in box.split(",")]


class BoxField(serializers.CharField):
    def to_internal_value(self, data: Any) -> str:
        try:
            left, top, right, bottom = sides = sides_of(str(data))
        except ValueError:
            raise serializers.ValidationError("Give four numbers: left,top,right,bottom.") from None
        if not all(0 <= side <= 1 for side in sides):
            raise serializers.ValidationError("Its sides are fractions of the picture, 0 to 1.")
        if round(min(right - left, bottom - top), 6) < SMALLEST_BOX:
            problem = f"Right must exceed left, and bottom top, by {SMALLEST_BOX} or more."
            raise serializers.ValidationError(problem)
        return ",".join(f"{round(side, 4):g}" for side in sides)


class OptionsSerializer(serializers.Serializer[Any]):
    collection = serializers.CharField(required=False, help_text="Default: `default`.")
    experiment = serializers.CharField(required=False, help_text="Default: the collection's own.")
    level = serializers.ChoiceField(list(Level), default=Level.LABEL.value)
    k = serializers.IntegerField(
        min_value=1, max_value=MOST_NEIGHBOURS, default=10, help_text="How many neighbours."
    )
    exhaustive = serializers.BooleanField(default=False, help_text="Bypass the shortlist.")
    box = BoxField(
        required=False,
        help_text="Search for this part of the first example: left,top,right,bottom as fractions. "
        "The default experiment is then `regions`.",
    )
    category = serializers.CharField(
        required=False, help_text="Only neighbours in or below this category: its text or code."
    )
    above = FiniteField(
        required=False,
        min_value=0,
        max_value=1,
        help_text="Only those whose likelihood of the category is above this, predicted or not.",
    )
    view = serializers.ChoiceField(
        list(VIEWS), required=False, help_text="Only this view, by DICOM header or IRMA code."
    )
    finding = serializers.CharField(
        required=False, max_length=200, help_text="Only neighbours with this finding."
    )
    words = serializers.CharField(
        required=False, max_length=200, help_text="Only those whose notes have all these words."
    )
    patient = serializers.ChoiceField(
        list(PATIENTS),
        required=False,
        help_text="Only the example's own patient, newest study first, or only other patients.",
    )

    def get_fields(self) -> dict[str, Any]:
        # Copying all the fields would cost each query more than checking those that it gives.
        if not hasattr(self, "initial_data"):
            return super().get_fields()
        return {
            name: deepcopy(each)
            for name, each in self._declared_fields.items()
            if name in self.initial_data or each.default is not serializers.empty
        }


NAMES = list(OptionsSerializer._declared_fields)


@dataclass(frozen=True)
class Options:
    collection: Collection
    experiment: Experiment
    level: Level = Level.LABEL
    k: int = 10
    exhaustive: bool = False
    filters: Filters = field(default_factory=Filters)
    #: The same as JSON, from which ``read`` makes them again.
    data: dict[str, Any] = field(default_factory=dict)

    @property
    def box(self) -> list[float] | None:
        return sides_of(self.data["box"]) if "box" in self.data else None

    @classmethod
    def asked(cls, given: Mapping[str, Any], request: HttpRequest) -> "Options":
        """``read`` for the collection that they name. Raises Http404 unless the user may see it."""
        return cls.read(collection_of(request, given.get("collection", "")), given, request)

    @classmethod
    def read(
        cls, collection: Collection, given: Mapping[str, Any], request: HttpRequest | None
    ) -> "Options":
        """Blank values take their defaults. Raises DRF's ValidationError."""
        form = OptionsSerializer(data={k: v for k, v in given.items() if v not in ("", None)})
        form.is_valid(raise_exception=True)
        data = form.validated_data
        try:
            named = data.get("experiment", "regions" if "box" in data else "")
            experiment = find(named, request) if named else current_default(collection)
        except UnknownExperiment as error:
            raise refusal("experiment", str(error)) from None
        if experiment.obstacle:
            raise refusal("experiment", experiment.obstacle)
        if "box" in data and not experiment.plan.by_region:
            raise refusal("box", f"The experiment {experiment.name} takes no box. Use regions.")
        data |= {"collection": collection.name, "experiment": experiment.name}
        level, filters = Level(data["level"]), _filters(collection, data)
        return cls(collection, experiment, level, data["k"], data["exhaustive"], filters, data)


def _filters(collection: Collection, data: Mapping[str, Any]) -> Filters:
    given = {name: data[name] for name in FILTERS if name in data}
    if "category" in data:
        given["category"] = tree_of(collection).find(data["category"])
        if not given["category"]:
            problem = f"{collection.name} has no images of the category {data['category']}."
            raise refusal("category", problem)
    elif "above" in data:
        raise refusal("above", "Choose the category whose likelihood is meant.")
    return Filters(**given)


def options_in(given: Mapping[str, Any]) -> dict[str, Any]:
    """The options among the values of a query string or a form."""
    return {name: given[name] for name in NAMES if name in given}


def refusal(name: str, problem: str) -> serializers.ValidationError:
    return serializers.ValidationError({name: [problem]})


def reasons(error: serializers.ValidationError) -> str:
    """A refusal as one line."""

    def lines(detail: Any) -> list[str]:
        if isinstance(detail, dict):
            return [f"{name}: {line}" for name in detail for line in lines(detail[name])]
        return (
            [line for part in detail for line in lines(part)]
            if isinstance(detail, list)
            else [detail]
        )

    return " ".join(lines(error.detail))
