"""Why an image is in a result, in words and numbers."""

from typing import Any

import numpy as np
from django.core.cache import cache

from features.descriptors.borders import inside_borders, trim
from features.engine.executor import Answer
from features.engine.plan import Plan, Step
from features.engine.types import WHOLE
from features.explanation.carriers import carriers
from features.explanation.field import field_of
from features.explanation.shares import Share, for_reference, shares
from features.imaging import UnreadableImage
from retrieval.search.queries import Example
from retrieval.search.services import Result

POSTERIORS = CARRIERS = 5
#: Smaller posteriors round to nothing.
SLIGHT = 0.005

#: What a measure looks at, by its own method or else by that of the query's feature.
WORDS = {
    "agreement": "Doubt that it has the query's category",
    "aspect": "Proportions",
    "castelli": "Fine texture",
    "ccf": "Light and dark areas, shifted",
    "compare_ribs": "The region and its place",
    "cooccurrence": "Pattern of grey values",
    "distorted_tangent": "Light and dark areas, bent and turned",
    "distortion": "Light and dark areas, bent",
    "edge_histograms": "Directions of edges",
    "embed": "Anatomy and overall look",
    "idm": "Shape",
    "scale": "Light and dark areas",
    "tamura": "Texture",
    "tangent": "Light and dark areas, turned",
}
#: A step that adds a smaller share of the distance is not mentioned.
NOTABLE = 0.05


def explain(result: Result, image: int) -> dict[str, Any]:
    """The JSON of ``WhySerializer``. An image that was not searched has only the posteriors."""
    found, ids, example = result.answer, result.ids, result.examples[0][0]
    why: dict[str, Any] = {"shares": [], "field": None, "posteriors": posteriors_of(result)}
    if not len(rows := np.flatnonzero(ids == image)):
        return why
    pair = for_reference(found, int(rows[0]))
    parts = shares(pair)
    return why | {
        "shares": [
            {
                "node": step.name,
                "name": _words(pair.plan, step),
                "share": share,
                "relative": relative,
            }
            for step, share, relative in parts
        ],
        "field": next(filter(None, (_field(pair, part, example) for part in parts)), None),
    }


def in_words(shares: list[dict[str, Any]]) -> dict[str, Any]:
    """For the page: what is most alike comes first, whereas a share grows with a difference."""
    measures = [
        {"name": part["name"], "closer": max(round(100 * (1 - part["relative"])), 0)}
        for part in shares
        if part["relative"] is not None
    ]
    return {
        "measures": sorted(measures, key=lambda measure: -measure["closer"]),
        "doubted": any(part["relative"] is None and part["share"] >= NOTABLE for part in shares),
    }


def _words(plan: Plan, step: Step) -> str:
    feature = plan.steps.get(step.inputs.get("query", ""))
    looked_at = feature and WORDS.get(feature.method.name)
    return WORDS.get(step.method.name) or looked_at or f"{step.name} ({step.method.name})"


def _field(pair: Answer, part: Share, example: Example) -> dict[str, Any] | None:
    if (field := field_of(pair, part.step)) is None:
        return None
    # With the maximum as the ceiling, a lead marker would make everything else seem to fit.
    ceiling = max(np.percentile(field.uncapped, 97), part.step.settings["cap"], 1)
    grids = {name: values.tolist() for name, values in field._asdict().items()}
    steps = pair.plan.needs([part.step.inputs["query"]])
    trimmed = any(step.method.function is trim for step in steps)
    try:
        box = _film(example) if trimmed else WHOLE.tolist()
    except (FileNotFoundError, UnreadableImage):
        return None
    return grids | {"ceiling": float(ceiling), "box": box}


def _film(example: Example) -> list[float] | None:
    """What ``trim`` keeps, as fractions. It is cached to decode the original only once."""

    def measure() -> list[float]:
        sides = np.tile(example.picture.shape[::-1], 2)
        return [float(side) for side in inside_borders(example.picture) / sides]

    return cache.get_or_set(f"film-{example.source.pk}-{example.source.digest}", measure)


def posteriors_of(result: Result) -> list[dict[str, Any]]:
    found = result.answer
    likely = [p for p in result.posteriors[:POSTERIORS] if p.probability >= SLIGHT]
    return [
        {
            "category": posterior.category,
            "name": posterior.name,
            "probability": posterior.probability,
            "carriers": result.ids[
                carriers(found, found.posteriors.names.index(posterior.category), CARRIERS)
            ].tolist(),
        }
        for posterior in ([] if result.unfamiliar else likely)
    ]
