"""Groups in the API."""

from typing import Any

from drf_spectacular.utils import extend_schema
from rest_framework import serializers, status
from rest_framework.request import Request
from rest_framework.response import Response
from rest_framework.views import APIView

from features.errors import UserError
from retrieval.accounts.roles import IsAdmin
from retrieval.archive import history
from retrieval.archive.api import COLLECTION
from retrieval.archive.collections import collection_of
from retrieval.core.requests import validated
from retrieval.pipeline.searcher import Preparing
from retrieval.review.api import SeenSerializer
from retrieval.review.groups import actions
from retrieval.review.groups.offers import DEEPEST, Grouping, Offers


def _ids(**settings: Any) -> serializers.ListField:
    number = serializers.IntegerField(min_value=1, max_value=2**53)
    return serializers.ListField(child=number, **settings)


class GroupQuerySerializer(Grouping.serializer()):  # type: ignore[misc]
    image = serializers.IntegerField(
        required=False, min_value=1, max_value=2**53, help_text="Only this image's group."
    )
    splits = serializers.IntegerField(
        default=0,
        min_value=0,
        max_value=DEEPEST,
        help_text="Split the group of `image` this often. Its half comes first, then the other.",
    )


class GroupSuggestionSerializer(serializers.Serializer[Any]):
    category = serializers.CharField(source="text")
    name = serializers.CharField(help_text="The category in plain words.")
    collection = serializers.CharField(help_text="Whose labels it comes from.")


class GroupSerializer(serializers.Serializer[Any]):
    kind = serializers.CharField(help_text="`like`, `unusual` or `duplicates`.")
    typical = serializers.IntegerField(help_text="Of duplicates, the one to keep.")
    members = _ids(help_text="The most typical first.")
    doubtful = _ids()
    suggestions = GroupSuggestionSerializer(many=True)
    next = serializers.BooleanField(help_text="Whether naming this one would teach most.")


class GroupsSerializer(serializers.Serializer[Any]):
    groups = GroupSerializer(many=True)
    seen = serializers.IntegerField()
    job = serializers.IntegerField(allow_null=True, help_text="Ask again when this job is done.")


class MembersSerializer(SeenSerializer):
    images = _ids(max_length=actions.MOST_MEMBERS)


class GroupNameSerializer(MembersSerializer):
    labels = serializers.ListField(child=serializers.CharField())


class GroupHoldSerializer(MembersSerializer):
    held = serializers.BooleanField(default=True)


class NamedGroupSerializer(serializers.Serializer[Any]):
    changes = _ids(help_text="One for each thousand images. Each can be undone.")
    proposals = _ids()


class Groups(APIView):
    @extend_schema(
        parameters=[COLLECTION, GroupQuerySerializer],
        responses={200: GroupsSerializer, 202: GroupsSerializer},
    )
    def get(self, request: Request) -> Response:
        """Groups of like unlabelled images, the largest first, and then the sets of duplicates.

        The answer is 202, without groups, while the collection is being prepared.
        """
        given, collection = validated(GroupQuerySerializer, request.GET), collection_of(request)
        if "n" in given and "image" in given:
            raise UserError("Give either n or image.")
        like = collection_of(request, given["like"]) if given.get("like") else None
        seen, job, code = history.last_change(), None, 200
        try:
            offers = Offers(request, collection, like)
            if "image" in given:
                found = offers.around(given["image"], given["splits"])
            elif "n" in given:
                found = offers.groups(given["n"])
            else:
                sets, job = offers.duplicates()
                found = offers.groups() + sets
        except Preparing as preparing:
            found, job, code = [], preparing.job, status.HTTP_202_ACCEPTED
        answer = {"groups": found, "seen": seen, "job": job and job.pk}
        return Response(GroupsSerializer(answer).data, code)


class NameGroup(APIView):
    @extend_schema(
        request=GroupNameSerializer,
        responses={200: NamedGroupSerializer, 202: NamedGroupSerializer},
    )
    def post(self, request: Request) -> Response:
        """Gives all these images the same labels (200), or proposes that (202)."""
        given = validated(GroupNameSerializer, request.data)
        edits, proposals = actions.name(
            request, given["images"], given["labels"], given.get("seen")
        )
        code = status.HTTP_200_OK if edits else status.HTTP_202_ACCEPTED
        return Response({"changes": edits, "proposals": proposals}, code)


class HoldGroup(APIView):
    permission_classes = [IsAdmin]

    @extend_schema(request=GroupHoldSerializer, responses={204: None})
    def post(self, request: Request) -> Response:
        """Hides these images from searches and from all but admins, or shows them again."""
        given = validated(GroupHoldSerializer, request.data)
        actions.hold(request, given["images"], given["held"], given.get("seen"))
        return Response(status=status.HTTP_204_NO_CONTENT)


class DeleteGroup(APIView):
    permission_classes = [IsAdmin]

    @extend_schema(request=MembersSerializer, responses={204: None})
    def post(self, request: Request) -> Response:
        """Deletes these images for good."""
        given = validated(MembersSerializer, request.data)
        actions.delete(request, given["images"], given.get("seen"))
        return Response(status=status.HTTP_204_NO_CONTENT)
