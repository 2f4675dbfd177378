"""The region index, prototypes and names in the API."""

from typing import Any, cast

from django.shortcuts import get_object_or_404
from drf_spectacular.utils import extend_schema
from rest_framework import generics, serializers, status
from rest_framework.request import Request
from rest_framework.response import Response

from retrieval.accounts.models import User
from retrieval.accounts.roles import IsAdmin
from retrieval.archive.api import COLLECTION
from retrieval.archive.collections import collection_of
from retrieval.archive.models import Category, Image
from retrieval.core.requests import refuse_unknown, validated
from retrieval.jobs.api import JobSerializer, accepted
from retrieval.regions import index, places
from retrieval.regions.index import Indexed
from retrieval.regions.models import Name, Place
from retrieval.regions.places import PlaceSearchSerializer, places_named
from retrieval.search.api import SearchView
from retrieval.search.fields import BoxField, IdField, sides_of


class IndexSerializer(serializers.Serializer[Any]):
    on = serializers.BooleanField()
    images = serializers.IntegerField()
    seconds = serializers.FloatField(help_text="What indexing them all takes, estimated.")
    bytes = serializers.IntegerField(help_text="In the database and in the index together.")


class PrototypeSerializer(serializers.Serializer[Any]):
    category = IdField()
    text = serializers.CharField()
    image = IdField()
    seen = serializers.CharField(help_text="With it, a name is refused if the picture has changed.")


class PickSerializer(serializers.Serializer[Any]):
    image = IdField(allow_null=True, help_text="Null returns to the statistical choice.")


class NamingSerializer(serializers.Serializer[Any]):
    name = serializers.CharField(max_length=100)
    box = BoxField(help_text="On the prototype: left,top,right,bottom as fractions.")
    seen = serializers.CharField(required=False, help_text="The prototype's, as it was listed.")


class NamedSerializer(serializers.Serializer[Any]):
    id = IdField()
    job = JobSerializer(help_text="It carries the name to the category's images.")


class PlaceSerializer(serializers.ModelSerializer[Place]):
    name_id = IdField()
    name = serializers.CharField(source="name.text")
    category = serializers.CharField(source="name.category.text")

    class Meta:
        model = Place
        fields = ["name_id", "name", "category", "image", "box", "confidence"]


class RegionIndex(SearchView):
    permission_classes = [IsAdmin]

    @extend_schema(parameters=[COLLECTION], responses=IndexSerializer)
    def get(self, request: Request) -> Response:
        """Whether the search by region is on, and its cost, measured on a few images."""
        collection = collection_of(request)
        return Response({"on": index.is_on(collection), **vars(index.cost(collection))})

    @extend_schema(parameters=[COLLECTION], request=None, responses={202: JobSerializer})
    def post(self, request: Request) -> Response:
        """Turn it on."""
        return accepted(request, index.turn_on(collection_of(request), cast(User, request.user)))

    @extend_schema(parameters=[COLLECTION], responses={204: None})
    def delete(self, request: Request) -> Response:
        """Turn it off."""
        index.turn_off(collection_of(request))
        return Response(status=status.HTTP_204_NO_CONTENT)


class Prototypes(SearchView):
    @extend_schema(parameters=[COLLECTION], responses=PrototypeSerializer(many=True))
    def get(self, request: Request) -> Response:
        """Each category's prototype."""
        found = Indexed.of(collection_of(request)).prototypes()
        images = Image.objects.only("digest").in_bulk(found.values())
        return Response(
            [
                {"category": category.pk, "text": category.text, "image": pk, "seen": image.version}
                for category, pk in found.items()
                if (image := images.get(pk))
            ]
        )


class Prototype(SearchView):
    permission_classes = [IsAdmin]

    @extend_schema(request=PickSerializer, responses={204: None})
    def put(self, request: Request, pk: int) -> Response:
        """Pick a category's prototype."""
        category = get_object_or_404(Category, pk=pk)
        places.pick_prototype(category, validated(PickSerializer, request.data)["image"])
        return Response(status=status.HTTP_204_NO_CONTENT)


class Naming(SearchView):
    permission_classes = [IsAdmin]

    @extend_schema(request=NamingSerializer, responses={201: NamedSerializer})
    def post(self, request: Request, pk: int) -> Response:
        """Name a place on a category's prototype."""
        category = get_object_or_404(Category, pk=pk)
        data = validated(NamingSerializer, request.data)
        name, job = places.name_place(
            category, data["name"], sides_of(data["box"]), data.get("seen")
        )
        body = NamedSerializer({"id": name.pk, "job": job}, context={"request": request}).data
        return Response(body, status.HTTP_201_CREATED)


class NameDetail(generics.DestroyAPIView[Name]):
    """Remove a name from all images."""

    permission_classes = [IsAdmin]
    queryset = Name.objects.all()
    serializer_class = NamedSerializer


@extend_schema(parameters=[COLLECTION, PlaceSearchSerializer])
class Places(generics.ListAPIView[Place]):
    """The places whose name holds all of the words, surest first."""

    serializer_class = PlaceSerializer
    queryset = Place.objects.none()

    def get_queryset(self) -> Any:
        refuse_unknown(self.request, ["collection", "name", "above"])
        wanted = validated(PlaceSearchSerializer, self.request.query_params)
        return places_named(collection_of(self.request), **wanted)
