"""A result page's lines about the query's findings, and its tiles with their outlines."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from django.utils.safestring import SafeString

from retrieval.archive.cards import ShownOutline, outlines
from retrieval.archive.findings import Statement, box, statements_of
from retrieval.archive.models import Image
from retrieval.archive.tree import tree_of
from retrieval.pipeline.findings import models_of, why_no_models
from retrieval.search.filters import MOST_SUGGESTIONS
from retrieval.search.findings import has_findings, unread_for
from retrieval.search.services import Neighbour, Result


class Shapes(NamedTuple):
    """Outlines, and the size of the picture that they lie on."""

    drawn: list[ShownOutline]
    width: int
    height: int


class Tile(NamedTuple):
    neighbour: Neighbour
    #: Its matching place, in a search by region.
    outline: Any
    #: The outlines of the finding that the result is about.
    shapes: Shapes | None

    @property
    def controls(self) -> SafeString:
        """Its tick, slider and score. A template is several times slower at writing them."""
        neighbour = self.neighbour
        pk, rating = neighbour.card.id, float(neighbour.rating)
        step = "0.5" if rating % 0.5 == 0 else "any"
        return SafeString(
            f'<input class="tick" id="tick-{pk:d}" type="checkbox" form="collect" '
            f'name="ticked" value="{pk:d}" aria-label="Tick image {pk:d}"><span class="slider">'
            f'<input class="rating" id="rating-{pk:d}" type="range" form="rate" '
            f'name="rating-{pk:d}" min="-1" max="1" step="{step}" value="{rating}" '
            f'aria-label="How alike image {pk:d} is"></span>'
            f'<span class="score" title="1 is the same picture">{neighbour.score:.2f}</span>'
        )


class NeighbourColumn(NamedTuple):
    """The neighbours with the finding, those without it, or all if the result is about none."""

    present: bool | None
    tiles: list[Tile]


def panel_of(result: Result) -> dict[str, Any]:
    """What search/_findings.html needs. A finding that has no model has None as its likelihood."""
    if not has_findings(collection := result.search.collection):
        return {}
    likelihoods = result.likelihoods
    lines = {each.finding: likelihoods.of(each.finding) for each in likelihoods.likely}
    if result.about:
        lines[result.about] = likelihoods.of(result.about)
    meant = [lines[result.about]] if result.about else lines.values()
    places = [
        Statement(each.finding, True, outlines=[box(*place)])
        for each in meant
        if each and (place := likelihoods.shown_box(each.finding))
    ]
    names = tree_of(collection).findings[:MOST_SUGGESTIONS]
    return {
        "lines": list(lines.items()),
        "pairs": any(each and each.shown for each in lines.values()),
        "no_models": "" if likelihoods.all or models_of(collection) else why_no_models(collection),
        "unread": unread_for(collection, result.about) if likelihoods.of(result.about) else 0,
        "choices": sorted({*names, *lines}),
        "looked_at": Shapes(outlines(places), *result.examples[0][0].size) if places else None,
    }


def groups_of(
    about: str, neighbours: list[Neighbour], places: Mapping[int, Any]
) -> list[NeighbourColumn]:
    shapes = _shapes(about, [each.card.id for each in neighbours if each.present]) if about else {}
    tiles = [Tile(each, places.get(each.card.id), shapes.get(each.card.id)) for each in neighbours]
    return [
        NeighbourColumn(present, [tile for tile in tiles if tile.neighbour.present is present])
        for present in ((True, False) if about else (None,))
    ]


def _shapes(finding: str, images: list[int]) -> dict[int, Shapes]:
    statements = statements_of(images)
    sizes = Image.objects.filter(pk__in=images).values_list("pk", "width", "height")
    return {
        pk: Shapes(drawn, width, height)
        for pk, width, height in sizes
        if (drawn := outlines(each for each in statements[pk] if each.name == finding))
    }
