"""The review queue, labels, proposals, changes and terms in the API."""

from typing import Any, cast

from django.db.models import QuerySet
from django.http import StreamingHttpResponse
from drf_spectacular.types import OpenApiTypes
from drf_spectacular.utils import OpenApiParameter, extend_schema
from rest_framework import generics, mixins, status, viewsets
from rest_framework.decorators import action
from rest_framework.request import Request
from rest_framework.response import Response
from rest_framework.views import APIView

from retrieval.accounts.models import User
from retrieval.accounts.roles import IsAdmin
from retrieval.archive import history
from retrieval.archive.api import COLLECTION
from retrieval.archive.cards import cards
from retrieval.archive.choosing import collection_of
from retrieval.archive.models import Category, Edit
from retrieval.archive.terms import map_term
from retrieval.inputs import validated
from retrieval.review import deciding, mapping, queue, serializers
from retrieval.review.export import labels_csv
from retrieval.review.models import Prediction, Proposal


class Refusing(APIView):
    def handle_exception(self, error: Exception) -> Response:
        if isinstance(error, deciding.REFUSALS):
            return Response({"detail": str(error)}, status.HTTP_400_BAD_REQUEST)
        return super().handle_exception(error)


class Queue(generics.GenericAPIView[Prediction]):
    serializer_class = serializers.WaitingSerializer

    @extend_schema(
        parameters=[
            COLLECTION,
            OpenApiParameter("group", str, description="A category's id, or `unfamiliar`."),
            OpenApiParameter("order", str, enum=["surest"]),
        ],
        responses=serializers.WaitingSerializer(many=True),
    )
    def get(self, request: Request) -> Response:
        """Unlabelled images with their predicted labels, the least certain first."""
        waiting, given = queue.waiting(request, collection_of(request)), request.query_params
        ordered = queue.in_order(waiting, given.get("group", ""), given.get("order") == "surest")
        page: Any = self.paginate_queryset(ordered.values_list("pk", flat=True))
        shown = list(cards(page, request).values())
        return self.get_paginated_response(self.get_serializer(shown, many=True).data)


class Labels(Refusing):
    @extend_schema(
        request=serializers.LabelsSerializer,
        responses={200: serializers.DecisionSerializer, 202: serializers.DecisionSerializer},
    )
    def post(self, request: Request) -> Response:
        """Replaces images' labels (200). From anyone but an admin, it proposes them (202)."""
        given = validated(serializers.LabelsSerializer, request.data)
        decision = deciding.decide(request, given["labels"])
        code = status.HTTP_200_OK if decision.edit else status.HTTP_202_ACCEPTED
        return Response(serializers.DecisionSerializer(decision).data, code)


class LabelFile(APIView):
    permission_classes = [IsAdmin]

    @extend_schema(parameters=[COLLECTION], responses={(200, "text/csv"): OpenApiTypes.STR})
    def get(self, request: Request) -> StreamingHttpResponse:
        """A collection's labels as a label file."""
        return labels_csv(collection_of(request))


class ProposalViewSet(
    mixins.ListModelMixin, mixins.DestroyModelMixin, viewsets.GenericViewSet[Any]
):
    """Your own proposals, or all of them for an admin. Deleting one withdraws or rejects it."""

    queryset = Proposal.objects.none()
    serializer_class = serializers.ProposalSerializer
    lookup_value_regex = r"\d+"

    def get_queryset(self) -> QuerySet[Proposal]:
        return deciding.proposals_for(self.request)

    @extend_schema(request=None, responses={204: None})
    @action(detail=True, methods=["post"], permission_classes=[IsAdmin])
    def accept(self, request: Request, pk: str) -> Response:
        """Gives the image the proposed labels."""
        deciding.accept([self.get_object()], cast(User, request.user))
        return Response(status=status.HTTP_204_NO_CONTENT)


class ChangeViewSet(Refusing, mixins.ListModelMixin, viewsets.GenericViewSet[Edit]):
    """Changes of labels in all collections, the newest first."""

    queryset = Edit.objects.select_related("author", "collection").prefetch_related("images")
    queryset = queryset.order_by("-pk")
    serializer_class = serializers.ChangeSerializer
    permission_classes = [IsAdmin]
    lookup_value_regex = r"\d+"

    @extend_schema(request=None)
    @action(detail=True, methods=["post"])
    def undo(self, request: Request, pk: str) -> Response:
        """Restores the images that were not relabelled since. Answers with the new change."""
        edit = history.undo(self.get_object(), cast(User, request.user))
        return Response(self.get_serializer(edit).data)


class TermViewSet(Refusing, viewsets.GenericViewSet[Any]):
    """Free-text and DICOM terms, and the nodes that they stand for."""

    queryset = Category.objects.all()
    serializer_class = serializers.TermSerializer
    permission_classes = [IsAdmin]
    lookup_value_regex = r"\d+"

    @extend_schema(parameters=[COLLECTION])
    def list(self, request: Request) -> Response:
        page = self.paginate_queryset(mapping.terms_of(collection_of(request)))
        return self.get_paginated_response(self.get_serializer(page, many=True).data)

    @extend_schema(responses={204: None})
    def update(self, request: Request, pk: str) -> Response:
        """Maps a term. A blank `target` takes the mapping back."""
        map_term(self.get_object(), validated(serializers.TermSerializer, request.data)["target"])
        return Response(status=status.HTTP_204_NO_CONTENT)
