"""Finding images by words and filters, and acting on them, in the API."""

from typing import TYPE_CHECKING, Any

from drf_spectacular.utils import OpenApiParameter, extend_schema, extend_schema_serializer
from rest_framework import generics, serializers
from rest_framework.request import Request
from rest_framework.response import Response
from rest_framework.views import APIView

from retrieval.accounts.roles import IsAdmin
from retrieval.archive.api import ImageSerializer, page_of_images
from retrieval.archive.collections import collection_of
from retrieval.archive.history import last_change
from retrieval.archive.models import Subject
from retrieval.cases.forms import FindOptions
from retrieval.cases.hits import Hits
from retrieval.cases.selections import Selection, SelectionOutcome
from retrieval.core.requests import refuse_unknown, validated
from retrieval.review.api import SeenSerializer
from retrieval.review.decisions import MOST_IMAGES
from retrieval.review.verdicts import Verdict
from retrieval.search.fields import IdField

if TYPE_CHECKING:
    FindSerializer = serializers.Serializer[Any]
else:
    FindSerializer = FindOptions.serializer()

PAGING = [OpenApiParameter("page", int)]


class UnderstoodSerializer(serializers.Serializer[Any]):
    text = serializers.CharField()
    excluded = serializers.BooleanField()
    negation = serializers.CharField(help_text="The word that makes it an absent finding, if any.")
    alternative = serializers.BooleanField(help_text="Joined to the one before by `or`.")
    meanings = serializers.ListField(child=serializers.CharField())
    suggestion = serializers.CharField(help_text="A word that is close, if it matches nothing.")


class CountSerializer(serializers.Serializer[Any]):
    value = serializers.CharField()
    name = serializers.CharField()
    images = serializers.IntegerField(help_text="The hits with this value for the facet's filter.")
    chosen = serializers.BooleanField()


class FacetSerializer(serializers.Serializer[Any]):
    option = serializers.CharField(help_text="The filter that takes its values.")
    counts = CountSerializer(many=True)


@extend_schema_serializer(many=False)
class HitsSerializer(serializers.Serializer[Any]):
    count = serializers.IntegerField()
    next = serializers.URLField(allow_null=True)
    previous = serializers.URLField(allow_null=True)
    results = ImageSerializer(many=True)
    understood = UnderstoodSerializer(many=True)
    facets = FacetSerializer(many=True)
    fingerprint = serializers.CharField(help_text="Send it as `all` to act on all these hits.")


class SelectionSerializer(FindSerializer):
    """Either `images`, or `all` with the words and filters that gave the hits."""

    images = serializers.ListField(child=IdField(), required=False, max_length=MOST_IMAGES)
    all = serializers.CharField(
        required=False,
        help_text="The hits' `fingerprint`. If they have changed, the answer is 409.",
    )

    def validate(self, attrs: dict[str, Any]) -> dict[str, Any]:
        if bool(attrs.get("images")) == ("all" in attrs):
            raise serializers.ValidationError("Give either images or all.")
        return attrs


class SelectionLabelsSerializer(SelectionSerializer, SeenSerializer):
    labels = serializers.ListField(
        child=serializers.CharField(), help_text="All the labels that each image should have."
    )


class SelectionFindingSerializer(SelectionSerializer, SeenSerializer):
    name = serializers.CharField(help_text="The finding to mark. `finding` is a filter.")
    present = serializers.BooleanField(allow_null=True, help_text="`null` means not known.")


class SelectionDeletionSerializer(SelectionSerializer, SeenSerializer):
    pass


class SelectionSetSerializer(SelectionSerializer):
    name = serializers.CharField(help_text="A teaching set of yours, which may be new.")


class SelectionOutcomeSerializer(serializers.Serializer[Any]):
    images = serializers.IntegerField()
    changes = serializers.ListField(
        child=serializers.IntegerField(), help_text="An admin's changes, each with its undo."
    )
    proposals = serializers.IntegerField(help_text="How many another user has made.")


class Find(generics.GenericAPIView[Any]):
    @extend_schema(parameters=[FindSerializer, *PAGING], responses=HitsSerializer)
    def get(self, request: Request) -> Response:
        """The images that match words and filters, in order of id, with the facets' counts."""
        refuse_unknown(request, FindOptions.base_fields)
        seen, hits = last_change(), Hits(collection_of(request), request.query_params, request)
        response = page_of_images(self, hits.ids, seen)
        response.data |= {
            "understood": UnderstoodSerializer(hits.terms, many=True).data,
            "facets": FacetSerializer(hits.facets(whole_tree=True), many=True).data,
            "fingerprint": hits.fingerprint,
        }
        return response


class SelectionLabels(APIView):
    @extend_schema(request=SelectionLabelsSerializer, responses=SelectionOutcomeSerializer)
    def post(self, request: Request) -> Response:
        """Replace the labels of the selected images. Others than admins make proposals."""
        selection, given = _selected(request, SelectionLabelsSerializer)
        return _answer(selection.decide(Subject.LABELS, given["labels"], given.get("seen")))


class SelectionFindings(APIView):
    @extend_schema(request=SelectionFindingSerializer, responses=SelectionOutcomeSerializer)
    def post(self, request: Request) -> Response:
        """Mark one finding on the selected images. Others than admins make proposals."""
        selection, given = _selected(request, SelectionFindingSerializer)
        verdict = Verdict(given["name"], given["present"])
        return _answer(selection.decide(Subject.FINDINGS, [verdict], given.get("seen")))


class Collect(APIView):
    @extend_schema(request=SelectionSetSerializer, responses=SelectionOutcomeSerializer)
    def post(self, request: Request) -> Response:
        """Add the selected images to a teaching set."""
        selection, given = _selected(request, SelectionSetSerializer)
        return _answer(selection.collect(given["name"]))


class Delete(APIView):
    permission_classes = [IsAdmin]

    @extend_schema(request=SelectionDeletionSerializer, responses=SelectionOutcomeSerializer)
    def post(self, request: Request) -> Response:
        """Delete the selected images for good."""
        selection, given = _selected(request, SelectionDeletionSerializer)
        return _answer(selection.delete(given.get("seen")))


def _selected(
    request: Request, form: type[SelectionSerializer]
) -> tuple[Selection, dict[str, Any]]:
    given = validated(form, request.data)
    collection = collection_of(request, given.get("collection"))
    if "all" in given:
        return Selection.whole(request, Hits(collection, given, request), given["all"]), given
    return Selection.ticked(request, collection, given["images"]), given


def _answer(outcome: SelectionOutcome) -> Response:
    return Response(SelectionOutcomeSerializer(outcome).data)
