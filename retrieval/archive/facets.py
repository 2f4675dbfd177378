"""A collection's searchable images by their facts, absent findings and sources of labels.

It follows the change log, as ``tree`` does for the categories and the findings that are present.
"""

from collections import defaultdict
from contextlib import suppress
from dataclasses import dataclass
from datetime import date
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from retrieval.archive.changes import Follower
from retrieval.archive.findings import images_by_finding
from retrieval.archive.models import VOTING, Collection, Image, Label
from retrieval.archive.rows import Ids, fetch

#: The keys of an image's metadata that have few values.
FACTS = ("view", "laterality", "sex", "age_band")
DATED = np.dtype([("image", np.int64), ("day", "M8[D]")])
_NONE = np.zeros(0, np.int64)


@dataclass(frozen=True, eq=False)
class Facets:
    #: By facet and value. No group is empty.
    groups: dict[tuple[str, str], Ids]
    #: ``DATED`` records, the earliest first.
    days: NDArray[Any]

    @classmethod
    def read(cls, collection: Collection, only: list[int] | None = None) -> "Facets":
        if only is None:
            images = Image.objects.filter(collection=collection)
            labels = Label.objects.filter(category__collection=collection)
        else:
            images = Image.objects.filter(pk__in=only or [0])
            labels = Label.objects.filter(image__in=only or [0])
        listed: dict[tuple[str, str], list[int]] = defaultdict(list)
        days = []
        rows = images.filter(held=False).values_list("pk", "split", "metadata")
        for pk, split, metadata in rows.iterator():
            listed["split", split].append(pk)
            for fact in FACTS:
                listed[fact, metadata.get(fact, "")].append(pk)
            with suppress(KeyError, ValueError):
                days.append((pk, date.fromisoformat(metadata["study_date"]).isoformat()))
        groups = {key: np.array(ids, np.int64) for key, ids in listed.items() if key[1]}
        for name, ids in images_by_finding(collection, "absent", only).items():
            groups["absent", name] = ids
        for source in VOTING:
            own = labels.filter(source=source).values_list("image")
            groups["source", source.value] = fetch(own, [("image", np.int64)])["image"]
        return cls._tidied(groups, np.array(days, DATED))

    def updated(self, changed: list[int], collection: Collection) -> "Facets":
        fresh = Facets.read(collection, changed)
        groups = {key: ids[~np.isin(ids, changed)] for key, ids in self.groups.items()}
        for key, ids in fresh.groups.items():
            groups[key] = np.append(groups.get(key, _NONE), ids)
        days = np.append(self.days[~np.isin(self.days["image"], changed)], fresh.days)
        return self._tidied(groups, days)

    @classmethod
    def _tidied(cls, groups: dict[tuple[str, str], Ids], days: NDArray[Any]) -> "Facets":
        in_order = days[days["day"].argsort(kind="stable")]
        return cls({key: ids for key, ids in groups.items() if len(ids)}, in_order)

    def values(self, facet: str) -> list[str]:
        return sorted(value for each, value in self.groups if each == facet)

    def images(self, facet: str, value: str) -> Ids:
        """In no order. The value may have any capitals."""
        named = [each for each in self.values(facet) if each.casefold() == value.casefold()]
        return np.concatenate([_NONE, *(self.groups[facet, each] for each in named)])

    def dated(self, start: np.datetime64, end: np.datetime64) -> Ids:
        """The images from ``start`` on, and before ``end``."""
        first, last = self._days.searchsorted(np.array([start, end], "M8[D]"))
        found: Ids = self.days["image"][first:last]
        return found

    @cached_property
    def years(self) -> list[str]:
        """The latest first."""
        return [str(year) for year in np.unique(self._days.astype("M8[Y]"))[::-1]]

    @cached_property
    def _days(self) -> NDArray[np.datetime64]:
        return np.ascontiguousarray(self.days["day"])


_facets = Follower(Facets.read, Facets.updated)


def facets_of(collection: Collection) -> Facets:
    """This process's facets, at least as new as the collection's row."""
    return _facets.get(collection)
