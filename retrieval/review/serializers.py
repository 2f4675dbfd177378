from typing import Any

from rest_framework import serializers

from retrieval.archive.api import LabelSerializer
from retrieval.archive.models import Edit, EditedImage
from retrieval.inputs import id_in
from retrieval.review.deciding import LONGEST_LABEL
from retrieval.review.models import Proposal


class WaitingSerializer(serializers.Serializer[Any]):
    id = serializers.IntegerField()
    name = serializers.CharField()
    labels = LabelSerializer(many=True)


class LabelsSerializer(serializers.Serializer[Any]):
    labels = serializers.DictField(
        child=serializers.ListField(child=serializers.CharField()),
        help_text="By image id, all the labels that the image should have.",
    )

    def validate_labels(self, labels: dict[str, list[str]]) -> dict[int, list[str]]:
        if None in map(id_in, labels):
            raise serializers.ValidationError("Each key must be an image's id.")
        return {int(key): texts for key, texts in labels.items()}


class ProposalSerializer(serializers.ModelSerializer[Proposal]):
    author = serializers.CharField(source="author.username")
    labels = serializers.ListField(child=serializers.CharField())

    class Meta:
        model = Proposal
        fields = ["id", "image", "author", "labels", "created"]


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
        fields = ["id", "collection", "author", "note", "created", "undone", "images"]


class TermSerializer(serializers.Serializer[Any]):
    id = serializers.IntegerField(source="category.pk", read_only=True)
    term = serializers.CharField(source="category.text", read_only=True)
    images = serializers.IntegerField(read_only=True)
    target = serializers.CharField(
        allow_blank=True,
        max_length=LONGEST_LABEL,
        help_text="A node's text, its code, or `id:` and its id.",
    )
