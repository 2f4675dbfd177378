"""The filters and modes that apply to a result. The page shows each, and can take it away."""

from collections.abc import Iterator
from copy import deepcopy

from features.codes import Level
from retrieval.search.forms import FILTER_OPTIONS, LEVELS
from retrieval.search.models import Spec, parts
from retrieval.search.queries import Search

#: As the mode to remove, it stands for every filter.
ALL_FILTERS = "filters"


def modes_of(search: Search, usual: str) -> list[str]:
    """The words for all that makes it differ from a plain search, also within its operands.

    ``usual`` names the experiment that a plain search would use.
    """
    found = (words for part in search.parts for words, _ in _own(part, usual))
    return list(dict.fromkeys([*found, *_of_the_whole(search)]))


def without(spec: Spec, search: Search, mode: str, usual: str) -> Spec:
    """A copy of the search's spec, in no part of which the mode applies."""
    spec = deepcopy(spec)
    for part, searched in zip(list(parts(spec)), search.parts, strict=True):
        for words, options in _own(searched, usual):
            if words == mode or (mode == ALL_FILTERS and options.keys() <= FILTER_OPTIONS.keys()):
                part["options"] |= options
    removed = _of_the_whole(search).get(mode)
    if removed == "level":
        spec["options"]["level"] = Level.LABEL.value
    while removed == "operands" and spec["operands"]:
        spec = _first_operand(spec)
    for part in parts(spec):
        if removed == "ratings":
            part["ratings"] = {}
        elif removed == "examples":
            part["examples"] = [] if part["operands"] else part["examples"][:1]
    return spec


def _own(search: Search, usual: str) -> Iterator[tuple[str, dict[str, str]]]:
    """The modes of one part of a combination, each with the options that end it."""
    if search.experiment.plan.by_region:
        words = "the marked region" if search.box else "the picture as a crop"
        yield words, {"experiment": usual, "box": "", "turn": ""}
    elif search.experiment.name != usual:
        yield f"compared by {search.experiment.name}", {"experiment": usual}
    if search.options["exhaustive"]:
        yield "every image compared in full", {"exhaustive": ""}
    for each in search.filters:
        yield str(each), dict.fromkeys(each.options, "")


def _of_the_whole(search: Search) -> dict[str, str]:
    """The other modes, each with the key of the spec or the option that holds it."""
    found = {}
    if search.level is not Level.LABEL:
        found[f"naming the {LEVELS[search.level]}"] = "level"
    if ratings := len({image for part in search.parts for image in part.ratings}):
        found["1 rating" if ratings == 1 else f"{ratings} ratings"] = "ratings"
    if any(len(part.examples) > (0 if part.operands else 1) for part in search.parts):
        found["more examples"] = "examples"
    if search.operands:
        found[f"{search.operator.upper()} another result"] = "operands"
    return found


def _first_operand(spec: Spec) -> Spec:
    """It keeps the filters, ratings and examples that were added after the combination."""
    first: Spec = spec["operands"][0]
    return first | {
        "options": first["options"] | {k: v for k, v in spec["options"].items() if v},
        "examples": first["examples"] + spec["examples"],
        "ratings": first["ratings"] | spec["ratings"],
    }
