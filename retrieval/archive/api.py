"""Collections, images and categories in the API."""

from typing import Any

import numpy as np
from django.db.models import QuerySet
from django.http import Http404
from drf_spectacular.utils import OpenApiParameter, extend_schema
from rest_framework import generics, mixins, serializers, viewsets
from rest_framework.permissions import BasePermission
from rest_framework.request import Request
from rest_framework.response import Response

from retrieval.accounts.roles import IsAdmin, IsRadiologist
from retrieval.archive.cards import address, cards
from retrieval.archive.categories import code_table
from retrieval.archive.collections import collection_of
from retrieval.archive.deletion import erase_images
from retrieval.archive.findings import statements_of
from retrieval.archive.history import last_change
from retrieval.archive.models import Collection, Image
from retrieval.archive.rows import Ids
from retrieval.archive.tree import tree_of
from retrieval.core.requests import refuse_unknown

COLLECTION = OpenApiParameter("collection", str, description="A collection's name.")
CATEGORY = OpenApiParameter("category", str, description="Its text, its code, or `id:` and its id.")

FINDING = OpenApiParameter("finding", str, description="Only images in which it is present.")


class CollectionSerializer(serializers.ModelSerializer[Collection]):
    class Meta:
        model = Collection
        fields = ["name", "description", "synthetic", "default_experiment"]


class LabelSerializer(serializers.Serializer[Any]):
    category = serializers.CharField(source="text")
    name = serializers.CharField(help_text="The category in plain words.")
    source = serializers.CharField()  # type: ignore[assignment]
    likelihood = serializers.FloatField()


def outlines_field(**settings: Any) -> serializers.ListField:
    point = serializers.ListField(child=serializers.FloatField())
    return serializers.ListField(
        child=serializers.ListField(child=point),
        help_text="Each is a list of points [x, y], in fractions of the upright picture.",
        **settings,
    )


class StatementSerializer(serializers.Serializer[Any]):
    name = serializers.CharField()
    present = serializers.BooleanField()
    source = serializers.CharField()  # type: ignore[assignment]
    outlines = outlines_field()


class ImageSerializer(serializers.ModelSerializer[Image]):
    collection = serializers.CharField(source="collection.name")
    name = serializers.CharField(
        source="card.name", help_text="The file's name for admins, and the id for others."
    )
    labels = LabelSerializer(source="card.labels", many=True)
    findings = serializers.ListField(
        child=serializers.CharField(),
        source="card.findings",
        help_text="The names of those that are present, and not merely predicted.",
    )
    statements = StatementSerializer(many=True, help_text="A finding without one is not known.")
    seen = serializers.IntegerField(help_text="Send it with a change, to overwrite no newer one.")
    thumbnail = serializers.URLField(read_only=True)

    class Meta:
        model = Image
        fields = [
            *("id", "name", "collection", "labels", "width", "height", "format"),
            *("findings", "statements", "notes", "metadata", "split", "held", "created"),
            *("thumbnail", "seen"),
        ]


class CategorySerializer(serializers.Serializer[Any]):
    id = serializers.IntegerField(source="node.category.pk")
    parent = serializers.IntegerField(source="node.category.parent_id", allow_null=True)  # type: ignore[assignment]
    category = serializers.CharField(source="node.category.text")
    name = serializers.CharField(help_text="The category in plain words.")
    images = serializers.IntegerField(source="node.images.size")


class CollectionList(generics.ListAPIView[Collection]):
    """The collections that you may see."""

    queryset = Collection.objects.none()
    serializer_class = CollectionSerializer

    def get_queryset(self) -> QuerySet[Collection]:
        return Collection.objects.visible_to(self.request)


class CategoryList(generics.GenericAPIView[Any]):
    serializer_class = CategorySerializer

    @extend_schema(parameters=[COLLECTION], responses=CategorySerializer(many=True))
    def get(self, request: Request) -> Response:
        """A collection's category tree, each node followed by its children."""
        page = self.paginate_queryset(tree_of(collection_of(request)).lines(code_table()))
        return self.get_paginated_response(CategorySerializer(page, many=True).data)


class ImageViewSet(mixins.DestroyModelMixin, viewsets.GenericViewSet[Image]):
    """The archive's images. Only admins delete them."""

    queryset = Image.objects.none()
    serializer_class = ImageSerializer
    lookup_value_regex = r"\d+"

    def get_permissions(self) -> list[BasePermission]:
        return [IsAdmin() if self.action == "destroy" else IsRadiologist()]

    def get_queryset(self) -> QuerySet[Image]:
        images = Image.objects.visible_to(self.request)
        return (
            images.only("pk") if self.action == "destroy" else images.select_related("collection")
        )

    @extend_schema(parameters=[COLLECTION, CATEGORY, FINDING])
    def list(self, request: Request) -> Response:
        refuse_unknown(request, ["collection", "category", "finding"])
        seen, tree = last_change(), tree_of(collection_of(request))
        ids = tree.images
        if wanted := request.query_params.get("category"):
            if not (node := tree.find(wanted)):
                raise Http404("This collection has no images of that category.")
            ids = node.images
        if finding := request.query_params.get("finding"):
            ids = np.intersect1d(ids, tree.with_finding(finding), assume_unique=True)
        return page_of_images(self, ids, seen)

    def retrieve(self, request: Request, pk: str) -> Response:
        return Response(_serialised(request, last_change(), self.get_object())[0])

    def perform_destroy(self, instance: Image) -> None:
        erase_images(Image.objects.filter(pk=instance.pk), self.request)


def page_of_images(view: generics.GenericAPIView[Any], ids: Ids, seen: int) -> Response:
    """The page that the view's request asks for."""
    listed: Any = view.paginate_queryset(ids)  # type: ignore[arg-type]
    images = Image.objects.visible_to(view.request).filter(pk__in=list(map(int, listed)))
    columns = {field.name for field in Image._meta.fields} & {*ImageSerializer.Meta.fields}
    page = images.select_related("collection").only(*columns, "collection__name").order_by("pk")
    return view.get_paginated_response(_serialised(view.request, seen, *page))


def _serialised(request: Request, seen: int, *images: Image) -> Any:
    ids, site = [image.pk for image in images], request.build_absolute_uri("/")[:-1]
    shown, known = cards(ids, request), statements_of(ids)
    for pk, image in zip(ids, images, strict=True):
        thumbnail = site + address(pk, "thumbnail")
        vars(image).update(card=shown[pk], statements=known[pk], thumbnail=thumbnail, seen=seen)
    return ImageSerializer(images, many=True).data
