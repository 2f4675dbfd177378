"""Teaching sets: who sees them, and their API, whose serializer the pages save through too."""

from typing import Any

from django.db import transaction
from django.db.models import Prefetch, QuerySet
from django.http import HttpRequest
from rest_framework import serializers, viewsets
from rest_framework.exceptions import ValidationError
from rest_framework.permissions import SAFE_METHODS

from retrieval.archive.models import Image
from retrieval.search.models import TeachingSet
from retrieval.search.serializers import IdField

MOST_IMAGES = 1000


class TeachingSetSerializer(serializers.ModelSerializer[TeachingSet]):
    owner = serializers.CharField(read_only=True)
    images = serializers.ListField(
        source="shown",
        child=IdField(),
        required=False,
        max_length=MOST_IMAGES,
        help_text="The ids of its images that are open to you.",
    )

    class Meta:
        model = TeachingSet
        fields = ["id", "name", "owner", "shared", "images"]

    def validate_name(self, name: str) -> str:
        same = TeachingSet.objects.filter(owner=self.context["request"].user, name=name)
        if same.exclude(pk=getattr(self.instance, "pk", 0)).exists():
            raise ValidationError(f"You have a set named {name} already.")
        return name

    def validate_images(self, ids: list[int]) -> list[int]:
        images = Image.objects.visible_to(self.context["request"]).filter(pk__in=ids)
        if unknown := set(ids) - set(images.values_list("pk", flat=True)):
            raise ValidationError(f"There is no image {min(unknown)}.")
        return ids

    def save(self, **more: Any) -> TeachingSet:
        request, ids = self.context["request"], self.validated_data.pop("shown", None)
        with transaction.atomic():
            saved = super().save(owner=request.user)
            if ids is not None:
                # An image that is held for now returns to its sets when it is released.
                saved.images.remove(*saved.images.visible_to(request).exclude(pk__in=ids))
                saved.images.add(*ids)
        self.instance = sets_for(request).get(pk=saved.pk)
        return self.instance


def sets_for(request: HttpRequest) -> QuerySet[TeachingSet]:
    """The sets that a user sees, each with ``members``, the images of it that are open to them."""
    images = Image.objects.visible_to(request).only("pk").order_by("pk")
    sets = TeachingSet.objects.visible_to(request).select_related("owner")
    return sets.prefetch_related(Prefetch("images", images, "members"))


class TeachingSets(viewsets.ModelViewSet[TeachingSet]):
    """Your teaching sets, and the shared ones of your colleagues, which you can only read."""

    serializer_class = TeachingSetSerializer
    queryset = TeachingSet.objects.none()

    def get_queryset(self) -> QuerySet[TeachingSet]:
        sets = sets_for(self.request)
        return (
            sets if self.request.method in SAFE_METHODS else sets.filter(owner=self.request.user.pk)
        )
