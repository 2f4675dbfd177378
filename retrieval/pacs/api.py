"""Sources, arrivals and DICOMweb imports in the API."""

from typing import Any, cast

from django.db.models import QuerySet
from drf_spectacular.utils import OpenApiParameter, extend_schema
from rest_framework import generics, serializers
from rest_framework.request import Request
from rest_framework.response import Response
from rest_framework.views import APIView

from retrieval.accounts.models import User
from retrieval.accounts.roles import IsAdmin
from retrieval.core.requests import validated
from retrieval.jobs.api import JobSerializer, accepted
from retrieval.pacs.models import Arrival
from retrieval.pacs.services import SearchForm, arrivals, overview, start_search


class PacsSourceSerializer(serializers.Serializer[Any]):
    key = serializers.CharField()
    address = serializers.CharField()
    callers = serializers.ListField(child=serializers.CharField())
    collection = serializers.CharField()
    open = serializers.BooleanField(help_text="Everyone who logs in sees the collection.")
    state = serializers.CharField(help_text="listening, watching, ready, failing or stopped.")
    problem = serializers.CharField()
    refusal = serializers.CharField(help_text="The last caller that was turned away.")
    counts = serializers.DictField(child=serializers.IntegerField())
    last_arrival = serializers.DateTimeField(allow_null=True)


class ArrivalSerializer(serializers.ModelSerializer[Arrival]):
    key = serializers.CharField(source="feed.key", help_text="Its source.")
    checksum = serializers.CharField(source="entry.path", help_text="The start of its SHA-256.")
    outcome = serializers.CharField(source="entry.outcome")
    note = serializers.CharField(source="entry.note")
    image = serializers.IntegerField(source="entry.image_id", allow_null=True)

    class Meta:
        model = Arrival
        fields = ["id", "key", "created", "checksum", "outcome", "note", "image"]


class DicomwebSearchSerializer(serializers.Serializer[Any]):
    server = serializers.CharField(help_text="Its name in IRMA_PACS_FILE.")
    since = serializers.DateField(required=False, help_text="The first study date.")
    until = serializers.DateField(required=False, help_text="The last study date.")
    modality = serializers.CharField(required=False, help_text="Default: the collection's.")


class AdminView(APIView):
    permission_classes = [IsAdmin]


class Sources(AdminView):
    @extend_schema(responses=PacsSourceSerializer(many=True))
    def get(self, request: Request) -> Response:
        """The configured sources and their state."""
        return Response(PacsSourceSerializer(overview(), many=True).data)


@extend_schema(parameters=[OpenApiParameter("failed", bool, description="Failures only.")])
class Arrivals(AdminView, generics.ListAPIView[Arrival]):
    """What the sources have brought, the newest first."""

    serializer_class = ArrivalSerializer

    def get_queryset(self) -> QuerySet[Arrival]:
        return arrivals(self.request.GET.get("failed") in serializers.BooleanField.TRUE_VALUES)


class Searches(AdminView):
    @extend_schema(request=DicomwebSearchSerializer, responses={202: JobSerializer})
    def post(self, request: Request) -> Response:
        """Import what a search finds on a configured DICOMweb server."""
        form = SearchForm(validated(DicomwebSearchSerializer, request.data))
        if not form.is_valid():
            raise serializers.ValidationError(
                {k: list(map(str, v)) for k, v in form.errors.items()}
            )
        return accepted(request, start_search(cast(User, request.user), **form.cleaned_data))
