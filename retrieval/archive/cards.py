"""Images as lists and grids show them, and the template tags that draw them."""

import json
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

from django import template
from django.http import HttpRequest
from django.template.loader import render_to_string
from django.urls import reverse
from django.utils.html import format_html, format_html_join
from django.utils.safestring import SafeString

from features.codes import describe
from retrieval.accounts.roles import Role, has_role
from retrieval.archive.categories import code_table
from retrieval.archive.findings import Outline, Statement, stated, statements_of
from retrieval.archive.labels import labels_of
from retrieval.archive.models import VOTING, Image, Source, file_name, picture_version
from retrieval.core.sql import id_list, select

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
    #: The names of the findings that are present, and of those that are only predicted to be.
    findings: tuple[str, ...]
    predicted_findings: tuple[str, ...]
    #: As ``Image.version``.
    version: str

    @property
    def voting(self) -> list[ShownLabel]:
        return [label for label in self.labels if label.source != Source.PREDICTED]


def sees_names(request: HttpRequest | None) -> bool:
    """Only admins and the command line see the names of files."""
    return request is None or has_role(request, Role.ADMIN)


def cards(ids: Sequence[int], request: HttpRequest | None) -> dict[int, Card]:
    """A card for each of these images that still exists, in their order, in three queries."""
    named = sees_names(request)
    rows = select(
        "SELECT id, path, digest, present FROM archive_image "
        f"LEFT JOIN archive_findings ON image_id = id WHERE id IN {id_list(ids)} AND NOT deleted"
    )
    paths = {pk: path for pk, path, _, _ in rows}
    versions = {pk: picture_version(digest) for pk, _, digest, _ in rows}
    present = {pk: json.loads(own or "{}") for pk, _, _, own in rows}
    labels, table = labels_of(ids), code_table()
    return {
        pk: Card(
            pk,
            file_name(paths[pk]) if named else str(pk),
            [ShownLabel(text, describe(text, table=table), *rest) for text, *rest in labels[pk]],  # type: ignore[arg-type]
            tuple(stated(present[pk])),
            tuple(present[pk].get(Source.PREDICTED, ())),
            versions[pk],
        )
        for pk in ids
        if pk in paths
    }


@dataclass(frozen=True)
class ShownOutline:
    caption: str
    source: str
    points: str
    #: The corner at which its caption stands, as percentages.
    left: str
    top: str


def outlines(statements: Iterable[Statement]) -> list[ShownOutline]:
    """A finding's outlines are numbered if it has several."""
    shown = []
    for name, _, source, own in statements:
        for number, outline in enumerate(own, 1):
            caption = f"{name} {number}" if len(own) > 1 else name
            if source not in VOTING:
                caption += f" ({source})"
            left, top = (min(axis) for axis in zip(*outline, strict=True))
            corner = f"{left:.1%}", f"{max(top, 0.03):.1%}"
            shown.append(ShownOutline(caption, source, points(outline), *corner))
    return shown


def findings_context(image: Image) -> dict[str, Any]:
    """What ``archive/_findings.html`` needs besides the image."""
    statements = statements_of([image.pk])[image.pk]
    return {"statements": statements, "drawn": outlines(statements)}


register = template.Library()
register.filter(address)


@register.simple_tag(takes_context=True)
def thumbnail(context: template.Context, image: Card | Image | int) -> str:
    """The image, or its feature inside ``{% switched %}``.

    Given only an id, a browser cannot cache it.
    """
    if isinstance(image, Card | Image):
        pk, version = image.id, f"?v={image.version}"
    else:
        pk, version = image, ""
    if switch := context.get("switch"):
        return SafeString(switch.thumbnail(pk))
    source = address(pk, "thumbnail") + version
    return SafeString(f'<img class="thumbnail" src="{source}" alt="Image {pk:d}" loading="lazy">')


@register.filter
def caption(card: Card) -> str:
    """The HTML of a card's labels and findings."""
    return labels(card) + findings(card)


@register.filter
def labels(card: Card) -> str:
    return _caption(tuple(card.labels))


@register.filter
def findings(card: Card) -> SafeString:
    if not (card.findings or card.predicted_findings):
        return SafeString()
    predicted = '<span class="finding predicted">{}? <small>predicted</small></span> '
    return format_html(
        '<span class="tags">{}{}</span>',
        format_html_join("", '<span class="finding">{}</span> ', zip(card.findings)),
        format_html_join("", predicted, zip(card.predicted_findings)),
    )


@register.filter
def absent(statements: Iterable[Statement]) -> list[Statement]:
    return [statement for statement in statements if not statement.present]


@register.filter
def points(outline: Outline) -> str:
    """As an SVG polygon has them."""
    return " ".join(f"{x:g},{y:g}" for x, y in outline)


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


def shown_version(request: HttpRequest, image: Image) -> str:
    """Of the picture on the page that asks. On a former one, outlines may lie on the wrong side."""
    return request.GET.get("v") or image.version
