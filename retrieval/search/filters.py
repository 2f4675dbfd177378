"""Filters: which images of a collection may be neighbours. They never change the posteriors."""

import re
from collections.abc import Callable, Hashable
from dataclasses import dataclass
from typing import Any

import numpy as np
from django.db.models import Q, QuerySet, Sum
from numpy.typing import NDArray

from features.codes import Level, class_at, parse_code
from retrieval.archive.categories import code_table, readable
from retrieval.archive.changes import Follower
from retrieval.archive.identity import local_key
from retrieval.archive.models import Collection, Image, Label
from retrieval.archive.rows import Ids
from retrieval.archive.tree import Node, tree_of
from retrieval.pipeline.roster import Roster, numbers

Mask = NDArray[np.bool_]
Rows = QuerySet[Any, Any]

#: Each view's terms in a DICOM header, and how the direction axis of its IRMA codes starts.
VIEWS = {
    "frontal": ("AP PA FRONTAL", ("1",)),
    "PA": ("PA", ("11",)),
    "AP": ("AP", ("12",)),
    "lateral": ("LL RL LAT LATERAL ML LM SWIMMERS", ("2",)),
    "decubitus": ("RLD LLD", ()),
    "oblique": ("RLO LLO LAO RAO LPO RPO OBL OBLIQUE MLO LMO SIO ISO", ("41", "49", "4a")),
    "axial": ("AXIAL TANGENTIAL CC FB XCC XCCL XCCM", ("3",)),
    "CC": ("CC XCC XCCL XCCM", ("31",)),
    "MLO": ("MLO", ()),
}
PATIENTS = {"same": "same patient only", "other": "other patients only"}


@dataclass(frozen=True)
class Filters:
    category: Node | None = None
    #: The likelihood that the category must exceed. Without one, predicted labels do not count.
    above: float | None = None
    view: str = ""
    finding: str = ""
    words: str = ""
    patient: str = ""

    def passed(self, collection: Collection, roster: Roster, patients: list[str]) -> Mask:
        """Which of the roster's images pass. ``patients`` are the examples' keyed hashes."""

        def having(select: Callable[..., Rows], *wanted: Hashable) -> Mask:
            return np.isin(roster.images.ids, _selected(collection, select, wanted))

        passed = np.ones(len(roster), bool)
        if self.category and self.above is None:
            passed &= roster.within(_below(roster, self.category))
        elif self.category:
            passed &= having(_likely, _below(roster, self.category), self.above)
        if self.view:
            passed &= having(_viewed, self.view) | roster.within(_coded(roster, self.view))
        if self.finding:
            tree, wanted = tree_of(collection), self.finding.casefold()
            tagged = [tree.members[text] for text in tree.findings if text.casefold() == wanted]
            passed &= np.isin(roster.images.ids, np.concatenate(tagged) if tagged else [])
        if self.words:
            passed &= having(_noted, *self.words.split())
        if self.patient:
            # An id without an issuer is also the same id in this collection's tables.
            keys = patients + [local_key(collection, patient) for patient in patients]
            passed &= np.isin(roster.images.groups, numbers(keys)) == (self.patient == "same")
        return passed

    def described(self) -> list[str]:
        """Each filter in words."""
        category = readable(self.category.category, code_table()) if self.category else ""
        return [
            words
            for words in (
                category if self.above is None else f"{category} above {self.above:g}",
                self.view and f"{self.view} view",
                self.finding,
                self.words and f"notes with “{self.words}”",
                PATIENTS.get(self.patient),
            )
            if words
        ]


def _below(roster: Roster, node: Node) -> tuple[int, ...]:
    """A node, its descendants (even those only ever predicted), and the terms mapped there."""
    found, level = set[int](), {node.category.pk}
    while level:
        found |= level
        level = {pk for pk, each in roster.categories.items() if each.parent_id in level}
    return tuple(pk for pk, each in roster.categories.items() if (each.meaning_id or pk) in found)


def _coded(roster: Roster, view: str) -> list[int]:
    """The categories that are, or stand for, IRMA codes of a view."""
    meant = {pk: roster.categories[c.meaning_id or pk].text for pk, c in roster.categories.items()}
    codes = {pk: text for pk, text in meant.items() if parse_code(text)}
    directions = {pk: class_at(code, Level.DIRECTION) or "" for pk, code in codes.items()}
    return [pk for pk, direction in directions.items() if direction.startswith(VIEWS[view][1])]


def _selected(collection: Collection, select: Callable[..., Rows], wanted: Any) -> Ids:
    """The ids that ``select`` finds. Asked again, it looks only at the images changed since."""
    # Predicted labels are not in the change log.
    predictions = collection.prediction_revision if select is _likely else 0
    return _selections.get(collection, select, wanted, predictions)


def _read(collection: Collection, select: Callable[..., Rows], wanted: Any, _: int) -> Ids:
    return np.fromiter(select(collection, *wanted, only=None), np.int64)


def _update(
    old: Ids,
    changed: list[int],
    collection: Collection,
    select: Callable[..., Rows],
    wanted: Any,
    _: int,
) -> Ids:
    fresh = np.fromiter(select(collection, *wanted, only=changed), np.int64)
    return np.append(old[~np.isin(old, changed)], fresh)


_selections = Follower(_read, _update, maxsize=32)


def _images(collection: Collection, only: list[int] | None) -> Rows:
    images = Image.objects.values_list("pk", flat=True)
    return images.filter(collection=collection) if only is None else images.filter(pk__in=only)


def _of(rows: Rows, only: list[int] | None) -> Rows:
    return rows if only is None else rows.filter(image__in=only)


def _likely(_: Collection, categories: list[int], above: float, only: list[int] | None) -> Rows:
    labels = _of(Label.objects.filter(category__in=categories), only).values("image")
    summed = labels.annotate(membership=Sum("likelihood")).filter(membership__gt=above)
    return summed.values_list("image", flat=True)


def _viewed(collection: Collection, view: str, only: list[int] | None) -> Rows:
    return _images(collection, only).filter(metadata__view__in=VIEWS[view][0].split())


def _noted(collection: Collection, *words: str, only: list[int] | None) -> Rows:
    # SQLite's LIKE is much the quicker, but ignores the case of ASCII letters alone.
    tests = [
        Q(notes__icontains=word) if word.isascii() else Q(notes__iregex=re.escape(word))
        for word in words
    ]
    return _images(collection, only).exclude(notes="").filter(*tests)
