"""Methods, networks, experiments, features and their contexts in the API."""

from collections.abc import Callable
from typing import Any

from django.db.models import QuerySet
from django.http import HttpResponse
from django.utils.http import content_disposition_header
from drf_spectacular.utils import OpenApiParameter, extend_schema
from rest_framework import viewsets
from rest_framework.decorators import action
from rest_framework.parsers import MultiPartParser
from rest_framework.request import Request
from rest_framework.response import Response
from rest_framework.views import APIView

from features.engine import checks, xml_export
from features.engine.descriptions import describe_methods, describe_types
from retrieval.accounts.roles import IsAdmin, IsDeveloper, Role, has_role
from retrieval.archive.api import COLLECTION
from retrieval.archive.collections import collection_of
from retrieval.core.requests import validated
from retrieval.jobs.api import JobSerializer, accepted
from retrieval.pipeline import models
from retrieval.pipeline.experiments import save_experiment, save_network, visible_networks
from retrieval.search.queries import Search
from retrieval.workbench import documents, runs, serializers
from retrieval.workbench.documents import user_of
from retrieval.workbench.sheets.base import FeatureSheet
from retrieval.workbench.sheets.images import feature_sheet, image_sheet
from retrieval.workbench.sheets.queries import query_sheet
from retrieval.workbench.sheets.sets import fit_sheet, matrix_sheet
from retrieval.workbench.switch import choices

XML = "application/xml"
gives_xml = extend_schema(responses={(200, XML): str})


class BuilderViewSet(viewsets.GenericViewSet[Any]):
    permission_classes = [IsDeveloper]

    def valid(self) -> dict[str, Any]:
        context = self.get_serializer_context()
        return validated(self.get_serializer_class(), self.request.data, context=context)


def _download(name: str, data: bytes) -> HttpResponse:
    disposition = content_disposition_header(True, f"{name}.xml")
    return HttpResponse(data, XML, headers={"Content-Disposition": disposition})


class MethodViewSet(BuilderViewSet):
    """The installed methods, with their ports and parameters."""

    serializer_class = serializers.MethodSerializer
    pagination_class = None

    def list(self, request: Request) -> Response:
        return Response(describe_methods())

    @gives_xml
    @action(detail=False)
    def xml(self, request: Request) -> HttpResponse:
        return _download("methods", xml_export.methods_xml())


class FeatureTypeViewSet(BuilderViewSet):
    """What flows between methods. A port also takes the descendants of its type."""

    serializer_class = serializers.FeatureTypeSerializer
    pagination_class = None

    def list(self, request: Request) -> Response:
        return Response(describe_types())

    @gives_xml
    @action(detail=False)
    def xml(self, request: Request) -> HttpResponse:
        return _download("feature-types", xml_export.types_xml())


class NetworkViewSet(BuilderViewSet, viewsets.ReadOnlyModelViewSet[models.Network]):
    """Versions of networks: your own, and those of published experiments."""

    queryset = models.Network.objects.none()
    serializer_class = serializers.NetworkSerializer
    lookup_value_regex = r"\d+"

    def get_queryset(self) -> QuerySet[models.Network]:
        return visible_networks(self.request)

    def create(self, request: Request) -> Response:
        """Saves your next version of that name. A refusal names the `node` at fault."""
        given = self.valid()
        row = save_network(given["name"], given["definition"], user_of(request), given["layout"])
        return Response(self.get_serializer(row).data, 201)

    @extend_schema(responses=serializers.CheckSerializer)
    @action(detail=False, methods=["post"], serializer_class=serializers.DefinitionSerializer)
    def check(self, request: Request) -> Response:
        """Lists what keeps a network from running, and saves nothing."""
        network = self.valid()["definition"]
        faults = checks.faults(network)
        found = {"faults": faults, "unused": [] if faults else checks.unused(network)}
        return Response(serializers.CheckSerializer(found).data)

    @gives_xml
    @action(detail=True)
    def xml(self, request: Request, pk: str) -> HttpResponse:
        row = self.get_object()
        data = xml_export.document_xml(documents.network_document(row))
        return _download(f"{row.name}-{row.version}", data)

    @extend_schema(responses={201: serializers.ImportedSerializer})
    @action(
        detail=False,
        methods=["post"],
        url_path="import",
        url_name="import",
        parser_classes=[MultiPartParser],
        serializer_class=serializers.XmlImportSerializer,
    )
    def import_file(self, request: Request) -> Response:
        """Saves the network or the experiment of an XML file."""
        row = documents.import_file(author=user_of(request), **self.valid())
        return Response(serializers.ImportedSerializer(row).data, 201)


class ExperimentViewSet(BuilderViewSet):
    """The experiments that you may run: built-in ones, published ones and your own."""

    queryset = models.Experiment.objects.none()
    serializer_class = serializers.ExperimentSerializer
    lookup_field = "name"

    def retrieve(self, request: Request, name: str) -> Response:
        return Response(self._described(name))

    @extend_schema(
        request=serializers.SavedExperimentSerializer, responses=serializers.ExperimentSerializer
    )
    def update(self, request: Request, name: str) -> Response:
        """Binds a network's parameters. Replaces your unpublished experiment of that name."""
        as_admin = has_role(request, Role.ADMIN)
        context = self.get_serializer_context()
        given = validated(serializers.SavedExperimentSerializer, request.data, context=context)
        save_experiment(name, author=user_of(request), as_admin=as_admin, **given)
        return Response(self._described(name))

    @extend_schema(parameters=[serializers.StatedVersionSerializer])
    def destroy(self, request: Request, name: str) -> Response:
        documents.delete(request, name, request.query_params.get("seen"))
        return Response(status=204)

    @gives_xml
    @action(detail=True)
    def xml(self, request: Request, name: str) -> HttpResponse:
        document = documents.experiment_document(documents.entry(request, name).name, request)
        return _download(name, xml_export.document_xml(document))

    @extend_schema(responses=serializers.ExperimentSerializer)
    @action(
        detail=True,
        methods=["post"],
        permission_classes=[IsAdmin],
        serializer_class=serializers.PublicationSerializer,
    )
    def publish(self, request: Request, name: str) -> Response:
        """Offers an experiment to everyone, or withdraws it."""
        documents.publish(request, name, **self.valid())
        return Response(self._described(name))

    @extend_schema(responses={202: JobSerializer})
    @action(
        detail=True,
        methods=["post"],
        permission_classes=[IsAdmin],
        serializer_class=serializers.DefaultSerializer,
    )
    def default(self, request: Request, name: str) -> Response:
        """Publishes an experiment as a collection's default. The job prepares the collection."""
        return accepted(request, documents.make_default(request, name, **self.valid()))

    def _described(self, name: str) -> Any:
        return serializers.ExperimentSerializer(documents.entry(self.request, name)).data


def _feature_view(make: Callable[..., FeatureSheet], name: str, text: str, *asked: str) -> Any:
    class FeatureEndpoint(APIView):
        permission_classes = [IsDeveloper]

        @extend_schema(
            operation_id=f"features_{name}",
            description=text,
            parameters=[OpenApiParameter(parameter, str) for parameter in asked],
            responses=serializers.FeatureSerializer,
        )
        def get(self, request: Request, **which: Any) -> Response:
            return Response(serializers.FeatureSerializer(make(request, **which)).data)

    return FeatureEndpoint.as_view()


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
        responses=serializers.ContextChoiceSerializer(many=True),
    )
    def get(self, request: Request) -> Response:
        """The contexts in which a collection's images can be shown, the experiment's first."""
        collection = collection_of(request)
        asked = {"experiment": request.GET.get("experiment")}
        found = choices(request, collection, Search.read(collection, asked, request).experiment)
        return Response(serializers.ContextChoiceSerializer(found, many=True).data)


class Runs(APIView):
    permission_classes = [IsDeveloper]

    @extend_schema(request=serializers.RunRequestSerializer, responses={202: JobSerializer})
    def post(self, request: Request) -> Response:
        """Does what `irma run_experiment` does. The job's `result` has the counts so far."""
        return accepted(
            request,
            runs.start(request, **validated(serializers.RunRequestSerializer, request.data)),
        )
