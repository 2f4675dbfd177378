"""Explanations and masks in the API."""

from typing import Any

from django.shortcuts import get_object_or_404
from drf_spectacular.utils import OpenApiParameter, extend_schema
from rest_framework import serializers
from rest_framework.request import Request
from rest_framework.response import Response
from rest_framework.views import APIView

from retrieval.accounts.roles import IsAdmin
from retrieval.archive.images import set_held
from retrieval.archive.models import Image
from retrieval.core.requests import validated
from retrieval.search.viewer.explanation import explain
from retrieval.search.viewer.masks import BadMasks
from retrieval.search.viewer.views import chosen_image, chosen_result, mask


def _grid(cell: Any, **options: Any) -> serializers.ListField:
    return serializers.ListField(child=serializers.ListField(child=cell), **options)


class ShareSerializer(serializers.Serializer[Any]):
    node = serializers.CharField()
    name = serializers.CharField()
    share = serializers.FloatField(help_text="Of the distance.")
    relative = serializers.FloatField(allow_null=True, help_text="Its distance over its mean.")


class DisplacementSerializer(serializers.Serializer[Any]):
    residuals = _grid(serializers.IntegerField(), help_text="Rows x columns of the query's icon.")
    shifts = _grid(
        serializers.ListField(child=serializers.IntegerField()), help_text="Down and right."
    )
    uncapped = _grid(serializers.IntegerField(), help_text="The residuals before the cap.")
    ceiling = serializers.FloatField(help_text="The uncapped residual that is drawn faintest.")
    box = serializers.ListField(
        child=serializers.FloatField(),
        help_text="The part of the query that the icon shows: left, top, right, bottom fractions.",
    )


class CarriedSerializer(serializers.Serializer[Any]):
    category = serializers.CharField()
    name = serializers.CharField()
    probability = serializers.FloatField()
    carriers = serializers.ListField(child=serializers.IntegerField(), help_text="Image ids.")


class WhySerializer(serializers.Serializer[Any]):
    shares = ShareSerializer(many=True)
    field = DisplacementSerializer(allow_null=True)
    posteriors = CarriedSerializer(many=True)


class MasksSerializer(serializers.Serializer[Image]):
    masks = _grid(serializers.FloatField(), help_text="Left, top, right, bottom, as fractions.")
    held = serializers.BooleanField(required=False, help_text="False releases the image.")
    seen = serializers.CharField(
        required=False, help_text="Send it back to get 409 if the picture has changed meanwhile."
    )


class Why(APIView):
    @extend_schema(
        parameters=[
            OpenApiParameter("result", str, required=True, description="Such as `/queries/7/`."),
            OpenApiParameter("at", int, required=True, description="A neighbour's id."),
        ],
        responses=WhySerializer,
    )
    def get(self, request: Request) -> Response:
        """Why an image matches a query."""
        image, (_, result) = chosen_image(request), chosen_result(request)
        return Response(explain(result, image.pk))


class Masks(APIView):
    permission_classes = [IsAdmin]
    serializer_class = MasksSerializer

    def get(self, request: Request, pk: int) -> Response:
        """The boxes that are black in every picture and feature of an image."""
        image = get_object_or_404(Image, pk=pk)
        return Response({"masks": image.masks, "held": image.held, "seen": image.version})

    def put(self, request: Request, pk: int) -> Response:
        """Replaces the masks."""
        image, given = get_object_or_404(Image, pk=pk), validated(MasksSerializer, request.data)
        try:
            mask(request, image, given["masks"], given.get("seen"))
        except BadMasks as error:
            raise serializers.ValidationError({"masks": [str(error)]}) from None
        if "held" in request.data:
            set_held(image, given["held"])
        return self.get(request, pk)
