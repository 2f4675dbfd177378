from typing import Any

from django.db.models import QuerySet
from django.http import HttpResponse
from django.utils.http import content_disposition_header
from drf_spectacular.utils import extend_schema
from rest_framework import viewsets
from rest_framework.decorators import action
from rest_framework.parsers import MultiPartParser
from rest_framework.request import Request
from rest_framework.response import Response

from features.engine import checks, xml_export
from features.engine.descriptions import describe_methods, describe_types
from features.engine.network import NetworkError
from retrieval.accounts.roles import IsAdmin, IsDeveloper, Role, has_role
from retrieval.core.requests import validated
from retrieval.jobs.api import JobSerializer, accepted
from retrieval.pipeline import models
from retrieval.pipeline.experiments import save_experiment, save_network, visible_networks
from retrieval.workbench import documents, serializers
from retrieval.workbench import documents as experiments
from retrieval.workbench.documents import user_of

XML = "application/xml"
gives_xml = extend_schema(responses={(200, XML): str})


class Base(viewsets.GenericViewSet[Any]):
    permission_classes = [IsDeveloper]

    def handle_exception(self, exc: Exception) -> Response:
        if isinstance(exc, NetworkError):
            return Response({"detail": str(exc), "node": exc.node}, 400)
        return super().handle_exception(exc)

    def valid(self) -> dict[str, Any]:
        context = self.get_serializer_context()
        return validated(self.get_serializer_class(), self.request.data, context=context)


def _download(name: str, data: bytes) -> HttpResponse:
    disposition = content_disposition_header(True, f"{name}.xml")
    return HttpResponse(data, XML, headers={"Content-Disposition": disposition})


class MethodViewSet(Base):
    """The installed methods, with their ports and parameters."""

    serializer_class = serializers.MethodSerializer
    pagination_class = None

    def list(self, request: Request) -> Response:
        return Response(describe_methods())

    @gives_xml
    @action(detail=False)
    def xml(self, request: Request) -> HttpResponse:
        return _download("methods", xml_export.methods_xml())


class FeatureTypeViewSet(Base):
    """What flows between methods. A port also takes the descendants of its type."""

    serializer_class = serializers.FeatureTypeSerializer
    pagination_class = None

    def list(self, request: Request) -> Response:
        return Response(describe_types())

    @gives_xml
    @action(detail=False)
    def xml(self, request: Request) -> HttpResponse:
        return _download("feature-types", xml_export.types_xml())


class NetworkViewSet(Base, viewsets.ReadOnlyModelViewSet[models.Network]):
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
        serializer_class=serializers.ImportSerializer,
    )
    def import_file(self, request: Request) -> Response:
        """Saves the network or the experiment of an XML file."""
        row = documents.import_file(author=user_of(request), **self.valid())
        return Response(serializers.ImportedSerializer(row).data, 201)


class ExperimentViewSet(Base):
    """The experiments that you may run: built-in ones, published ones and your own."""

    queryset = models.Experiment.objects.none()
    serializer_class = serializers.ExperimentSerializer
    lookup_field = "name"

    def retrieve(self, request: Request, name: str) -> Response:
        return Response(self._described(name))

    def update(self, request: Request, name: str) -> Response:
        """Binds a network's parameters. Replaces your unpublished experiment of that name."""
        as_admin = has_role(request, Role.ADMIN)
        save_experiment(name, author=user_of(request), as_admin=as_admin, **self.valid())
        return Response(self._described(name))

    def destroy(self, request: Request, name: str) -> Response:
        experiments.delete(request, name)
        return Response(status=204)

    @gives_xml
    @action(detail=True)
    def xml(self, request: Request, name: str) -> HttpResponse:
        document = documents.experiment_document(experiments.entry(request, name).name, request)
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
        experiments.publish(request, name, **self.valid())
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
        return accepted(request, experiments.make_default(request, name, **self.valid()))

    def _described(self, name: str) -> Any:
        return serializers.ExperimentSerializer(experiments.entry(self.request, name)).data
