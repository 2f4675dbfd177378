"""Finds named places."""

from typing import Any

from django.db.models import QuerySet
from rest_framework import serializers

from retrieval.archive.models import Collection
from retrieval.regions.models import Name, Place
from retrieval.search.options import FiniteField


class PlaceSearchSerializer(serializers.Serializer[Any]):
    name = serializers.CharField(default="", max_length=100, help_text="Words of the name.")
    above = FiniteField(default=0, min_value=0, max_value=1, help_text="The least confidence.")


def places_named(collection: Collection, name: str, above: float) -> QuerySet[Place]:
    """The places whose name holds all of the words, surest first."""
    names = Name.objects.filter(category__collection=collection)
    for word in name.casefold().split():
        names = names.filter(key__contains=word)
    places = Place.objects.filter(name__in=names, confidence__gte=above, image__held=False)
    return places.select_related("name__category")
