"""A patient's timeline, and two of its films in the viewer: the pages and their API.

The current film is the image ``at``, or else the first example of the result at the address
``result``. ``beside`` is the id of the image that it is compared with.
"""

import json
from typing import Any

from django.contrib import messages
from django.http import Http404, HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.views.decorators.debug import sensitive_post_parameters
from django.views.decorators.http import require_POST, require_safe
from drf_spectacular.utils import OpenApiParameter, extend_schema
from rest_framework import serializers
from rest_framework.request import Request
from rest_framework.response import Response
from rest_framework.views import APIView

from retrieval.accounts import audit
from retrieval.core.requests import id_in, validated
from retrieval.search.timeline import OtherFilm, PatientNotStated, Timeline, state_patient
from retrieval.search.viewer.views import (
    chosen_image,
    chosen_result,
    first_pane,
    panel_context,
    picture_urls,
    result_address,
)

_RESULT = OpenApiParameter("result", str, description="Such as `/queries/7/`.")
_CURRENT = [OpenApiParameter("at", int, description="An image's id. Or give `result`."), _RESULT]


@require_safe
def timeline_page(request: HttpRequest) -> HttpResponse:
    timeline = _timeline(request)
    _audit(request, "browse", timeline, timeline.others)
    context = {"timeline": timeline, "back": _back(request, timeline)}
    return render(request, "search/viewer/timeline.html", context)


@require_safe
def compare(request: HttpRequest) -> HttpResponse:
    """The strip has the comparable films, oldest first, and the one that was asked for."""
    timeline = _timeline(request)
    chosen = _comparison(request, timeline)
    films = [
        (each, picture_urls(each.film.source))
        for group in timeline.groups
        for each in group.members
        if each.film is not timeline.current and (each.comparable or each == chosen)
    ]
    films.sort(key=lambda pair: pair[0].film.sequence)
    _audit(request, "view", timeline, [chosen])
    context = {
        "timeline": timeline,
        "chosen": chosen,
        "films": films,
        "turn": timeline.current.turn,
    }
    context |= {"back": _back(request, timeline)} | first_pane(request, timeline.current.source)
    return render(request, "search/viewer/comparison.html", context)


@require_safe
def about(request: HttpRequest) -> HttpResponse:
    """The side panel for the other film, with its alignment."""
    timeline = _timeline(request)
    comparison = _comparison(request, timeline)
    assert comparison.film.image
    matrix = timeline.alignment(comparison)
    _audit(request, "view", timeline, [comparison])
    context = {"comparison": comparison, "alignment": matrix and json.dumps(matrix)}
    context |= panel_context(request, comparison.film.image)
    return render(request, "search/viewer/_other_film.html", context)


@require_POST
@sensitive_post_parameters()
def patient(request: HttpRequest) -> HttpResponse:
    try:
        _state(request, request.POST.get("patient_id", ""), request.POST.get("issuer", ""))
    except PatientNotStated as error:
        messages.error(request, str(error))
    return redirect(result_address(request))


class FilmSerializer(serializers.Serializer[OtherFilm]):
    id = serializers.IntegerField(
        source="film.image.pk", allow_null=True, help_text="Or an upload."
    )
    collection = serializers.CharField(source="film.image.collection.name", allow_null=True)
    copies = serializers.ListField(
        source="film.copies", child=serializers.IntegerField(), help_text="Ids of the same film."
    )
    date = serializers.CharField(source="film.date", allow_blank=True)
    time = serializers.CharField(source="film.time", allow_blank=True)
    current = serializers.SerializerMethodField()
    order = serializers.CharField(help_text="`earlier`, `later`, `same study` or `unknown`.")
    comparable = serializers.BooleanField(help_text="No known anatomy, view or side differs.")
    findings = serializers.ListField(
        source="film.card.findings", child=serializers.CharField(), default=list
    )

    def get_current(self, comparison: OtherFilm) -> bool:
        return comparison.film is comparison.current


class FilmGroupSerializer(serializers.Serializer[Any]):
    category = serializers.CharField(source="name")
    films = FilmSerializer(source="members", many=True, help_text="Newest first, undated last.")


class TimelineSerializer(serializers.Serializer[Timeline]):
    has_patient = serializers.BooleanField()
    previous = serializers.IntegerField(
        source="previous.film.source.pk",
        allow_null=True,
        help_text="The latest comparable film that is known to be earlier.",
    )
    offered = serializers.IntegerField(
        source="offered.film.source.pk",
        allow_null=True,
        help_text="The previous film, or else a comparable one whose order is unknown.",
    )
    groups = FilmGroupSerializer(many=True)


class FilmPairSerializer(serializers.Serializer[Any]):
    id = serializers.IntegerField()
    order = serializers.CharField()
    doubts = serializers.ListField(child=serializers.CharField())
    alignment = serializers.ListField(
        child=serializers.ListField(child=serializers.FloatField()),
        allow_null=True,
        help_text="2 x 3. It takes (x, y, 1) in the current film to the same place in the other, "
        "as fractions. Null where moving the film would not help.",
    )


class StatedPatientSerializer(serializers.Serializer[Any]):
    patient_id = serializers.CharField(allow_blank=True, help_text="Blank takes it back.")
    issuer = serializers.CharField(allow_blank=True, default="")


class PatientTimeline(APIView):
    @extend_schema(parameters=_CURRENT, responses=TimelineSerializer)
    def get(self, request: Request) -> Response:
        """The films of an image's or a query's patient, by category and date."""
        timeline = _timeline(request)
        _audit(request, "browse", timeline, timeline.others)
        return Response(TimelineSerializer(timeline).data)


class FilmPair(APIView):
    @extend_schema(
        parameters=[*_CURRENT, OpenApiParameter("beside", int, description="Default: `offered`.")],
        responses=FilmPairSerializer,
    )
    def get(self, request: Request) -> Response:
        """How another film of the patient lies on the current one."""
        timeline = _timeline(request)
        pair = _comparison(request, timeline)
        _audit(request, "view", timeline, [pair])
        found = {"id": pair.film.source.pk, "order": pair.order, "doubts": pair.doubts}
        return Response(found | {"alignment": timeline.alignment(pair)})


class StatedPatient(APIView):
    @extend_schema(
        parameters=[OpenApiParameter("result", str, required=True)],
        request=StatedPatientSerializer,
        responses=TimelineSerializer,
    )
    def put(self, request: Request) -> Response:
        """Says whose film an upload is."""
        _state(request, **validated(StatedPatientSerializer, request.data))
        timeline = Timeline.of_result(request, chosen_result(request)[1])
        _audit(request, "browse", timeline, timeline.others)
        return Response(TimelineSerializer(timeline).data)


def _state(request: HttpRequest, patient_id: str, issuer: str) -> None:
    """An attempt is logged even if it fails, as it tells whether an id is known. The id is not."""
    example, result = chosen_result(request)
    audit.record(request, "state patient", query=example.source.pk)
    state_patient(request, result, patient_id, issuer)


def _timeline(request: HttpRequest) -> Timeline:
    if "at" in request.GET:
        return Timeline.of_image(request, chosen_image(request))
    return Timeline.of_result(request, chosen_result(request)[1])


def _comparison(request: HttpRequest, timeline: Timeline) -> OtherFilm:
    asked = request.GET.get("beside")
    if found := timeline.beside(id_in(asked)) if asked else timeline.offered:
        return found
    raise Http404("This patient has no such film to compare with.")


def _back(request: HttpRequest, timeline: Timeline) -> str:
    if "result" in request.GET:
        return result_address(request)
    return timeline.current.source.get_absolute_url()


def _audit(request: HttpRequest, action: str, timeline: Timeline, shown: list[OtherFilm]) -> None:
    """The log names every image that is shown, because all are one patient's."""
    films = [timeline.current, *(each.film for each in shown)]
    audit.record(request, action, path=request.path, image=[f.image.pk for f in films if f.image])
