"""The steps of a query's history.

A function that makes a step returns it unsaved, to be saved once it is known to have a result.
``given`` are options that replace those of the step before.
"""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from django.db import transaction
from django.db.models import Q, QuerySet
from django.http import HttpRequest
from django.utils.text import Truncator

from retrieval.archive.changes import MANY, changed_since
from retrieval.archive.models import Collection, Image
from retrieval.search.models import Query
from retrieval.search.options import FILTERS, Options, refusal
from retrieval.search.searches import search_of, under
from retrieval.search.spec import Origin, QuerySpec

MOST_EXAMPLES, MOST_RATINGS, MOST_STEPS = 16, 200, 500

Given = Mapping[str, Any]


def begin(source: Query | Image, options: Given, owner: Any) -> Query:
    """The first step, from an unsaved upload or an image of the archive."""
    query = source if isinstance(source, Query) else Query()
    query.owner, query.caption = owner, "The first search"
    query.asked = QuerySpec(dict(options), [_origin(source)]).as_dict()
    return query


def rate(query: Query, given: Given, ratings: Mapping[int, float], request: HttpRequest) -> Query:
    """The ratings join those made before. A rating of 0 withdraws one."""
    ask = under(query.ask, given)
    rated = {image for image, rating in ratings.items() if rating}
    images = Image.objects.visible_to(request).filter(collection__name=ask.options["collection"])
    _limit("ratings", len(rated), MOST_RATINGS)
    if gone := rated - set(images.filter(pk__in=rated).values_list("pk", flat=True)):
        # An image may have been deleted or held since it was shown. The other ratings still count.
        named = Collection.objects.visible_to(request).filter(name=ask.options["collection"])
        lately = [pk for each in named for pk in changed_since(each, each.revision - MANY)]
        if unknown := gone if gone == rated else gone.difference(lately):
            raise refusal("ratings", f"The collection has no image {min(unknown)}.")
        ratings = {image: rating for image, rating in ratings.items() if image not in gone}
    merged = ask.ratings | {str(image): rating for image, rating in ratings.items()}
    merged = {image: rating for image, rating in merged.items() if rating}
    relevant = sum(rating > 0 for rating in merged.values())
    caption = f"Rated {relevant} relevant, {len(merged) - relevant} irrelevant"
    return _after(query, replace(ask, ratings=merged), caption)


def add_examples(query: Query, given: Given, sources: Sequence[Query | Image]) -> Query:
    """At most one of the sources is an upload, unsaved. It becomes the step."""
    ask = under(query.ask, given)
    new = [origin for origin in map(_origin, sources) if origin not in ask.examples]
    upload = next((source for source in sources if isinstance(source, Query)), None)
    ask = replace(ask, examples=ask.examples + new)
    return _after(query, ask, f"With {len(ask.origins)} examples", upload)


def change_options(query: Query, given: Given, request: HttpRequest) -> Query:
    before, ask = query.ask.options, under(query.ask, given)
    options = Options.asked(ask.options, request)
    changed = [
        name for name in {**before, **options.data} if before.get(name) != options.data.get(name)
    ]
    words = [f"{name} {options.data[name]}" for name in changed if name not in FILTERS]
    if "box" in changed and options.box:
        words = ["a region of the picture"]
    if set(changed) & set(FILTERS):
        words += options.filters.described() or ["no filter"]
    return _after(query, replace(ask, options=options.data), ", ".join(words) or "The same options")


@transaction.atomic
def combine(query: Query, given: Given, operator: str, other: Query, request: HttpRequest) -> Query:
    """AND or OR of two results. Each keeps its own filters and ratings."""
    ask, numbers = under(query.ask, given), list(history(query).values_list("pk", flat=True))
    if other.first == query.first:
        second, name = other.ask, f"step {numbers.index(other.pk) + 1}"
    else:
        second, name = _grafted(query, other, request), f"query {other.first}"
    options = {name: value for name, value in ask.options.items() if name not in FILTERS}
    caption = f"Step {numbers.index(query.pk) + 1} {operator.upper()} {name}"
    step = _after(query, QuerySpec(options, operator=operator, operands=[ask, second]), caption)
    search_of(step, {}, request)  # A refusal takes the copied uploads back.
    return step


def history(query: Query) -> QuerySet[Query]:
    """All steps of a query, oldest first."""
    steps = Query.objects.filter(Q(pk=query.first) | Q(root=query.first))
    return steps.defer("picture").order_by("pk")


def _grafted(query: Query, other: Query, request: HttpRequest) -> QuerySpec:
    """Another query's ask. Its uploads are copied, so that either can be shared or deleted."""
    if Query.objects.owned_by(request).filter(pk__in=[query.pk, other.pk]).count() < 2:
        raise refusal("other", "Two queries can be combined only if both are your own.")
    ask, moved = other.ask, {}
    if ask.options["collection"] != query.ask.options["collection"]:
        raise refusal("collection", "Only results from the same collection can be combined.")
    _limit("examples", len(query.ask.origins) + len(ask.origins), MOST_EXAMPLES)
    for upload in Query.objects.filter(pk__in=[origin.get("upload", 0) for origin in ask.origins]):
        copy = Query(digest=upload.digest, patient=upload.patient, picture=upload.picture)
        caption = f"The upload of query {other.first}"
        _after(query, QuerySpec(ask.options, [_origin(copy)]), caption, copy).parent = None
        copy.save()
        moved[upload.pk] = copy.pk
    return ask.with_uploads(moved)


def _origin(source: Query | Image) -> Origin:
    return {"image": source.pk} if isinstance(source, Image) else {"upload": None}


def _after(query: Query, ask: QuerySpec, caption: str, step: Query | None = None) -> Query:
    _limit("examples", len(ask.origins), MOST_EXAMPLES)
    _limit("ratings", sum(len(part.ratings) for part in ask.parts()), MOST_RATINGS)
    _limit("steps", Query.objects.filter(root=query.first).count() + 2, MOST_STEPS)
    step = step or Query()
    step.owner_id, step.root_id, step.parent = query.owner_id, query.first, query.pk
    step.asked, step.expires = ask.as_dict(), None
    step.caption = Truncator(caption[:1].upper() + caption[1:]).chars(200)
    return step


def _limit(what: str, count: int, most: int) -> None:
    if count > most:
        raise refusal(what, f"A query may have {most} {what}.")
