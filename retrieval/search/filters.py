"""Filters say which images are found, or may be neighbours. They never change the posteriors.

To add one, write a subclass of ``Filter`` here. The pages, the API, ``irma query`` and
``irma find`` then offer it.
"""

import re
from collections.abc import Callable, Hashable, Mapping
from functools import lru_cache
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np
from django import forms
from django.db.models import Q, QuerySet, Sum
from numpy.typing import NDArray

from features.codes import Level, class_at, parse_code
from features.imaging.facts import view_in_label
from retrieval.archive.categories import code_table, is_term, readable
from retrieval.archive.changes import Follower
from retrieval.archive.facets import facets_of
from retrieval.archive.models import Collection, Image, Label, Source
from retrieval.archive.rows import Ids, among
from retrieval.archive.tree import tree_of
from retrieval.core.options import Choice, Option, Text
from retrieval.search.phrases import Interpretation

if TYPE_CHECKING:  # `irma --help` reads this module, and should not wait for the engine.
    from retrieval.pipeline.roster import Roster

Mask = NDArray[np.bool_]
Rows = QuerySet[Any, Any]
Controls = dict[str, dict[str, Any]]
Only = list[int] | None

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
SIDES = {"left": "L", "right": "R", "both": "B", "unpaired": "U"}
SEXES = {"female": "F", "male": "M", "other": "O"}
AGES = [*(f"{decade}-{decade + 9}" for decade in range(0, 90, 10)), "90+"]
NO_LABEL = "none"
MOST_SUGGESTIONS = 500
#: Every subclass of ``Filter``, in the order in which the page shows them.
FILTERS: list[type["Filter"]] = []


class Filter:
    """An instance is made for each search that gives one of the filter's options."""

    #: By their names in the API. The flags have the same names.
    options: ClassVar[dict[str, Option]]

    def __init_subclass__(cls, listed: bool = True) -> None:
        if listed:
            FILTERS.append(cls)

    def __init__(self, collection: Collection, given: Mapping[str, Any]) -> None:
        """A subclass may refuse a value with Django's ValidationError."""
        self.collection, self.given = collection, given

    def __str__(self) -> str:
        """The words on its badge, and in the query's history."""
        return " ".join(str(self.given[name]) for name in self.options if name in self.given)

    def passes(self, roster: "Roster", patients: Ids) -> Mask:
        """Which of the roster's images pass. ``patients`` are the groups of the examples."""
        raise NotImplementedError

    def finds(self, roster: "Roster") -> Mask:
        """Which of them the archive lists, where there is no example."""
        return self.passes(roster, roster.images.groups[:0])

    @classmethod
    def offered(cls, collection: Collection) -> dict[str, str]:
        """The values of its first option that the archive counts, each with its words."""
        option = next(iter(cls.options.values()))
        return {value: value for value in option.values} if isinstance(option, Choice) else {}

    @classmethod
    def controls(cls, collection: Collection, given: Mapping[str, Any]) -> Controls:
        """What search/tools/_filters.html shows for each option: a select if it has ``choices``."""
        return {
            name: {
                "option": option,
                "value": str(given.get(name, "")),
                "choices": [(v, v) for v in option.values] if isinstance(option, Choice) else None,
            }
            for name, option in cls.options.items()
        }

    def selected(self, roster: "Roster", select: Callable[..., Rows], *arguments: Hashable) -> Mask:
        """Which images of the roster are in ``select(collection, only, *arguments)``.

        The answer is remembered. ``only`` is None at first, and later lists the changed images.
        """
        return among(roster.images.ids, _selections.get(self.collection, select, arguments))


class Probability(Option, forms.FloatField):
    def api_field(self, fields: Any, **common: Any) -> Any:
        from retrieval.search.fields import FiniteField

        return FiniteField(min_value=0, max_value=1, **common)


class WordsFilter(Filter):
    options = {
        "match": Text(
            "Words",
            "only those with these words in a category, finding, fact or note, in any form; "
            'also "a phrase", -word, a or b, and an image\'s number',
            metavar="WORDS",
            example="fractured hand",
            max_length=200,
        )
    }

    def __str__(self) -> str:
        return f"“{self.given['match']}”"

    def passes(self, roster: "Roster", patients: Ids) -> Mask:
        return self.interpretation(roster).passed

    def interpretation(self, roster: "Roster", file_names: bool = False) -> Interpretation:
        def fact(kind: type[Filter], value: str) -> Callable[[], Mask]:
            return lambda: kind(self.collection, dict.fromkeys(kind.options, value)).finds(roster)

        facts = {
            (name, value): fact(kind, value)
            for kind in (ViewFilter, SideFilter, SexFilter)
            for name, option in kind.options.items()
            if isinstance(option, Choice)
            for value in option.values
            if value not in ("both", "other")
        }
        text, ids = self.given["match"], roster.images.ids
        return Interpretation(text, self.collection, ids, facts, file_names)


class CategoryFilter(Filter):
    """Among neighbours, predicted labels count only if a likelihood is given."""

    options = {
        "category": Text("Category", "only those in or below this category: its text or code"),
        "above": Probability(
            "Likelihood above",
            "only those whose likelihood of the category is above this, predicted or not",
            metavar="P",
            example="labelled only",
            min_value=0,
            max_value=1,
        ),
    }

    def __init__(self, collection: Collection, given: Mapping[str, Any]) -> None:
        super().__init__(collection, given)
        if "category" not in given:
            raise forms.ValidationError({"above": "Choose the category whose likelihood is meant."})
        if not (node := tree_of(collection).find(given["category"])):
            problem = f"{collection.name} has no images of the category {given['category']}."
            raise forms.ValidationError({"category": problem})
        self.node, self.category, self.above = node, node.category, given.get("above")

    def __str__(self) -> str:
        name = readable(self.category, None if is_term(self.category) else code_table())
        return name if self.above is None else f"{name} above {self.above:g}"

    def passes(self, roster: "Roster", patients: Ids) -> Mask:
        below = self._below(roster)
        if self.above is None:
            return roster.within(below)
        predictions = self.collection.prediction_revision
        return self.selected(roster, self._likely, below, self.above, predictions)

    def finds(self, roster: "Roster") -> Mask:
        if self.above is None:
            return among(roster.images.ids, self.node.images)
        return super().finds(roster)

    @classmethod
    def controls(cls, collection: Collection, given: Mapping[str, Any]) -> Controls:
        tree, controls = tree_of(collection), super().controls(collection, given)
        node = tree.find(given["category"]) if given.get("category") else None
        choices = [line.option for line in tree.lines(code_table())]
        controls["category"] |= {
            "choices": choices,
            "value": node.handle if node else "",
            "wide": True,
        }
        return controls

    def _below(self, roster: "Roster") -> tuple[int, ...]:
        """The category, its descendants (even those only predicted), and the terms mapped there."""
        found, level = set[int](), {self.category.pk}
        while level:
            found |= level
            level = {pk for pk, each in roster.categories.items() if each.parent_id in level}
        return tuple(
            pk for pk, each in roster.categories.items() if (each.meaning_id or pk) in found
        )

    @staticmethod
    def _likely(
        collection: Collection,
        only: Only,
        categories: tuple[int, ...],
        above: float,
        predictions: int,
    ) -> Rows:
        """Predictions are not in the change log, so their revision is among the arguments."""
        labels = Label.objects.filter(category__in=categories).values("image")
        if only is not None:
            labels = labels.filter(image__in=only)
        summed = labels.annotate(total=Sum("likelihood")).filter(total__gt=above)
        return summed.values_list("image", flat=True)


class ViewFilter(Filter):
    options = {"view": Choice("View", "only this view, by header, table or label", values=VIEWS)}

    def __str__(self) -> str:
        return f"{self.given['view']} view"

    def passes(self, roster: "Roster", patients: Ids) -> Mask:
        view, categories = self.given["view"], roster.categories
        meant = {pk: categories[each.meaning_id or pk].text for pk, each in categories.items()}
        coded = [pk for pk, text in meant.items() if view in self._views_in(text)]
        stated = [facets_of(self.collection).images("view", t) for t in VIEWS[view][0].split()]
        passed = among(roster.images.ids, np.concatenate(stated))
        return passed | roster.within(coded) if coded else passed

    @staticmethod
    @lru_cache(maxsize=16_384)
    def _views_in(label: str) -> set[str]:
        direction = (class_at(label, Level.DIRECTION) if parse_code(label) else "") or ""
        named = view_in_label(label)
        return {
            view
            for view, (terms, starts) in VIEWS.items()
            if direction.startswith(starts) or named in terms.split()
        }


class PickedFilter(Filter, listed=False):
    """On a page its value is picked from those in the collection, so none can be mistyped."""

    @classmethod
    def controls(cls, collection: Collection, given: Mapping[str, Any]) -> Controls:
        [(name, control)] = super().controls(collection, given).items()
        choices, value = cls.offered(collection), control["value"]
        if len(choices) >= MOST_SUGGESTIONS:
            return {name: control | {"suggestions": list(choices)}}
        if value:
            choices.setdefault(value, value)
        return {name: control | {"choices": choices.items()}}


class FindingFilter(PickedFilter):
    options = {"finding": Text("Finding", "only those with this finding", max_length=200)}

    def passes(self, roster: "Roster", patients: Ids) -> Mask:
        images = tree_of(self.collection).with_finding(self.given["finding"])
        return among(roster.images.ids, images)

    @classmethod
    def offered(cls, collection: Collection) -> dict[str, str]:
        return {name: name for name in tree_of(collection).findings[:MOST_SUGGESTIONS]}


class FacetFilter(PickedFilter, listed=False):
    """Its one option names a group of ``archive.facets``."""

    facet: ClassVar[str]
    #: How the option's values are stored, where that differs.
    stored: ClassVar[Mapping[str, str]] = {}
    badge: ClassVar[str] = "{}"

    def __init__(self, collection: Collection, given: Mapping[str, Any]) -> None:
        super().__init__(collection, given)
        (self.value,) = (given[name] for name in self.options)

    def __str__(self) -> str:
        return self.badge.format(self.value)

    def passes(self, roster: "Roster", patients: Ids) -> Mask:
        value = self.stored.get(self.value, self.value)
        return among(roster.images.ids, facets_of(self.collection).images(self.facet, value))

    @classmethod
    def offered(cls, collection: Collection) -> dict[str, str]:
        spelled = {stored: value for value, stored in cls.stored.items()}
        values = facets_of(collection).values(cls.facet)[:MOST_SUGGESTIONS]
        return {spelled.get(each, each): spelled.get(each, each) for each in values}


class AbsenceFilter(FacetFilter):
    facet, badge = "absent", "no {}"
    options = {
        "absent": Text(
            "Finding absent", "only those known to be without this finding", max_length=200
        )
    }


class SideFilter(FacetFilter):
    facet, stored, badge = "laterality", SIDES, "side: {}"
    options = {"side": Choice("Side", "only this side of the body", values=SIDES)}


class SexFilter(FacetFilter):
    facet, stored, badge = "sex", SEXES, "sex: {}"
    options = {"sex": Choice("Sex", "only patients of this sex", values=SEXES)}


class AgeFilter(FacetFilter):
    facet, badge = "age_band", "aged {}"
    options = {"age": Choice("Age", "only patients in this band of ages", values=AGES)}


class DateFilter(Filter):
    options = {
        "date": Text(
            "Date",
            "only studies of this year, month or day, or of a range such as 2019..2021-06",
            example="2019..2021-06",
            max_length=30,
        )
    }

    def __init__(self, collection: Collection, given: Mapping[str, Any]) -> None:
        super().__init__(collection, given)
        first, is_range, last = given["date"].replace(" ", "").partition("..")
        try:
            self.start = self._period(first or "0001")
            self.end = self._period((last or "9999") if is_range else first) + 1
        except ValueError:
            problem = "Write a date as 2019, 2019-03 or 2019-03-25, and a range as 2019..2021-06."
            raise forms.ValidationError({"date": problem}) from None
        if self.start >= self.end:
            raise forms.ValidationError({"date": "The range ends before it starts."})

    def __str__(self) -> str:
        return f"date: {self.given['date']}"

    def passes(self, roster: "Roster", patients: Ids) -> Mask:
        return among(roster.images.ids, facets_of(self.collection).dated(self.start, self.end))

    @classmethod
    def offered(cls, collection: Collection) -> dict[str, str]:
        return {year: year for year in facets_of(collection).years}

    @staticmethod
    def _period(text: str) -> np.datetime64:
        if not re.fullmatch(r"[0-9]{4}(-[0-9]{2}){0,2}", text):
            raise ValueError(text)
        return np.datetime64(text)


class SplitFilter(FacetFilter):
    facet, badge = "split", "split: {}"
    options = {"split": Text("Split", "only this split, such as train or test", max_length=50)}


class SourceFilter(FacetFilter):
    facet = "source"
    words = {
        **dict(Source.choices),
        Source.PREDICTED.value: "Only predicted",
        NO_LABEL: "No label",
    }
    options = {
        "source": Choice(
            "Label source",
            "only those with a label from this source; none includes the predicted",
            values=words,
        )
    }

    def __str__(self) -> str:
        return "no label" if self.value == NO_LABEL else f"label: {self.value}"

    def passes(self, roster: "Roster", patients: Ids) -> Mask:
        if self.value not in (NO_LABEL, Source.PREDICTED):
            return super().passes(roster, patients)
        tree = tree_of(self.collection)
        return among(roster.images.ids, tree.unlabelled if self.value == NO_LABEL else tree.guessed)

    @classmethod
    def offered(cls, collection: Collection) -> dict[str, str]:
        return {value: str(words) for value, words in cls.words.items()}


class NotesFilter(Filter):
    options = {
        "words": Text(
            "Letters in the notes",
            "only those whose notes have all these words, even inside longer ones",
            max_length=200,
        )
    }

    def __str__(self) -> str:
        return f"notes with “{self.given['words']}”"

    def passes(self, roster: "Roster", patients: Ids) -> Mask:
        return self.selected(roster, self._noted, *self.given["words"].split())

    @staticmethod
    def _noted(collection: Collection, only: Only, *words: str) -> Rows:
        # SQLite's LIKE is much quicker than a regular expression, but ignores case only in ASCII.
        tests = [
            Q(notes__icontains=word) if word.isascii() else Q(notes__iregex=re.escape(word))
            for word in words
        ]
        return image_ids(collection, only).exclude(notes="").filter(*tests)


class PatientFilter(Filter):
    options = {
        "patient": Choice(
            "Patient",
            "only the example's own patient, newest study first, or only other patients",
            values=PATIENTS,
        )
    }

    def __str__(self) -> str:
        return PATIENTS[self.given["patient"]]

    def passes(self, roster: "Roster", patients: Ids) -> Mask:
        own = np.isin(roster.images.groups, patients)
        return own if self.given["patient"] == "same" else ~own

    @classmethod
    def controls(cls, collection: Collection, given: Mapping[str, Any]) -> Controls:
        controls = super().controls(collection, given)
        controls["patient"]["choices"] = PATIENTS.items()
        return controls


def image_ids(collection: Collection, only: Only) -> Rows:
    images = Image.objects.values_list("pk", flat=True)
    return images.filter(collection=collection) if only is None else images.filter(pk__in=only)


def _select(
    collection: Collection, select: Callable[..., Rows], arguments: Any, only: Only = None
) -> Ids:
    return np.fromiter(select(collection, only, *arguments), np.int64)


def _select_changed(
    old: Ids,
    changed: list[int],
    collection: Collection,
    select: Callable[..., Rows],
    arguments: Any,
) -> Ids:
    return np.append(old[~np.isin(old, changed)], _select(collection, select, arguments, changed))


_selections = Follower(_select, _select_changed, maxsize=32)
