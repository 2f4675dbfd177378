"""Grid searches and the papers' experiments in the API."""

from typing import Any

from django.db.models import QuerySet
from django.http import HttpResponse
from drf_spectacular.types import OpenApiTypes
from drf_spectacular.utils import OpenApiParameter, extend_schema
from rest_framework import status, viewsets
from rest_framework.decorators import action
from rest_framework.request import Request
from rest_framework.response import Response

from retrieval.evaluation.api import ForDevelopers
from retrieval.inputs import validated
from retrieval.optimisation import optimising, paper_files, reproducing, serializers
from retrieval.optimisation.models import Optimisation, Reproduction
from retrieval.optimisation.serializers import OptimisationSerializer, ReproductionSerializer

FILE = OpenApiParameter("name", str, "path", enum=list(paper_files.FILES))


class StudyViewSet(ForDevelopers, viewsets.ReadOnlyModelViewSet[Any]):
    queryset: QuerySet[Any]

    def get_queryset(self) -> QuerySet[Any]:
        studies: QuerySet[Any] = self.queryset.model.visible_to(self.request)
        return studies

    def destroy(self, request: Request, pk: str) -> Response:
        """For its owner and admins."""
        self.get_object().discard(request)
        return Response(status=status.HTTP_204_NO_CONTENT)


class OptimisationViewSet(StudyViewSet):
    """Grid searches on the collections that you may see."""

    queryset = Optimisation.objects.none()
    serializer_class = OptimisationSerializer

    @extend_schema(request=serializers.StartOptimisation, responses={202: OptimisationSerializer})
    def create(self, request: Request) -> Response:
        """Starts a search as a job."""
        study = optimising.start(validated(serializers.StartOptimisation, request.data), request)
        return Response(self.get_serializer(study).data, status.HTTP_202_ACCEPTED)

    @extend_schema(request=serializers.SaveWinner)
    @action(detail=True, methods=["post"])
    def save(self, request: Request, pk: str) -> Response:
        """Saves the winner as an experiment of yours."""
        study = self.get_object()
        optimising.save_winner(
            study, validated(serializers.SaveWinner, request.data)["name"], request
        )
        return Response(self.get_serializer(study).data)


class ReproductionViewSet(StudyViewSet):
    """The papers' tables and figures on the collections that you may see."""

    queryset = Reproduction.objects.none()
    serializer_class = ReproductionSerializer

    @extend_schema(request=serializers.StartReproduction, responses={202: ReproductionSerializer})
    def create(self, request: Request) -> Response:
        """Starts the papers' experiments as a job."""
        study = reproducing.start(validated(serializers.StartReproduction, request.data), request)
        return Response(self.get_serializer(study).data, status.HTTP_202_ACCEPTED)

    @extend_schema(parameters=[FILE], responses=OpenApiTypes.BINARY)
    @action(detail=True, url_path=r"export/(?P<name>[\w.]+)")
    def export(self, request: Request, pk: str, name: str) -> HttpResponse:
        """One of the files that `irma papers` writes."""
        return paper_files.download(self.get_object(), name)
