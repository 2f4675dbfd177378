"""Sources, arrivals, imports from a PACS and a viewer's links in the API."""

from typing import Any, cast

from django.db.models import QuerySet
from drf_spectacular.utils import OpenApiParameter, extend_schema
from rest_framework import generics, serializers, status
from rest_framework.request import Request
from rest_framework.response import Response
from rest_framework.views import APIView

from retrieval.accounts.models import User
from retrieval.accounts.roles import IsAdmin
from retrieval.archive.models import Image
from retrieval.core.parsers import DICOM_BODY
from retrieval.core.requests import refuse_unknown, validated
from retrieval.jobs.api import JobSerializer, accepted
from retrieval.pacs.configuration import Server, named
from retrieval.pacs.diagnosis import diagnose
from retrieval.pacs.folders import names_of
from retrieval.pacs.links import KEYWORDS, LinkSerializer, films_of, query_of
from retrieval.pacs.models import Arrival
from retrieval.pacs.services import SearchForm, arrivals, overview, start_search
from retrieval.search.api import PREPARING, SearchView
from retrieval.search.forms import SearchOptions
from retrieval.search.models import KEPT_FACTS
from retrieval.search.queries import OptionsSerializer, Search
from retrieval.search.serializers import ResultSerializer
from retrieval.search.services import find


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
    name = serializers.CharField(
        default=None, allow_null=True, help_text="Of a failed file that is still in its folder."
    )

    class Meta:
        model = Arrival
        fields = ["id", "key", "created", "checksum", "outcome", "note", "image", "name"]


class ServerNameSerializer(serializers.Serializer[Any]):
    server = serializers.CharField(help_text="Its name in IRMA_PACS_FILE.")


class DiagnosisSerializer(serializers.Serializer[Any]):
    ok = serializers.BooleanField()
    lines = serializers.ListField(
        child=serializers.CharField(), help_text="What works, and then what is wrong."
    )


class LinkedFilmSerializer(serializers.Serializer[Any]):
    image_id = serializers.IntegerField(allow_null=True, help_text="If it is in the archive.")
    query = serializers.IntegerField(allow_null=True, help_text="If it was fetched.")
    facts = serializers.DictField(child=serializers.CharField())


class FilmChoiceSerializer(serializers.Serializer[Any]):
    films = LinkedFilmSerializer(many=True)
    missing = serializers.IntegerField(help_text="How many more were too many, or unreadable.")
    several_patients = serializers.BooleanField()


class DicomwebSearchSerializer(ServerNameSerializer):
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

    def paginate_queryset(self, queryset: Any) -> Any:
        page = super().paginate_queryset(queryset) or []
        names = names_of(page)
        for arrival in page:
            vars(arrival)["name"] = names.get(arrival.mark)
        return page


class Searches(AdminView):
    @extend_schema(request=DicomwebSearchSerializer, responses={202: JobSerializer})
    def post(self, request: Request) -> Response:
        """Import what a search finds on a configured PACS."""
        form = SearchForm(validated(DicomwebSearchSerializer, request.data))
        if not form.is_valid():
            raise serializers.ValidationError(
                {k: list(map(str, v)) for k, v in form.errors.items()}
            )
        return accepted(request, start_search(cast(User, request.user), **form.cleaned_data))


class ConnectionTests(AdminView):
    @extend_schema(request=ServerNameSerializer, responses=DiagnosisSerializer)
    def post(self, request: Request) -> Response:
        """Search a configured PACS and fetch one image, which is not kept."""
        server = named(Server, validated(ServerNameSerializer, request.data)["server"])
        return Response(DiagnosisSerializer(diagnose(server)).data)


OPENED = {200: ResultSerializer, 202: PREPARING, 300: FilmChoiceSerializer}


class Open(SearchView):
    @property
    def given(self) -> dict[str, Any]:
        refuse_unknown(self.request, [*SearchOptions.base_fields, *KEYWORDS])
        return self.request.query_params.dict()

    @extend_schema(parameters=[LinkSerializer, OptionsSerializer], responses=OPENED)
    def get(self, request: Request) -> Response:
        """Search with the film of a study, an instance or an accession number.

        A film that the archive lacks is fetched from the PACS, if you have that right. Several
        films give status 300 and their list. Asking again gives the same query.
        """
        return self._open(self.given)

    @extend_schema(
        parameters=[OptionsSerializer],
        request={"application/json": LinkSerializer, **DICOM_BODY},
        responses=OPENED,
    )
    def post(self, request: Request) -> Response:
        """The same with the ids in the body, which no proxy logs, or with a DICOM file."""
        if "image" in request.FILES:
            return self.begin()
        return self._open(request.data or self.given)

    def _open(self, given: Any) -> Response:
        request, link = self.request, validated(LinkSerializer, given)
        films = films_of(request, link, Search.asked(self.given, request).options)
        if len(films.shown) > 1 or films.missing:
            listed = [
                {
                    "image_id": film.pk if isinstance(film, Image) else None,
                    "query": None if isinstance(film, Image) else film.pk,
                    "facts": {
                        key: film.metadata[key] for key in KEPT_FACTS if key in film.metadata
                    },
                }
                for film in films.shown
            ]
            more = {"missing": films.missing, "several_patients": films.several_patients}
            return Response({"films": listed, **more}, status.HTTP_300_MULTIPLE_CHOICES)
        query = films.shown[0]
        if isinstance(query, Image):
            given = {"collection": query.collection.name} | self.given
            query = query_of(request, query, Search.asked(given, request).options)
        return Response(find(Search.stored(query, {}, request), request).as_json(query))
