"""Refining a result on the query page: its forms, and the history of the steps that they make."""

from collections import defaultdict
from dataclasses import dataclass
from typing import Any, cast

from django.contrib import messages
from django.db import transaction
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect
from django.urls import reverse
from rest_framework.exceptions import ValidationError

from features.errors import UserError
from retrieval.accounts.models import User
from retrieval.archive.models import Image
from retrieval.core.requests import validated
from retrieval.core.versions import Outdated, check_seen
from retrieval.search import saved_queries, steps
from retrieval.search.forms import SearchOptions
from retrieval.search.models import Query
from retrieval.search.pages import preferred
from retrieval.search.queries import Search, options_in, read_upload, stored, with_options
from retrieval.search.serializers import (
    CombinationSerializer,
    FeedbackSerializer,
    IdField,
    plain_reasons,
    refusal,
)

#: A slider's name is this and an image's id.
SLIDER = "rating-"


def act(request: HttpRequest, query: Query) -> HttpResponse:
    """Do what the form says, and go to the step that follows."""
    action = request.POST.get("action", "")
    if action == "delete":
        root = saved_queries.own_root(request, query.pk or 0)
        messages.success(request, f"“{root}” is deleted.")
        saved_queries.delete(root)
        words = request.POST.get("words")
        return redirect(reverse("queries", query={"words": words} if words else None))
    begun = not query.pk
    try:
        if begun:
            query = _saved(request, query)
        step = _checked(request, ACTIONS.get(action, _unknown)(request, query))
    except Outdated:
        raise
    except (ValidationError, UserError) as error:
        if begun and query.pk:
            query.delete()
        messages.error(request, plain_reasons(error))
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
    #: How many branches lie between the first step and this one.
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
        # A step's newest child is listed at its depth, and the older ones are indented.
        later = reversed(children[step.pk])
        pending += [(child, depth + bool(place)) for place, child in enumerate(later)]
    return {
        "root": found[0],
        "owned": query.owner_id in (request.user.pk, None),
        "history": list(lines.values()),
        "undo": lines.get(query.parent),
        "redo": lines[children[query.pk][-1].pk] if children[query.pk] else None,
    }


def _saved(request: HttpRequest, query: Query) -> Query:
    """The first step of a search that began with an archive image."""
    query.asked["options"] = Search.asked(query.spec["options"], request).options
    query.save()
    return query


def _checked(request: HttpRequest, step: Query) -> Query:
    """Saves a new step. Raises ValidationError if it cannot have a result."""
    if step.pk:
        return step
    Search.stored(step, {}, request)
    return steps.saved_once(step)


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
    if seen := request.POST.get("seen"):
        image = Search.stored(query, {}, request).all_examples[0].image
        if not image or image.version != seen:
            raise ValidationError("The picture has changed since you saw it. Mark the part again.")
    given = _given(request) | options_in(request.POST)
    if given.get("collection") not in (None, "", query.spec["options"]["collection"]):
        given["about"] = ""
    experiment = request.POST.get("experiment")
    if experiment not in (None, with_options(query.spec, request.GET)["options"].get("experiment")):
        given["box"] = request.POST.get("box", "")  # A box ends with the search by region.
    if given.get("experiment") == "":
        given["experiment"] = preferred(request, {}).get("experiment", "")
    return steps.change_options(query, given, request)


def _remove(request: HttpRequest, query: Query) -> Query:
    return steps.remove(query, _given(request), request.POST.get("mode", ""), request)


def _combine(request: HttpRequest, query: Query) -> Query:
    data = validated(CombinationSerializer, request.POST)
    other = stored(request, data["other"])
    return steps.combine(query, _given(request), data["operator"], other, request)


@transaction.atomic
def _keep(request: HttpRequest, query: Query) -> Query:
    root, posted = saved_queries.own_root(request, query.pk), request.POST
    before = saved_queries.naming_of(root)
    _update(root, query, {"name": posted.get("name", ""), "kept": "kept" in posted})
    check_seen(posted.get("seen") or None, "This query", before, saved_queries.naming_of(root))
    fate = "is kept until you delete it" if root.kept else "will expire within a day"
    messages.success(request, f"“{root}” is listed under Saved, Queries, and {fate}.")
    return query


@transaction.atomic
def _share(request: HttpRequest, query: Query) -> Query:
    root, posted = saved_queries.own_root(request, query.pk), request.POST
    given, before = _given(request), saved_queries.sharing_of(root)
    if any(str(query.spec["options"].get(name)) != value for name, value in given.items()):
        # Colleagues are to see what is on the screen, so the address's options become a step.
        query = _checked(request, steps.change_options(query, given, request))
    names = posted.getlist("shared_with")
    _update(root, query, {"shared_with": names, "kept": root.kept or "kept" in posted})
    check_seen(posted.get("seen") or None, "This query", before, saved_queries.sharing_of(root))
    collection = query.spec["options"]["collection"]
    closed = saved_queries.shut_out(root, collection)
    if told := ", ".join(str(user) for user in root.shared_with.all() if user not in closed):
        messages.success(
            request, f"Shared with {told}, who will find this step under Saved, Queries."
        )
    elif not closed:
        messages.success(request, "It is shared with nobody.")
    if closed:
        messages.warning(
            request,
            f"{', '.join(map(str, closed))} cannot open this result, because the collection "
            f"{collection} is closed to them. An admin can give them access.",
        )
    return query


def _update(root: Query, step: Query, data: dict[str, Any]) -> None:
    form = saved_queries.KeepingSerializer(root, data, partial=True)
    form.is_valid(raise_exception=True)
    form.save(step=step.pk)


def _unknown(request: HttpRequest, query: Query) -> Query:
    raise refusal("action", "The form does not say what to do.")


ACTIONS = {
    "rate": _rate,
    "upload": _add_upload,
    "ticked": _add_ticked,
    "options": _change_options,
    "combine": _combine,
    "remove": _remove,
    "keep": _keep,
    "share": _share,
}
