"""The quality list in the API. ``irma quality --json`` prints the same entries."""

from typing import Any, cast

from django.db.models import QuerySet
from django.http import StreamingHttpResponse
from drf_spectacular.types import OpenApiTypes
from drf_spectacular.utils import extend_schema
from rest_framework import generics, serializers
from rest_framework.request import Request
from rest_framework.response import Response
from rest_framework.views import APIView

from features.codes.regions import region_of_words
from features.quality.films import SuspicionKind
from retrieval.accounts import audit
from retrieval.accounts.models import User
from retrieval.accounts.roles import IsAdmin
from retrieval.archive.api import COLLECTION
from retrieval.archive.cards import sees_names
from retrieval.archive.collections import collection_of
from retrieval.archive.models import Collection
from retrieval.core.requests import validated
from retrieval.core.spreadsheets import csv_response
from retrieval.jobs.api import JobSerializer, accepted
from retrieval.review.decisions import LONGEST_LABEL
from retrieval.review.models import Suspicion
from retrieval.review.quality import checks, corrections, suspicions
from retrieval.review.quality.corrections import REMEDIES, Remedy


class SuspicionSerializer(serializers.Serializer[Suspicion]):
    id = serializers.IntegerField(source="image_id", help_text="The image.")
    name = serializers.SerializerMethodField(help_text="The file's name for admins, else the id.")
    kind = serializers.CharField(help_text=", ".join(f"`{kind}`" for kind in SuspicionKind))
    score = serializers.FloatField(help_text="Higher is surer. It compares within one kind.")
    other = serializers.IntegerField(
        source="other_id",
        allow_null=True,
        help_text="A film of the likely patient (for admins), view or body part, or its copy.",
    )
    against = serializers.IntegerField(
        source="against_id",
        allow_null=True,
        help_text="A film of the stated patient, view or body part.",
    )
    stated = serializers.CharField(help_text="The view or body part that it is filed under.")
    likely = serializers.CharField(help_text="The view or body part that it looks like.")
    text = serializers.SerializerMethodField(help_text="What is suspected, in plain words.")
    entry = serializers.IntegerField(source="pk", help_text="Send it to `quality/decisions/`.")
    actions = serializers.SerializerMethodField()

    def to_representation(self, suspicion: Suspicion) -> dict[str, Any]:
        return super().to_representation(suspicions.as_seen(suspicion, self.context["request"]))

    def get_name(self, suspicion: Suspicion) -> str:
        named = sees_names(self.context["request"])
        return suspicion.image.name if named else str(suspicion.image_id)

    def get_text(self, suspicion: Suspicion) -> str:
        return suspicions.sentence(suspicion.kind, suspicion.stated, suspicion.likely)

    def get_actions(self, suspicion: Suspicion) -> list[str]:
        return [*REMEDIES[suspicion.kind], Remedy.RIGHT]


class QualityQuerySerializer(serializers.Serializer[Any]):
    kind = serializers.ChoiceField([kind.value for kind in SuspicionKind], required=False)
    limit = serializers.IntegerField(default=100, min_value=1, max_value=1000)
    offset = serializers.IntegerField(default=0, min_value=0, max_value=2**31)


class QualityListSerializer(serializers.Serializer[Any]):
    count = serializers.IntegerField()
    job = serializers.IntegerField(allow_null=True, help_text="Ask again when this job is done.")
    results = SuspicionSerializer(many=True)


class QualityDecisionSerializer(serializers.Serializer[Any]):
    entry = serializers.IntegerField(min_value=1, max_value=2**53)
    action = serializers.ChoiceField([remedy.value for remedy in Remedy])
    value = serializers.CharField(
        default="",
        allow_blank=True,
        max_length=LONGEST_LABEL,
        help_text="A patient's id, a view or a label, in place of the suggested one.",
    )
    issuer = serializers.CharField(default="", allow_blank=True, max_length=LONGEST_LABEL)


class FilingChangeSerializer(serializers.Serializer[Any]):
    change = serializers.IntegerField(help_text="`changes/ID/undo/` takes it back.")


class QualityList(APIView):
    @extend_schema(parameters=[COLLECTION, QualityQuerySerializer], responses=QualityListSerializer)
    def get(self, request: Request) -> Response:
        """The suspicions that wait, kind by kind and the surest first."""
        given, collection = validated(QualityQuerySerializer, request.GET), collection_of(request)
        job, rows = checks.submit_due(collection), suspicions.waiting(collection)
        if "kind" in given:
            rows = rows.filter(kind=given["kind"])
        page = rows[given["offset"] : given["offset"] + given["limit"]]
        answer = {"count": rows.count(), "job": job and job.pk, "results": page}
        return Response(QualityListSerializer(answer, context={"request": request}).data)


class QualityDecision(APIView):
    permission_classes = [IsAdmin]

    @extend_schema(request=QualityDecisionSerializer, responses=FilingChangeSerializer)
    def post(self, request: Request) -> Response:
        """Corrects an image, or says that it is right. 409 if the entry is out of date."""
        edit = corrections.decide(request, **validated(QualityDecisionSerializer, request.data))
        return Response({"change": edit.pk})


class DisagreementSerializer(serializers.Serializer[Any]):
    image = serializers.IntegerField()
    body_part = serializers.CharField()
    stated = serializers.CharField(help_text="The region of `body_part`.")
    predicted = serializers.CharField()
    probability = serializers.FloatField()


def _disagreements(collection: Collection) -> Any:
    """The entries whose header's BodyPartExamined is in another region than the picture."""
    found = []
    for each in suspicions.waiting(collection).filter(kind=SuspicionKind.WRONG_BODY_PART):
        part = each.image.metadata.get("body_part", "")
        stated, predicted = region_of_words(part), region_of_words(each.likely)
        if stated and predicted and stated != predicted:
            values = each.image_id, part, stated, predicted, round(min(each.score, 1), 4)
            found.append(dict(zip(DisagreementSerializer().fields, values, strict=True)))
    return found


@extend_schema(parameters=[COLLECTION])
class BodyParts(generics.ListAPIView[Suspicion]):
    """The part of the quality list that disagrees with BodyPartExamined, the surest first."""

    permission_classes = [IsAdmin]
    serializer_class = DisagreementSerializer

    def get_queryset(self) -> QuerySet[Suspicion]:
        return cast(QuerySet[Suspicion], _disagreements(collection_of(self.request)))

    @extend_schema(request=None, responses={202: JobSerializer})
    def post(self, request: Request) -> Response:
        """Brings the collection's quality list up to date."""
        return accepted(request, checks.submit(collection_of(request), cast(User, request.user)))


class BodyPartsFile(APIView):
    permission_classes = [IsAdmin]

    @extend_schema(parameters=[COLLECTION], responses={(200, "text/csv"): OpenApiTypes.STR})
    def get(self, request: Request) -> StreamingHttpResponse:
        """The same as CSV."""
        collection = collection_of(request)
        audit.record(request, "export body parts", collection=collection.pk)
        header = ["image", "body part examined", "its region", "predicted region", "probability"]
        rows = [list(row.values()) for row in _disagreements(collection)]
        return csv_response(f"{collection.name}-body-parts.csv", header, rows)
