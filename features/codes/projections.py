"""What a film shows, in one spelling for codes, text labels and headers, so that two compare."""

import re
from collections import defaultdict
from collections.abc import Iterable, Mapping
from functools import lru_cache
from typing import NamedTuple

from features.codes.naming import describe
from features.codes.regions import region_of_words
from features.codes.syntax import Level, class_at, parse_code
from features.imaging.facts import narrowest_view, view_in_label, view_named

_SIDES = {"left": "L", "right": "R", "both": "B", "bilateral": "B"}
_SYNONYMS = {
    "cspine": "cervical spine",
    "feet": "foot",
    "head": "skull",
    "lspine": "lumbar spine",
    "thorax": "chest",
    "tspine": "thoracic spine",
    "LAT": "LATERAL",
    "OBL": "OBLIQUE",
    "from above": "CC",
}
_NO_ANATOMY = {"", "clutter", "other", "others", "unknown", "unspecified"}
#: The body has two of whatever lies in these regions.
_PAIRED = {"limbs", "breast"}


class Projection(NamedTuple):
    """Anatomy, view and side. Each is empty where it is not known."""

    parts: frozenset[str] = frozenset()
    view: str = ""
    side: str = ""
    #: Its anatomy or its view was predicted from the picture.
    guessed: bool = False

    @classmethod
    def of(
        cls,
        facts: Mapping[str, str],
        labels: Iterable[str] = (),
        predicted: Iterable[tuple[str, float]] = (),
    ) -> "Projection":
        """From an image's metadata and labels. Predictions fill in anatomy and view, never a side.

        A label's anatomy and view go before the header's, because labels are corrected.
        """
        named = [_read(label) for label in labels]
        parts = frozenset(part for part, _, _ in named if part)
        parts = parts or frozenset([_read(facts.get("body_part", ""))[0]]) - {""}
        header = _SYNONYMS.get(facts.get("view", ""), facts.get("view", ""))
        labelled = narrowest_view(view for _, view, _ in named)
        view = narrowest_view([labelled, header]) or labelled or header
        sides = {side for _, _, side in named if side}
        side = facts.get("laterality", "").replace("U", "") or ("B" if len(sides) > 1 else "")
        guesses = [(_read(label), probability) for label, probability in predicted]
        guessed_parts = parts or frozenset(_likely((g[0], p) for g, p in guesses))
        views = _likely((g[1], p) for g, p in guesses if g[0] in guessed_parts)
        guessed_view = view or "".join(views)
        guessed = (guessed_parts, guessed_view) != (parts, view)
        return cls(guessed_parts, guessed_view, side or "".join(sides), guessed)

    @property
    def name(self) -> str:
        """Such as "left knee, AP"."""
        side = {"L": "left ", "R": "right "}.get(self.side, "")
        view = self.view.lower() if len(self.view) > 4 else self.view
        part = " and ".join(sorted(self.parts)) or "unknown body part"
        both = "both sides" if self.side == "B" else ""
        return ", ".join(filter(None, [side + part, both, view]))

    def matches(self, other: "Projection") -> bool:
        """Whether they share anatomy, and nothing that is known of view and side differs."""
        views, sides = {self.view, other.view} - {""}, {self.side, other.side} - {""}
        one_view = not views or bool(narrowest_view(views))
        return bool(self.parts & other.parts) and one_view and len(sides) < 2

    def unknowns(self, other: "Projection") -> list[str]:
        """Which of "view" and "side" may differ although the two match."""
        paired = any(region_of_words(part) in _PAIRED for part in self.parts)
        unknown = {
            "view": not self.view or self.view != other.view,
            "side": self.side != other.side or (paired and not self.side),
        }
        return [name for name, is_unknown in unknown.items() if is_unknown]


@lru_cache(maxsize=1024)
def _read(label: str) -> tuple[str, str, str]:
    """A label's anatomy, view and side."""
    if parse_code(label):
        direction = describe(class_at(label, Level.DIRECTION) or "0", Level.DIRECTION)
        view = view_named(direction.split()[0]) or ("" if direction in _NO_ANATOMY else direction)
        words = describe(label, Level.ANATOMY).split()
    else:
        view = view_in_label(label)
        words = re.findall(r"[^\s/,_]+", label.casefold())
        # Whatever follows the view, as in "chest PA erect", is no anatomy either.
        ends = (n for n in range(1, len(words)) if view and view_named(" ".join(words[n:])))
        words = words[: next(ends, None)]
        words = words[1:] if view and view_named(words[0]) else words
    side = next((_SIDES[word] for word in words if word in _SIDES), "")
    part = " ".join(word for word in words if word not in _SIDES)
    part = _SYNONYMS.get(re.sub(r"\W", "", part), part)
    return "" if part in _NO_ANATOMY else part, _SYNONYMS.get(view, view), side


def _likely(votes: Iterable[tuple[str, float]]) -> list[str]:
    """The value that has more than half of the probability, if one has."""
    totals = defaultdict[str, float](float)
    for value, probability in votes:
        totals[value] += probability
    return [value for value, total in totals.items() if value and total > 0.5][:1]
