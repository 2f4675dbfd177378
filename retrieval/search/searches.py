"""A search: what a step asks, with its examples and options looked up for one user."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from django.http import HttpRequest

from retrieval.archive.models import Image
from retrieval.search.examples import Example
from retrieval.search.models import Query
from retrieval.search.options import Options, options_in, refusal
from retrieval.search.spec import Origin, QuerySpec


@dataclass(frozen=True)
class Search:
    """See ``QuerySpec``."""

    options: Options
    examples: list[Example]
    ratings: dict[int, float] = field(default_factory=dict)
    operator: str = ""
    operands: list["Search"] = field(default_factory=list)

    @property
    def all_examples(self) -> list[Example]:
        """Those of its operands too, each once."""
        inner = [example for operand in self.operands for example in operand.all_examples]
        return list({id(example): example for example in inner + self.examples}.values())

    @property
    def patients(self) -> list[str]:
        return [patient for each in self.all_examples if (patient := each.source.patient)]


def under(ask: QuerySpec, given: Mapping[str, Any]) -> QuerySpec:
    """The same with some options replaced. A blank one returns to its default."""
    options = ask.options | options_in(given)
    options["collection"] = options["collection"] or ask.options["collection"]
    if options["collection"] != ask.options["collection"] and "category" not in given:
        options |= {"category": "", "above": ""}  # A category belongs to one collection.
    return replace(ask, options=options)


def search_of(query: Query, given: Mapping[str, Any], request: HttpRequest) -> Search:
    """A step's search, under the options that are given and otherwise its own.

    Examples that are deleted or closed to this user are left out, unless a box was drawn on one.
    Raises ValidationError, and Http404 for a collection that is closed.
    """
    ask = under(query.ask, given)
    examples = _examples(query, ask.origins, request)

    def read(part: QuerySpec) -> Search:
        own = [examples[key] for origin in part.examples if (key := _key(origin)) in examples]
        ratings = {int(image): rating for image, rating in part.ratings.items()}
        operands = list(map(read, part.operands))
        search = Search(Options.asked(part.options, request), own, ratings, part.operator, operands)
        if search.options.box and _key(part.origins[0]) not in examples:
            raise refusal("box", "Its image has been deleted, or is not open to you.")
        return checked(search)

    return read(ask)


def checked(search: Search) -> Search:
    """Raises ValidationError if it cannot have a result."""
    if not search.all_examples:
        raise refusal("example", "The image has been deleted, or is not open to you.")
    if any(each.options.collection != search.options.collection for each in search.operands):
        raise refusal("collection", "Only results from the same collection can be combined.")
    if search.operands and search.options.box != search.operands[0].options.box:
        raise refusal("box", "Combined results keep their boxes. Change it in an earlier step.")
    if search.options.filters.patient == "same" and not search.patients:
        raise refusal("patient", "The example has no patient id.")
    return search


def _key(origin: Origin) -> tuple[tuple[str, str], ...]:
    return tuple((name, str(origin[name])) for name in sorted(origin))


def _examples(query: Query, origins: list[Origin], request: HttpRequest) -> dict[Any, Example]:
    def named(kind: str) -> set[int]:
        return {origin[kind] for origin in origins if kind in origin}

    images = Image.objects.visible_to(request).in_bulk(named("image")) if named("image") else {}
    uploads = Query.objects.in_bulk(named("upload") - {query.pk}) | {query.pk: query}
    sources = {
        _key(origin): images.get(origin["image"])
        if "image" in origin
        else uploads.get(origin["upload"])
        for origin in origins
    }
    return {key: Example(source) for key, source in sources.items() if source}
