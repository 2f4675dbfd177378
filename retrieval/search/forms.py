"""The options of a search, declared once for the page, the API and the command."""

from typing import Any

from features.codes import Level
from retrieval.core.options import Choice, Number, Options, Switch, Text
from retrieval.search.filters import FILTERS

MOST_NEIGHBOURS = 1000
#: As the value of ``about``, it keeps a page from choosing a finding itself.
BY_LOOK = "none"
#: What a result names at each level, in a page's words.
LEVELS = {
    Level.LABEL: "full category",
    Level.REGION: "body region",
    Level.ANATOMY: "body part",
    Level.DIRECTION: "view",
    Level.BIOSYSTEM: "organ system",
    Level.TECHNIQUE: "imaging technique",
}
FILTER_OPTIONS = {name: option for kind in FILTERS for name, option in kind.options.items()}


class Box(Text):
    def api_field(self, fields: Any, **common: Any) -> Any:
        from retrieval.search.fields import BoxField

        return BoxField(**common)


class SearchOptions(Options):
    """How to search. Filters narrow the neighbours, and never change the vote."""

    collection = Text("Collection", "default: default", metavar="C")
    experiment = Text("Experiment", "default: the collection's own", metavar="E")
    level = Choice(
        "Level",
        "the level of the categories that are voted on",
        values=[each.value for each in Level],
        initial=Level.LABEL.value,
    )
    k = Number(
        "Neighbours",
        "how many neighbours (default: 10)",
        flag="-k",
        metavar="N",
        initial=10,
        min_value=1,
        max_value=MOST_NEIGHBOURS,
    )
    exhaustive = Switch("Exhaustive", "bypass the shortlist", initial=False)
    box = Box(
        "Box",
        "search for this part of the first example: left,top,right,bottom as fractions; "
        "the default experiment is then regions",
        metavar="L,T,R,B",
    )
    turn = Number(
        "Turn",
        "with regions, first give the first example this many quarter turns anticlockwise, "
        "and add 4 for its negative; the box is turned with it",
        metavar="N",
        min_value=0,
        max_value=7,
    )
    about = Text(
        "About",
        "half of the neighbours are the closest with this finding, and half the closest without "
        f"it; {BY_LOOK} ranks by look alone",
        metavar="FINDING",
        max_length=200,
    )


SearchOptions.base_fields.update(FILTER_OPTIONS)
