"""The forms of the query page. Each is posted to the result that it refines."""

from typing import cast

from django.contrib import messages
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect
from rest_framework.exceptions import ValidationError

from features.deadline import OutOfTime
from features.imaging import UnreadableImage
from retrieval.accounts.models import User
from retrieval.archive.models import Image
from retrieval.core.requests import validated
from retrieval.search import saved_queries, steps
from retrieval.search.examples import read_upload
from retrieval.search.models import Query
from retrieval.search.options import NAMES, Options, options_in, reasons, refusal
from retrieval.search.results import preferred, stored
from retrieval.search.searches import search_of
from retrieval.search.serializers import (
    CombinationSerializer,
    FeedbackSerializer,
    IdField,
)

#: A slider's name is this and an image's id.
SLIDER = "rating-"


def act(request: HttpRequest, query: Query) -> HttpResponse:
    """Do what the form says, and go to the step that follows."""
    action = request.POST.get("action", "")
    if action == "delete":
        saved_queries.delete(saved_queries.own_root(request, query.pk or 0))
        messages.success(request, "The query is deleted.")
        return redirect("queries")
    try:
        if not query.pk:
            query = _saved(request, query)
        step = ACTIONS.get(action, _unknown)(request, query)
        if not step.pk:
            search_of(step, {}, request)
            step.save()
    except (ValidationError, UnreadableImage, OutOfTime) as error:
        messages.error(
            request, reasons(error) if isinstance(error, ValidationError) else str(error)
        )
        return redirect(request.get_full_path())
    return redirect(address(request, step))


def address(request: HttpRequest, step: Query) -> str:
    """A step's URL, with what the current one says about how a result is shown."""
    kept = request.GET.copy()
    for name in {"image", *NAMES} - {"k"}:
        kept.pop(name, None)
    return step.get_absolute_url() + f"?{kept.urlencode()}" * bool(kept)


def _saved(request: HttpRequest, query: Query) -> Query:
    """The first step of a search that began with an archive image."""
    query.asked["options"] = Options.asked(query.ask.options, request).data
    query.save()
    return query


def _given(request: HttpRequest) -> dict[str, str]:
    return {name: value for name, value in options_in(request.GET).items() if value and name != "k"}


def _rate(request: HttpRequest, query: Query) -> Query:
    sliders = {
        name.removeprefix(SLIDER): value
        for name, value in request.POST.items()
        if name.startswith(SLIDER)
    }
    ratings = validated(FeedbackSerializer, {"ratings": sliders})["ratings"]
    before = query.ask.ratings
    moved = {pk: rating for pk, rating in ratings.items() if rating != before.get(str(pk), 0)}
    if not moved:
        raise ValidationError("Move the slider under at least one image first.")
    return steps.rate(query, _given(request), moved, request)


def _add_upload(request: HttpRequest, query: Query) -> Query:
    if not (file := request.FILES.get("example")):
        raise refusal("example", "Pick a file.")
    return steps.add_examples(query, _given(request), [read_upload(file, cast(User, request.user))])


def _add_ticked(request: HttpRequest, query: Query) -> Query:
    ids = [IdField().run_validation(pk) for pk in request.POST.getlist("ticked")]
    if not (images := list(Image.objects.visible_to(request).filter(pk__in=ids))):
        raise ValidationError("Tick at least one image.")
    return steps.add_examples(query, _given(request), images)


def _change_options(request: HttpRequest, query: Query) -> Query:
    given = _given(request) | options_in(request.POST)
    if given.get("experiment") == "":
        given["experiment"] = preferred(request, {}).get("experiment", "")
    return steps.change_options(query, given, request)


def _combine(request: HttpRequest, query: Query) -> Query:
    data = validated(CombinationSerializer, request.POST)
    other = stored(request, data["other"])
    return steps.combine(query, _given(request), data["operator"], other, request)


def _keep(request: HttpRequest, query: Query) -> Query:
    posted = request.POST
    colleagues = posted.get("shared_with", "").replace(",", " ").split()
    data = {"name": posted.get("name", ""), "kept": "kept" in posted, "shared_with": colleagues}
    form = saved_queries.KeepingSerializer(saved_queries.own_root(request, query.pk), data)
    form.is_valid(raise_exception=True)
    form.save()
    messages.success(request, "Saved.")
    return query


def _unknown(request: HttpRequest, query: Query) -> Query:
    raise refusal("action", "The form does not say what to do.")


ACTIONS = {
    "rate": _rate,
    "upload": _add_upload,
    "ticked": _add_ticked,
    "options": _change_options,
    "combine": _combine,
    "keep": _keep,
}
