"""The review queue, labels, findings, notes, proposals, changes and terms in the API."""

from typing import Any

from django.db.models import QuerySet
from django.http import StreamingHttpResponse
from drf_spectacular.types import OpenApiTypes
from drf_spectacular.utils import OpenApiParameter, extend_schema, extend_schema_view
from rest_framework import generics, mixins, serializers, status, viewsets
from rest_framework.decorators import action
from rest_framework.request import Request
from rest_framework.response import Response
from rest_framework.views import APIView

from features.errors import UserError
from retrieval.accounts.roles import IsAdmin
from retrieval.archive import history
from retrieval.archive.api import COLLECTION, LabelSerializer, outlines_field
from retrieval.archive.cards import cards
from retrieval.archive.categories import map_term
from retrieval.archive.collections import collection_of
from retrieval.archive.models import Category, Edit, EditedImage, Subject
from retrieval.core.requests import id_in, validated
from retrieval.pipeline.findings import models_of, submit_findings, why_no_models
from retrieval.review import decisions, queue, terms, unread
from retrieval.review.decisions import LONGEST_LABEL
from retrieval.review.export import labels_csv
from retrieval.review.models import Prediction, Proposal
from retrieval.review.verdicts import Verdict

SUBJECT = OpenApiParameter("subject", str, enum=Subject.values)


class WaitingSerializer(serializers.Serializer[Any]):
    id = serializers.IntegerField()
    name = serializers.CharField()
    labels = LabelSerializer(many=True)


class UnreadQuerySerializer(serializers.Serializer[Any]):
    finding = serializers.CharField()
    category = serializers.CharField(
        default="",
        allow_blank=True,
        help_text="A node's text or code, or `*` for all. By default, those where it was seen.",
    )
    limit = serializers.IntegerField(default=20, min_value=1, max_value=decisions.MOST_IMAGES)
    offset = serializers.IntegerField(default=0, min_value=0)


class CandidateSerializer(serializers.Serializer[Any]):
    id = serializers.IntegerField(source="card.id")
    name = serializers.CharField(source="card.name")
    labels = LabelSerializer(source="card.labels", many=True)
    probability = serializers.FloatField(allow_null=True, help_text="`null` unless `reliable`.")


class UnreadSerializer(serializers.Serializer[Any]):
    finding = serializers.CharField()
    predicted = serializers.BooleanField(help_text="Always true: nobody has read these images.")
    reliable = serializers.BooleanField()
    auc = serializers.FloatField(allow_null=True, help_text="Within categories, on other patients.")
    learning = serializers.BooleanField(help_text="A job is bringing the order up to date.")
    seen = serializers.IntegerField(help_text="Send it to `findings/` with your answers.")
    count = serializers.IntegerField()
    results = CandidateSerializer(many=True)


class ByImageField(serializers.DictField):
    def to_internal_value(self, data: Any) -> dict[Any, Any]:
        values = super().to_internal_value(data)
        if None in map(id_in, values):
            raise serializers.ValidationError("Each key must be an image's id.")
        return {int(key): value for key, value in values.items()}


class SeenSerializer(serializers.Serializer[Any]):
    seen = serializers.IntegerField(
        required=False,
        min_value=0,
        max_value=2**53,
        help_text="As `images/` gave it. The answer is 409 if somebody has changed the same since.",
    )


class LabelsSerializer(SeenSerializer):
    labels = ByImageField(
        child=serializers.ListField(child=serializers.CharField()),
        help_text="By image id, all the labels that the image should have.",
    )


class VerdictSerializer(serializers.Serializer[Any]):
    name = serializers.CharField()
    present = serializers.BooleanField(allow_null=True, help_text="`null` means not known.")
    outlines = outlines_field(required=False, allow_null=True)

    def validate(self, data: dict[str, Any]) -> Verdict:
        return Verdict(**data)


class FindingsSerializer(SeenSerializer):
    findings = ByImageField(
        child=VerdictSerializer(many=True),
        help_text="By image id, the findings to change. One without `outlines` keeps its own.",
    )


class NotesSerializer(SeenSerializer):
    notes = ByImageField(
        child=serializers.CharField(allow_blank=True), help_text="By image id, its whole notes."
    )


class ProposalSerializer(serializers.ModelSerializer[Proposal]):
    """Of `labels`, `findings` and `notes`, it has the one that `subject` names."""

    author = serializers.CharField(source="author.username")
    labels = serializers.ListField(child=serializers.CharField(), required=False)
    findings = VerdictSerializer(many=True, required=False)
    notes = serializers.CharField(required=False)

    class Meta:
        model = Proposal
        fields = ["id", "image", "author", "subject", "labels", "findings", "notes", "created"]

    def to_representation(self, proposal: Proposal) -> dict[str, Any]:
        value = proposal.value
        if proposal.subject == Subject.FINDINGS:
            value = [Verdict(*verdict)._asdict() for verdict in value]
        return super().to_representation(proposal) | {proposal.subject: value}


class DecisionSerializer(serializers.Serializer[Any]):
    change = serializers.IntegerField(source="edit.pk", allow_null=True)
    proposals = ProposalSerializer(many=True)


class ChangedImageSerializer(serializers.ModelSerializer[EditedImage]):
    class Meta:
        model = EditedImage
        fields = ["image", "before", "after"]


class ChangeSerializer(serializers.ModelSerializer[Edit]):
    collection = serializers.CharField(source="collection.name")
    author = serializers.CharField(source="author.username", allow_null=True)
    images = ChangedImageSerializer(many=True)

    class Meta:
        model = Edit
        fields = ["id", "collection", "subject", "author", "note", "created", "undone", "images"]


class TermSerializer(serializers.Serializer[Any]):
    id = serializers.IntegerField(source="category.pk", read_only=True)
    term = serializers.CharField(source="category.text", read_only=True)
    images = serializers.IntegerField(read_only=True)
    target = serializers.CharField(
        allow_blank=True,
        max_length=LONGEST_LABEL,
        help_text="A node's text, its code, or `id:` and its id.",
    )


class Queue(generics.GenericAPIView[Prediction]):
    serializer_class = WaitingSerializer

    @extend_schema(
        parameters=[
            COLLECTION,
            OpenApiParameter("group", str, description="A category's id, or `unfamiliar`."),
            OpenApiParameter("order", str, enum=["surest"]),
        ],
        responses=WaitingSerializer(many=True),
    )
    def get(self, request: Request) -> Response:
        """Unlabelled images with their predicted labels, the least certain first."""
        waiting, given = queue.waiting(request, collection_of(request)), request.query_params
        ordered = queue.in_order(waiting, given.get("group", ""), given.get("order") == "surest")
        page: Any = self.paginate_queryset(ordered.values_list("pk", flat=True))
        shown = list(cards(page, request).values())
        return self.get_paginated_response(self.get_serializer(shown, many=True).data)


class UnreadQueue(APIView):
    @extend_schema(parameters=[COLLECTION, UnreadQuerySerializer], responses=UnreadSerializer)
    def get(self, request: Request) -> Response:
        """Images in which nobody has looked for a finding, the likeliest to show it first."""
        given, seen = validated(UnreadQuerySerializer, request.query_params), history.last_change()
        collection = collection_of(request)
        name = unread.named_finding(collection, given["finding"])
        job, models = submit_findings(collection, asked=True), models_of(collection)
        answer = {"finding": name, "predicted": True, "learning": bool(job), "seen": seen}
        if models and name in models.summaries:
            ranking = unread.rank(request, collection, models, name, given["category"])
            places = range(len(ranking.images))[given["offset"] :][: given["limit"]]
            answer |= {
                "reliable": ranking.summary.reliable,
                "auc": ranking.summary.auc,
                "count": len(ranking.images),
                "results": ranking.candidates(places, request),
            }
        elif job:
            answer |= {"reliable": False, "auc": None, "count": 0, "results": []}
        else:
            raise UserError(why_no_models(collection))
        return Response(UnreadSerializer(answer).data)


DECIDED = {200: DecisionSerializer, 202: DecisionSerializer}


def _decide(request: Request, subject: Subject, form: type[SeenSerializer]) -> Response:
    given = validated(form, request.data)
    decision = decisions.decide(request, subject, given[subject], given.get("seen"))
    code = status.HTTP_200_OK if decision.edit else status.HTTP_202_ACCEPTED
    return Response(DecisionSerializer(decision).data, code)


class LabelDecision(APIView):
    @extend_schema(request=LabelsSerializer, responses=DECIDED)
    def post(self, request: Request) -> Response:
        """Replaces images' labels (200). From anyone but an admin, it proposes them (202)."""
        return _decide(request, Subject.LABELS, LabelsSerializer)


class FindingDecision(APIView):
    @extend_schema(request=FindingsSerializer, responses=DECIDED)
    def post(self, request: Request) -> Response:
        """Changes the findings that it names (200), or proposes that (202). The others stay."""
        return _decide(request, Subject.FINDINGS, FindingsSerializer)


class NotesDecision(APIView):
    @extend_schema(request=NotesSerializer, responses=DECIDED)
    def post(self, request: Request) -> Response:
        """Replaces images' notes (200), or proposes that (202)."""
        return _decide(request, Subject.NOTES, NotesSerializer)


class LabelExport(APIView):
    permission_classes = [IsAdmin]

    @extend_schema(parameters=[COLLECTION], responses={(200, "text/csv"): OpenApiTypes.STR})
    def get(self, request: Request) -> StreamingHttpResponse:
        """A collection's labels as a label file."""
        return labels_csv(collection_of(request))


@extend_schema_view(list=extend_schema(parameters=[SUBJECT]))
class ProposalViewSet(
    mixins.ListModelMixin, mixins.DestroyModelMixin, viewsets.GenericViewSet[Any]
):
    """Your own proposals, or all of them for an admin. Deleting one withdraws or rejects it."""

    queryset = Proposal.objects.none()
    serializer_class = ProposalSerializer
    lookup_value_regex = r"\d+"

    def get_queryset(self) -> QuerySet[Proposal]:
        proposals = decisions.proposals_for(self.request)
        subject = self.request.query_params.get("subject")
        return proposals.filter(subject=subject) if subject in Subject.values else proposals

    @extend_schema(request=None, responses={204: None})
    @action(detail=True, methods=["post"], permission_classes=[IsAdmin])
    def accept(self, request: Request, pk: str) -> Response:
        """Gives the image what is proposed."""
        decisions.accept(request, [self.get_object().pk])
        return Response(status=status.HTTP_204_NO_CONTENT)


class ChangeViewSet(mixins.ListModelMixin, viewsets.GenericViewSet[Edit]):
    """Changes of labels, findings and notes in all collections, the newest first."""

    queryset = Edit.objects.select_related("author", "collection").prefetch_related("images")
    queryset = queryset.order_by("-pk")
    serializer_class = ChangeSerializer
    permission_classes = [IsAdmin]
    lookup_value_regex = r"\d+"

    @extend_schema(request=None)
    @action(detail=True, methods=["post"])
    def undo(self, request: Request, pk: str) -> Response:
        """Restores what was not changed again since. Answers with the new change."""
        edit = decisions.undo(request, self.get_object())
        return Response(self.get_serializer(edit).data)


class LabelChangeViewSet(ChangeViewSet):
    """The changes of labels alone."""

    queryset = ChangeViewSet.queryset.filter(subject=Subject.LABELS)


class TermViewSet(viewsets.GenericViewSet[Any]):
    """Free-text and DICOM terms, and the nodes that they stand for."""

    queryset = Category.objects.all()
    serializer_class = TermSerializer
    permission_classes = [IsAdmin]
    lookup_value_regex = r"\d+"

    @extend_schema(parameters=[COLLECTION])
    def list(self, request: Request) -> Response:
        page = self.paginate_queryset(terms.terms_of(collection_of(request)))
        return self.get_paginated_response(self.get_serializer(page, many=True).data)

    @extend_schema(responses={204: None})
    def update(self, request: Request, pk: str) -> Response:
        """Maps a term. A blank `target` takes the mapping back."""
        map_term(self.get_object(), validated(TermSerializer, request.data)["target"])
        return Response(status=status.HTTP_204_NO_CONTENT)
