"""Images as lists and grids show them, and the template tags that draw them."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import lru_cache

from django import template
from django.http import HttpRequest
from django.template.loader import render_to_string
from django.urls import reverse
from django.utils.html import format_html_join
from django.utils.safestring import SafeString

from features.codes import describe
from retrieval.accounts.roles import Role, has_role
from retrieval.archive.categories import code_table
from retrieval.archive.labels import labels_of
from retrieval.archive.models import Image, Source, file_name

#: An id that ``address`` looks for in a reversed URL.
_MARK = 9876543210


def address(pk: int, name: str, *rest: str) -> str:
    """``reverse`` for a URL that starts with an id, at a tenth of the cost. Grids need hundreds."""
    before, after = _around(name, *rest)
    return f"{before}{pk:d}{after}"


@lru_cache(maxsize=256)
def _around(name: str, *rest: str) -> tuple[str, str]:
    before, _, after = reverse(name, args=[_MARK, *rest]).partition(str(_MARK))
    return before, after


@dataclass(frozen=True)
class ShownLabel:
    text: str
    name: str
    source: str
    likelihood: float


@dataclass(frozen=True)
class Card:
    id: int
    #: The file's name for admins and the command line, and the id for everyone else.
    name: str
    labels: list[ShownLabel]

    @property
    def voting(self) -> list[ShownLabel]:
        return [label for label in self.labels if label.source != Source.PREDICTED]


def sees_names(request: HttpRequest | None) -> bool:
    """Only admins and the command line see the names of files."""
    return request is None or has_role(request, Role.ADMIN)


def cards(ids: Sequence[int], request: HttpRequest | None) -> dict[int, Card]:
    """A card for each of these images that still exists, in their order, in three queries."""
    named = sees_names(request)
    paths = dict(Image.objects.filter(pk__in=ids).values_list("pk", "path"))
    labels, table = labels_of(ids), code_table()
    return {
        pk: Card(
            pk,
            file_name(paths[pk]) if named else str(pk),
            [ShownLabel(text, describe(text, table=table), *rest) for text, *rest in labels[pk]],  # type: ignore[arg-type]
        )
        for pk in ids
        if pk in paths
    }


register = template.Library()
register.filter(address)


@register.simple_tag(takes_context=True)
def thumbnail(context: template.Context, image: int) -> str:
    """The image, or its feature inside ``{% switched %}``."""
    if switch := context.get("switch"):
        return SafeString(switch.thumbnail(image))
    source = address(image, "thumbnail")
    return SafeString(
        f'<img class="thumbnail" src="{source}" alt="Image {image:d}" loading="lazy">'
    )


@register.filter
def caption(card: Card) -> str:
    """The HTML of a card's labels."""
    return _caption(tuple(card.labels))


@lru_cache(maxsize=2048)
def _caption(labels: tuple[ShownLabel, ...]) -> str:
    return render_to_string("archive/_labels.html", {"labels": labels})


@register.filter
def options(choices: Iterable[tuple[str, str]], chosen: str = "") -> str:
    """The ``option`` elements for values with their words."""
    return _options(tuple(choices), chosen)


@lru_cache(maxsize=64)
def _options(choices: tuple[tuple[str, str], ...], chosen: str) -> str:
    marked = ((value, " selected" if value == chosen else "", words) for value, words in choices)
    return format_html_join("", '<option value="{}"{}>{}</option>', marked)
