"""The pages of teaching sets."""

from typing import Any

from django.contrib import messages
from django.http import HttpRequest, HttpResponse
from django.http.response import HttpResponseBase
from django.shortcuts import get_object_or_404, redirect, render
from django.utils.http import url_has_allowed_host_and_scheme
from django.views.decorators.http import require_http_methods
from rest_framework.exceptions import ValidationError

from retrieval.archive.cards import cards
from retrieval.search.exports import export
from retrieval.search.models import TeachingSet
from retrieval.search.options import reasons
from retrieval.search.sets import TeachingSetSerializer, sets_for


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
        messages.success(request, f"Added to the teaching set {name}.")
    back = request.POST.get("next", "")
    return redirect(
        back
        if back.startswith("/") and url_has_allowed_host_and_scheme(back, None)
        else "teaching-sets"
    )


@require_http_methods(["GET", "HEAD", "POST"])
def detail(request: HttpRequest, pk: int) -> HttpResponseBase:
    if request.method == "POST":
        return _change(request, get_object_or_404(sets_for(request), pk=pk, owner=request.user.pk))
    chosen = get_object_or_404(sets_for(request), pk=pk)
    shown = list(cards(chosen.shown, request).values())
    if "as" in request.GET:
        return export(request, chosen.name, shown, {})
    return render(request, "search/set.html", {"set": chosen, "cards": shown})


def _change(request: HttpRequest, chosen: TeachingSet) -> HttpResponse:
    form = request.POST
    if "delete" in form:
        chosen.delete()
        messages.success(request, f"The teaching set {chosen} is deleted.")
        return redirect("teaching-sets")
    if "remove" in form:
        _save(request, chosen, {"images": [pk for pk in chosen.shown if str(pk) != form["remove"]]})
    else:
        _save(request, chosen, {"name": form.get("name", ""), "shared": "shared" in form})
    return redirect(chosen)


def _save(request: HttpRequest, chosen: TeachingSet | None, data: dict[str, Any]) -> bool:
    form = TeachingSetSerializer(chosen, data, partial=True, context={"request": request})
    if form.is_valid():
        form.save()
    else:
        messages.error(request, reasons(ValidationError(form.errors)))
    return not form.errors
