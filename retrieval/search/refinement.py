"""Refining a result on the query page: its forms, and the history of the steps that they make."""

from collections import defaultdict
from dataclasses import dataclass
from typing import Any, cast

from django.contrib import messages
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect
from rest_framework.exceptions import ValidationError

from features.errors import UserError
from retrieval.accounts.models import User
from retrieval.archive.models import Image
from retrieval.core.requests import validated
from retrieval.search import saved_queries, steps
from retrieval.search.forms import SearchOptions
from retrieval.search.models import Query
from retrieval.search.pages import preferred
from retrieval.search.queries import Search, options_in, read_upload, stored
from retrieval.search.serializers import (
    CombinationSerializer,
    FeedbackSerializer,
    IdField,
    reasons,
    refusal,
)

#: A slider's name is this and an image's id.
SLIDER = "rating-"
#: How many of a user's other queries are offered for AND and OR.
OTHERS = 20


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
            Search.stored(step, {}, request)
            step.save()
    except (ValidationError, UserError) as error:
        messages.error(request, reasons(error))
        return redirect(request.get_full_path())
    return redirect(address(request, step))


def address(request: HttpRequest, step: Query) -> str:
    """A step's URL, with what the current one says about how a result is shown."""
    kept = request.GET.copy()
    for name in {"image", *SearchOptions.base_fields} - {"k"}:
        kept.pop(name, None)
    return f"{step.get_absolute_url()}?{kept.urlencode()}" if kept else step.get_absolute_url()


@dataclass(frozen=True)
class HistoryLine:
    step: Query
    number: int
    #: How many times its way from the root branches off.
    depth: int
    #: The number of the step that it refines, unless that is on the line above.
    after: int | None
    url: str


def history_of(request: HttpRequest, query: Query) -> dict[str, Any]:
    """Undo goes to the step before, and redo to the newest step that followed from this one."""
    if not query.pk:
        return {"owned": True}
    found = list(steps.history(query))
    children = defaultdict(list)
    numbers: dict[int | None, int] = {step.pk: number for number, step in enumerate(found, 1)}
    for step in found:  # A step is gone if its upload was erased with a patient's images.
        children[step.parent if step.parent in numbers else None].append(step)
    lines: dict[int | None, HistoryLine] = {}
    pending = [(step, 0) for step in reversed(children[None])]
    while pending:
        step, depth = pending.pop()
        after = numbers.get(step.parent) if step.parent != next(reversed(lines), None) else None
        lines[step.pk] = HistoryLine(step, numbers[step.pk], depth, after, address(request, step))
        # The newest continues the line, and those before it are branches.
        later = reversed(children[step.pk])
        pending += [(child, depth + bool(place)) for place, child in enumerate(later)]
    owned = query.owner_id in (request.user.pk, None)
    others = saved_queries.listed(request).filter(owner=request.user.pk).exclude(pk=query.first)
    return {
        "root": found[0],
        "owned": owned,
        "history": list(lines.values()),
        "undo": lines.get(query.parent),
        "redo": lines[children[query.pk][-1].pk] if children[query.pk] else None,
        "other_queries": others.prefetch_related(None)[:OTHERS] if owned else [],
    }


def _saved(request: HttpRequest, query: Query) -> Query:
    """The first step of a search that began with an archive image."""
    query.asked["options"] = Search.asked(query.spec["options"], request).options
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
    before = query.spec["ratings"]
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
    if given.get("collection") not in (None, "", query.spec["options"]["collection"]):
        given["about"] = ""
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
