"""The API of imports."""

from typing import TYPE_CHECKING, Any, cast

from django.http import StreamingHttpResponse
from drf_spectacular.types import OpenApiTypes
from drf_spectacular.utils import extend_schema, extend_schema_field
from rest_framework import serializers, status, viewsets
from rest_framework.decorators import action
from rest_framework.request import Request
from rest_framework.response import Response

from retrieval.accounts.models import User
from retrieval.accounts.roles import IsAdmin
from retrieval.archive.models import DEFAULT_COLLECTION
from retrieval.ingest import jobs, report, services, undo
from retrieval.ingest.models import Import
from retrieval.ingest.options import ImportChoices, Refused
from retrieval.jobs.api import JobSerializer

if TYPE_CHECKING:
    ImportChoicesSerializer = serializers.Serializer[Import]
else:
    ImportChoicesSerializer = ImportChoices.serializer()


class ImportChangeSerializer(ImportChoicesSerializer):
    label_file = serializers.CharField(
        required=False, allow_blank=True, help_text="Its path inside the archive."
    )


class NewImportSerializer(ImportChoicesSerializer):
    archive = serializers.FileField(required=False, help_text="A ZIP or tar.")
    folder = serializers.CharField(required=False, help_text="Or a path under IRMA_IMPORT_ROOTS.")
    labels = serializers.ListField(
        child=serializers.FileField(), required=False, help_text="Default: those among the images."
    )
    outlines = serializers.ListField(
        child=serializers.FileField(), required=False, help_text="COCO, or tables of boxes."
    )
    mapping = serializers.FileField(required=False, help_text="An earlier import's, as JSON.")
    code_table = serializers.FileField(required=False)
    collection = serializers.CharField(default=DEFAULT_COLLECTION, help_text="Made if it is new.")
    groups = serializers.ListField(
        child=serializers.CharField(), required=False, help_text="Only these see a new collection."
    )
    dry_run = serializers.BooleanField(default=False, help_text="Stop at the preview.")


class FailureSerializer(serializers.Serializer[Any]):
    name = serializers.CharField()
    path = serializers.CharField()
    reason = serializers.CharField()


class ImportSerializer(serializers.ModelSerializer[Import]):
    collection = serializers.CharField(source="collection_name", read_only=True)
    job = JobSerializer(allow_null=True)
    counts = serializers.DictField(child=serializers.IntegerField(), help_text="Once the job ends.")

    class Meta:
        model = Import
        fields = ["id", "name", "collection", "stage", "job", "counts", "created"]


class ImportDetailSerializer(ImportSerializer):
    preview = serializers.DictField(help_text="How labels matched, or `problem` and its `choices`.")
    mapping = serializers.DictField(
        help_text="The options that give the next delivery these roles."
    )
    failed = serializers.SerializerMethodField()

    class Meta(ImportSerializer.Meta):
        fields = [*ImportSerializer.Meta.fields, "preview", "mapping", "failed"]

    @extend_schema_field(FailureSerializer(many=True))
    def get_failed(self, record: Import) -> list[dict[str, str]]:
        return report.failed(record)


class ImportViewSet(viewsets.ReadOnlyModelViewSet[Import]):
    """Imports of folders and archives, for admins. Cancel and resume one through its job."""

    queryset = Import.objects.select_related("job__owner", "collection")
    permission_classes = [IsAdmin]
    lookup_value_regex = r"\d+"

    def get_serializer_class(self) -> type[ImportSerializer]:
        return ImportSerializer if self.action == "list" else ImportDetailSerializer

    @extend_schema(
        request=NewImportSerializer,
        responses={201: ImportDetailSerializer, 202: ImportDetailSerializer},
    )
    def create(self, request: Request) -> Response:
        """Starts an import (202), or with `dry_run` keeps it as a preview for a day (201)."""
        arguments = _valid(NewImportSerializer(data=request.data))
        dry_run = arguments.pop("dry_run")
        record = services.draft(cast(User, request.user), **arguments)
        if dry_run:
            return self._answer(record, status.HTTP_201_CREATED)
        try:
            jobs.start(record)
        except Refused:
            services.discard(record)
            raise
        return self._answer(record, status.HTTP_202_ACCEPTED)

    @extend_schema(request=ImportChangeSerializer)
    def partial_update(self, request: Request, pk: str) -> Response:
        """Changes the options of a preview, and previews again."""
        record = self.get_object()
        services.adjust(record, **_valid(ImportChangeSerializer(data=request.data, partial=True)))
        return self._answer(record, status.HTTP_200_OK)

    def destroy(self, request: Request, pk: str) -> Response:
        """Drops an import that never began, with its uploads."""
        services.discard(self.get_object())
        return Response(status=status.HTTP_204_NO_CONTENT)

    @extend_schema(request=None, responses={202: ImportDetailSerializer})
    @action(detail=True, methods=["post"])
    def start(self, request: Request, pk: str) -> Response:
        """Starts a previewed import."""
        jobs.start(record := self.get_object())
        return self._answer(record, status.HTTP_202_ACCEPTED)

    @extend_schema(request=None, responses={202: ImportDetailSerializer})
    @action(detail=True, methods=["post"])
    def undo(self, request: Request, pk: str) -> Response:
        """Removes the images that only this import brought, and restores the labels it replaced.

        After a watched folder with `remove = true`, that destroys their only copy.
        """
        undo.undo(record := self.get_object())
        return self._answer(record, status.HTTP_202_ACCEPTED)

    @extend_schema(responses={(200, "text/csv"): OpenApiTypes.STR})
    @action(detail=True)
    def report(self, request: Request, pk: str) -> StreamingHttpResponse:
        """Each file or label that failed or was noted, and why."""
        return report.report_response(self.get_object())

    def _answer(self, record: Import, code: int) -> Response:
        return Response(self.get_serializer(record).data, code)


def _valid(serializer: serializers.Serializer[Import]) -> dict[str, Any]:
    serializer.is_valid(raise_exception=True)
    return dict(serializer.validated_data)
