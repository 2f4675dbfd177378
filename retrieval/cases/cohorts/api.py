"""Exporting a cohort, in the API."""

from typing import TYPE_CHECKING, Any

from django.db.models import QuerySet
from django.http import FileResponse
from django.shortcuts import get_object_or_404
from django.urls import reverse
from drf_spectacular.types import OpenApiTypes
from drf_spectacular.utils import extend_schema
from rest_framework import mixins, serializers, viewsets
from rest_framework.decorators import action
from rest_framework.request import Request
from rest_framework.response import Response

from retrieval.accounts.roles import IsDeveloper
from retrieval.archive.collections import collection_of
from retrieval.cases.api import SelectionSerializer
from retrieval.cases.cohorts import services, storage
from retrieval.cases.hits import Hits
from retrieval.cases.models import Cohort
from retrieval.cases.selections import Selection
from retrieval.core.requests import validated
from retrieval.jobs.api import JobSerializer
from retrieval.search.fields import IdField
from retrieval.search.sets import sets_for

if TYPE_CHECKING:
    OptionsSerializer = serializers.Serializer[Any]
else:
    OptionsSerializer = services.CohortOptions.serializer()


class NewCohortSerializer(SelectionSerializer, OptionsSerializer):
    """One of `images`, `set`, and `all` with the words and filters that gave the hits."""

    set = IdField(required=False, help_text="The id of a teaching set.")

    def validate(self, attrs: dict[str, Any]) -> dict[str, Any]:
        if [bool(attrs.get("images")), "all" in attrs, "set" in attrs].count(True) != 1:
            raise serializers.ValidationError("Give one of images, all and set.")
        return attrs


class CohortSerializer(serializers.ModelSerializer[Cohort]):
    owner = serializers.CharField(read_only=True, allow_null=True)
    job = JobSerializer(read_only=True, allow_null=True)
    unreadable = serializers.ListField(child=serializers.IntegerField(), read_only=True)
    expires = serializers.DateTimeField(read_only=True)
    size = serializers.IntegerField(read_only=True, allow_null=True, help_text="In bytes.")
    file = serializers.SerializerMethodField(help_text="Its ZIP, or null while there is none.")
    warning = serializers.SerializerMethodField()

    class Meta:
        model = Cohort
        fields = read_only_fields = [
            *("id", "owner", "job", "options", "images", "unreadable", "withdrawn"),
            *("created", "expires", "size", "file", "warning"),
        ]

    def get_file(self, cohort: Cohort) -> str | None:
        return None if cohort.size is None else reverse("api-cohort-file", args=[cohort.pk])

    def get_warning(self, cohort: Cohort) -> str:
        return services.WARNING


class Cohorts(mixins.DestroyModelMixin, viewsets.ReadOnlyModelViewSet[Cohort]):
    """Your exports. An admin sees everyone's."""

    permission_classes = [IsDeveloper]
    serializer_class = CohortSerializer
    queryset = Cohort.objects.none()

    def get_queryset(self) -> QuerySet[Cohort]:
        cohorts = Cohort.objects.visible_to(self.request).select_related("owner", "job__owner")
        return cohorts.defer("job__arguments")

    @extend_schema(request=NewCohortSerializer, responses={202: CohortSerializer})
    def create(self, request: Request) -> Response:
        """Start a job that writes the images as a ZIP, without what names their patients."""
        given = validated(NewCohortSerializer, request.data)
        cohort = services.start(_chosen(request, given), given, request)
        return Response(self.get_serializer(cohort).data, 202)

    @extend_schema(responses={(200, "application/zip"): OpenApiTypes.BINARY})
    @action(detail=True)
    def file(self, request: Request, pk: str) -> FileResponse:
        """The ZIP. The answer is 409 before it is written, and once it is withdrawn."""
        return storage.download(self.get_object())

    def perform_destroy(self, instance: Cohort) -> None:
        storage.delete(instance)


def _chosen(request: Request, given: dict[str, Any]) -> list[int]:
    if "set" in given:
        return get_object_or_404(sets_for(request), pk=given["set"]).shown
    collection = collection_of(request, given.get("collection"))
    if "all" in given:
        return Selection.whole(request, Hits(collection, given, request), given["all"]).ids
    return Selection.ticked(request, collection, given["images"]).ids
