"""Features, contexts and runs in the API."""

from collections.abc import Callable
from typing import Any

from django.urls import reverse
from drf_spectacular.utils import OpenApiParameter, extend_schema
from rest_framework import serializers
from rest_framework.request import Request
from rest_framework.response import Response
from rest_framework.views import APIView

from retrieval.accounts.roles import IsDeveloper
from retrieval.archive.api import COLLECTION
from retrieval.archive.collections import collection_of
from retrieval.core.requests import validated
from retrieval.jobs.api import JobSerializer, accepted
from retrieval.search.options import Options
from retrieval.workbench import runs
from retrieval.workbench.sheets.base import Entry, Sheet
from retrieval.workbench.sheets.images import feature_sheet, image_sheet
from retrieval.workbench.sheets.queries import query_sheet
from retrieval.workbench.sheets.sets import fit_sheet, matrix_sheet
from retrieval.workbench.switch import choices


class ContextChoiceSerializer(serializers.Serializer[Any]):
    key = serializers.CharField()
    name = serializers.CharField()
    type = serializers.CharField()
    current = serializers.BooleanField(help_text="Whether the experiment uses it.")


class ContextSerializer(serializers.Serializer[Any]):
    key = serializers.CharField()
    name = serializers.CharField()
    type = serializers.CharField()
    method = serializers.CharField()
    version = serializers.IntegerField()
    parameters = serializers.DictField(source="settings")
    inputs = serializers.SerializerMethodField(help_text="The key of each port's context.")

    def get_inputs(self, context: Any) -> dict[str, str]:
        return {port: source.key for port, source in context.inputs.items()}


class RelativeSerializer(serializers.Serializer[Any]):
    port = serializers.CharField()
    key = serializers.CharField(source="context.key")
    name = serializers.CharField(source="context.name")
    url = serializers.SerializerMethodField(help_text="Its own entry in this API, if it has one.")

    def get_url(self, entry: Entry) -> str | None:
        pages, api = reverse("feature-browser"), reverse("api-contexts").removesuffix("contexts/")
        return api + entry.url.removeprefix(pages) if entry.url.startswith(pages) else None


class FeatureSerializer(serializers.Serializer[Any]):
    id = serializers.IntegerField(allow_null=True, help_text="Null unless it is stored.")
    subject = serializers.CharField()
    context = ContextSerializer()  # type: ignore[assignment]
    created = serializers.DateTimeField(allow_null=True)
    problem = serializers.CharField(help_text="Why its value cannot be had, or empty.")
    facts = serializers.DictField(source="view.facts")
    downloads = serializers.DictField(help_text="URLs by file name.")
    inputs = RelativeSerializer(many=True)
    derived = RelativeSerializer(many=True)
    lineage = ContextSerializer(source="contexts", many=True)


class RunRequestSerializer(serializers.Serializer[Any]):
    experiment = serializers.CharField()
    collection = serializers.CharField(default="")


def _feature_view(make: Callable[..., Sheet], name: str, text: str, *asked: str) -> Any:
    class View(APIView):
        permission_classes = [IsDeveloper]

        @extend_schema(
            operation_id=f"features_{name}",
            description=text,
            parameters=[OpenApiParameter(parameter, str) for parameter in asked],
            responses=FeatureSerializer,
        )
        def get(self, request: Request, **which: Any) -> Response:
            return Response(FeatureSerializer(make(request, **which)).data)

    return View.as_view()


by_id = _feature_view(feature_sheet, "stored", "A stored feature, with its lineage.")
root = _feature_view(image_sheet, "root", "An image's ROOT, with all that was derived from it.")
of_image = _feature_view(image_sheet, "image", "An image's feature in the context with this key.")
of_fit = _feature_view(fit_sheet, "fit", "A fit, with its lineage.")
of_matrix = _feature_view(matrix_sheet, "matrix", "A result matrix, with its lineage.")
of_query = _feature_view(
    query_sheet, "query", "One `node` of the query at the page address `result`.", "result", "node"
)


class Contexts(APIView):
    permission_classes = [IsDeveloper]

    @extend_schema(
        parameters=[COLLECTION, OpenApiParameter("experiment", str)],
        responses=ContextChoiceSerializer(many=True),
    )
    def get(self, request: Request) -> Response:
        """The contexts in which a collection's images can be shown, the experiment's first."""
        collection = collection_of(request)
        asked = {"experiment": request.GET.get("experiment")}
        found = choices(request, collection, Options.read(collection, asked, request).experiment)
        return Response(ContextChoiceSerializer(found, many=True).data)


class Runs(APIView):
    permission_classes = [IsDeveloper]

    @extend_schema(request=RunRequestSerializer, responses={202: JobSerializer})
    def post(self, request: Request) -> Response:
        """Does what `irma run_experiment` does. The job's `result` has the counts so far."""
        return accepted(
            request, runs.start(request, **validated(RunRequestSerializer, request.data))
        )
