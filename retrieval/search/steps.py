"""The steps of a query's history.

A function that makes a step returns it unsaved, to be saved once it is known to have a result.
``given`` are options that replace those of the step before.
"""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any

from django.db import transaction
from django.db.models import Q, QuerySet
from django.http import Http404, HttpRequest
from django.utils.text import Truncator
from rest_framework.exceptions import ValidationError

from retrieval.archive.changes import MANY, changed_since
from retrieval.archive.models import Collection, Image
from retrieval.pipeline.searcher import Preparing
from retrieval.search import modes
from retrieval.search.forms import BY_LOOK, FILTER_OPTIONS, LEVELS
from retrieval.search.models import Query, Spec, new_spec, origin_of, origins, parts, with_uploads
from retrieval.search.pages import usual_experiment
from retrieval.search.queries import Search, with_options
from retrieval.search.ranking import Ranking
from retrieval.search.serializers import refusal
from retrieval.search.services import FAILURES

MOST_EXAMPLES, MOST_RATINGS, MOST_STEPS = 16, 200, 500

Given = Mapping[str, Any]


def rate(query: Query, given: Given, ratings: Mapping[int, float], request: HttpRequest) -> Query:
    """The ratings join those made before. A rating of 0 withdraws one."""
    spec = with_options(query.spec, given)
    rated = {image for image, rating in ratings.items() if rating}
    images = Image.objects.visible_to(request).filter(
        collection__name=spec["options"]["collection"]
    )
    _limit("ratings", len(rated), MOST_RATINGS)
    if gone := rated - set(images.filter(pk__in=rated).values_list("pk", flat=True)):
        # An image may have been deleted or held since it was shown. The other ratings still count.
        named = Collection.objects.visible_to(request).filter(name=spec["options"]["collection"])
        lately = [pk for each in named for pk in changed_since(each, each.revision - MANY)]
        if unknown := gone if gone == rated else gone.difference(lately):
            raise refusal("ratings", f"The collection has no image {min(unknown)}.")
        ratings = {image: rating for image, rating in ratings.items() if image not in gone}
    merged = spec["ratings"] | {str(image): rating for image, rating in ratings.items()}
    merged = {image: rating for image, rating in merged.items() if rating}
    alike = sum(rating > 0 for rating in merged.values())
    caption = f"Rated {alike} alike, {len(merged) - alike} unlike"
    return _after(query, spec | {"ratings": merged}, caption)


def add_examples(query: Query, given: Given, sources: Sequence[Query | Image]) -> Query:
    """At most one of the sources is an upload, unsaved. It becomes the step."""
    spec = with_options(query.spec, given)
    new = [origin for origin in map(origin_of, sources) if origin not in spec["examples"]]
    upload = next((source for source in sources if isinstance(source, Query)), None)
    spec = spec | {"examples": spec["examples"] + new}
    return _after(query, spec, f"With {len(origins(spec))} examples", upload)


def change_options(query: Query, given: Given, request: HttpRequest) -> Query:
    before, spec = query.spec["options"], with_options(query.spec, given)
    search = Search.asked(spec["options"], request)
    after = search.options
    by_region = search.experiment.plan.by_region
    begins_region = by_region and after["experiment"] != before.get("experiment")
    if begins_region and "turn" not in given and (turn := _turn(query, request)):
        after["turn"] = turn
    changed = {name for name in before | after if before.get(name) != after.get(name)}
    return _after(query, spec | {"options": after}, _described(changed, search))


def remove(query: Query, given: Given, mode: str, request: HttpRequest) -> Query:
    """Takes away one of ``modes.modes_of``, or all filters."""
    search = Search.stored(query, given, request)
    usual = usual_experiment(request, search.collection)
    if mode not in (modes.ALL_FILTERS, *modes.modes_of(search, usual)):
        raise refusal("mode", "That does not apply to this result.")
    spec = modes.without(with_options(query.spec, given), search, mode, usual)
    for part in parts(spec):
        part["options"] = Search.asked(part["options"], request).options
    return _after(query, spec, "No filter" if mode == modes.ALL_FILTERS else f"Without: {mode}")


def _turn(query: Query, request: HttpRequest) -> int:
    """How a step turned its first example. A search by region cannot find that out itself."""
    with suppress(Preparing, ValidationError, Http404, *FAILURES):
        search = Search.stored(query, {}, request)
        return Ranking(search).answer(search.all_examples[0]).turn
    return 0


def _described(changed: set[str], search: Search) -> str:
    """The caption for a change of these options."""
    options, words = search.options, []
    if "collection" in changed:
        words.append("in another collection")  # Its name may be closed to a colleague.
    if changed & {"experiment", "box", "turn"} and search.experiment.plan.by_region:
        words.append("a region of the picture" if search.box else "the picture as a crop")
    elif "box" in changed:
        words.append("the whole picture")
    elif "experiment" in changed:
        words.append(f"compared by {search.experiment.name}")
    if "level" in changed:
        words.append(f"naming the {LEVELS[search.level]}")
    if "about" in changed:
        about = options.get("about", BY_LOOK)
        words.append("by look alone" if about == BY_LOOK else f"about {about}")
    if changed & FILTER_OPTIONS.keys():
        words += list(map(str, search.filters)) or ["no filter"]
    return ", ".join(words) or ("Other options" if changed else "The same options")


@transaction.atomic
def combine(query: Query, given: Given, operator: str, other: Query, request: HttpRequest) -> Query:
    """AND or OR of two results. Each keeps its own filters and ratings."""
    spec, numbers = (
        with_options(query.spec, given),
        list(history(query).values_list("pk", flat=True)),
    )
    if other.first == query.first:
        second, name = other.spec, f"step {numbers.index(other.pk) + 1}"
    else:
        second, name = _copied_spec(query, other, request), f"query {other.first}"
    options = {name: value for name, value in spec["options"].items() if name not in FILTER_OPTIONS}
    caption = f"Step {numbers.index(query.pk) + 1} {operator.upper()} {name}"
    step = _after(query, new_spec(options, operator=operator, operands=[spec, second]), caption)
    Search.stored(step, {}, request)  # If this raises, the copied uploads are rolled back.
    return step


@transaction.atomic
def saved_once(step: Query) -> Query:
    """Saves the step, unless a double click has just made the same one."""
    Query.objects.select_for_update().filter(pk=step.first).only("pk").first()
    newest = history(step).last()
    if newest and not step.digest and (newest.parent, newest.asked) == (step.parent, step.asked):
        return newest
    step.save()
    return step


def history(query: Query) -> QuerySet[Query]:
    """All steps of a query, oldest first."""
    steps = Query.objects.filter(Q(pk=query.first) | Q(root=query.first))
    return steps.defer("picture").order_by("pk")


def _copied_spec(query: Query, other: Query, request: HttpRequest) -> Spec:
    """Another query's spec. Its uploads are copied, so that either can be shared or deleted."""
    if Query.objects.owned_by(request).filter(pk__in=[query.pk, other.pk]).count() < 2:
        raise refusal("other", "Two queries can be combined only if both are your own.")
    spec, moved = other.spec, {}
    if spec["options"]["collection"] != query.spec["options"]["collection"]:
        raise refusal("collection", "Only results from the same collection can be combined.")
    _limit("examples", len(origins(query.spec)) + len(origins(spec)), MOST_EXAMPLES)
    for upload in Query.objects.filter(
        pk__in=[origin.get("upload", 0) for origin in origins(spec)]
    ):
        copy = Query(digest=upload.digest, patient=upload.patient, picture=upload.picture)
        copy.metadata, copy.coarse = upload.metadata, upload.coarse
        caption = f"The upload of query {other.first}"
        _after(
            query, new_spec(spec["options"], examples=[origin_of(copy)]), caption, copy
        ).parent = None
        copy.save()
        moved[upload.pk] = copy.pk
    return with_uploads(spec, moved)


def _after(query: Query, spec: Spec, caption: str, step: Query | None = None) -> Query:
    _limit("examples", len(origins(spec)), MOST_EXAMPLES)
    _limit("ratings", sum(len(part["ratings"]) for part in parts(spec)), MOST_RATINGS)
    _limit("steps", Query.objects.filter(root=query.first).count() + 2, MOST_STEPS)
    step = step or Query()
    step.owner_id, step.root_id, step.parent = query.owner_id, query.first, query.pk
    step.asked, step.expires = spec, None
    step.caption = Truncator(caption[:1].upper() + caption[1:]).chars(200)
    return step


def _limit(what: str, count: int, most: int) -> None:
    if count > most:
        raise refusal(what, f"A query may have {most} {what}.")
