"""What templates draw hundreds of times a page. Every template has these without a ``load``."""

from collections.abc import Iterable
from functools import lru_cache

from django import template
from django.template.loader import render_to_string
from django.utils.html import format_html_join
from django.utils.safestring import SafeString

from retrieval.archive.addresses import address
from retrieval.archive.cards import Card, ShownLabel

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
    """Its labels."""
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
    marked = ((value, " selected" * (value == chosen), words) for value, words in choices)
    return format_html_join("", '<option value="{}"{}>{}</option>', marked)
