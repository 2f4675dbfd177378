"""Teaching sets: who sees them, their API and their pages."""

from typing import Any

from django.contrib import messages
from django.db import transaction
from django.db.models import Prefetch, QuerySet
from django.http import HttpRequest, HttpResponse
from django.http.response import HttpResponseBase
from django.shortcuts import get_object_or_404, redirect, render
from django.utils.html import format_html
from django.utils.http import url_has_allowed_host_and_scheme
from django.views.decorators.http import require_http_methods
from rest_framework import serializers, viewsets
from rest_framework.exceptions import ValidationError
from rest_framework.permissions import SAFE_METHODS

from retrieval.archive.cards import cards
from retrieval.archive.models import Image
from retrieval.core.requests import id_in
from retrieval.core.versions import Description, check_seen, version_of
from retrieval.search.exports import export
from retrieval.search.fields import IdField
from retrieval.search.models import TeachingSet
from retrieval.search.serializers import plain_reasons

MOST_IMAGES = 1000
REMOVED = (
    "Image {pk} is removed from this set. "
    '<button class="plain" form="restore" name="ticked" value="{pk}">Put it back</button>'
)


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


def link_to_set(request: HttpRequest, name: str) -> str:
    """The HTML of a link to the user's own set of that name."""
    own = TeachingSet.objects.get(owner=request.user.pk, name=name.strip())
    return format_html('<a href="{}">{}</a>', own.get_absolute_url(), own)


class TeachingSets(viewsets.ModelViewSet[TeachingSet]):
    """Your teaching sets, and the shared ones of your colleagues, which you can only read."""

    serializer_class = TeachingSetSerializer
    queryset = TeachingSet.objects.none()

    def get_queryset(self) -> QuerySet[TeachingSet]:
        sets = sets_for(self.request)
        return (
            sets if self.request.method in SAFE_METHODS else sets.filter(owner=self.request.user.pk)
        )


@require_http_methods(["GET", "HEAD", "POST"])
def listing(request: HttpRequest) -> HttpResponse:
    """A form's images join the set of the name that it gives, which may be new."""
    if request.method != "POST":
        return render(request, "search/sets.html", {"sets": sets_for(request)})
    name, ticked = request.POST.get("name", "").strip(), request.POST.getlist("ticked")
    known = sets_for(request).filter(owner=request.user.pk, name=name.replace("\0", "")).first()
    if not ticked:
        messages.error(request, "Tick at least one image.")
    elif _save(
        request, known, {"name": name, "images": [*(known.shown if known else []), *ticked]}
    ):
        link = link_to_set(request, name)
        messages.success(request, format_html("Added to the teaching set {}.", link))
    back = request.POST.get("next", "")
    return redirect(
        back
        if back.startswith("/") and url_has_allowed_host_and_scheme(back, None)
        else "teaching-sets"
    )


@require_http_methods(["GET", "HEAD", "POST"])
def detail(request: HttpRequest, pk: int) -> HttpResponseBase:
    if request.method == "POST":
        with transaction.atomic():
            own = sets_for(request).select_for_update(of=["self"]).filter(owner=request.user.pk)
            return _change(request, get_object_or_404(own, pk=pk))
    chosen = get_object_or_404(sets_for(request), pk=pk)
    shown = list(cards(chosen.shown, request).values())
    if "as" in request.GET:
        return export(request, chosen.name, shown, {})
    return render(request, "search/set.html", {"set": chosen, "cards": shown} | _versions(chosen))


def _settings(name: str, shared: bool) -> Description:
    return {"Its name": name, "Shared with every colleague": shared}


def _contents(chosen: TeachingSet) -> Description:
    return {"Its name": chosen.name, "Images": len(chosen.shown)}


def _versions(chosen: TeachingSet) -> dict[str, str]:
    """What the forms for changing the set and for deleting it have seen."""
    settings = version_of(_settings(chosen.name, chosen.shared))
    return {"seen_settings": settings, "seen_contents": version_of(_contents(chosen))}


def _change(request: HttpRequest, chosen: TeachingSet) -> HttpResponse:
    form, what = request.POST, f"The teaching set {chosen}"
    if "delete" in form:
        check_seen(form.get("seen"), what, _contents(chosen))
        chosen.delete()
        messages.success(request, f"{what} is deleted.")
        return redirect("teaching-sets")
    if "remove" in form:
        if (pk := id_in(form["remove"])) in chosen.shown:
            chosen.images.remove(pk)
            messages.success(request, format_html(REMOVED, pk=pk))
        return redirect(chosen)
    name, shared = form.get("name", ""), "shared" in form
    stored = _settings(chosen.name, chosen.shared)
    check_seen(form.get("seen"), what, stored, _settings(name, shared))
    if _save(request, chosen, {"name": name, "shared": shared}):
        readers = "Every colleague sees" if shared else "Only you see"
        messages.success(request, f"{readers} the teaching set {chosen}.")
        closed = Image.objects.filter(pk__in=chosen.shown, collection__open=False)
        if shared and (names := sorted({*closed.values_list("collection__name", flat=True)})):
            hidden = f"Its images from {', '.join(names)} are seen only by those who have access."
            messages.warning(request, hidden)
    return redirect(chosen)


def _save(request: HttpRequest, chosen: TeachingSet | None, data: dict[str, Any]) -> bool:
    form = TeachingSetSerializer(chosen, data, partial=True, context={"request": request})
    if form.is_valid():
        form.save()
    else:
        messages.error(request, plain_reasons(ValidationError(form.errors)))
    return not form.errors
