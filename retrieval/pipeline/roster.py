"""A collection's searchable images and their labels, as arrays that follow the change log."""

import binascii
from collections.abc import Collection as Several
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
from django.db.models import F
from django.db.models.functions import Left
from numpy.typing import NDArray

from features.codes import Level
from features.engine.store import Images, Numbers
from features.engine.values import Labels
from retrieval.archive.categories import class_shares
from retrieval.archive.changes import MANY, Follower
from retrieval.archive.models import VOTING, Category, Collection, Image, Label
from retrieval.archive.rows import fetch

LINK = np.dtype([("image", np.int64), ("category", np.int64), ("likelihood", np.float32)])
_ROW = np.dtype([("id", np.int64), ("digest", "S16"), ("patient", "S16")])
_PICTURE = np.dtype([("id", np.int64), ("digest", "S16")])
#: In place of the digest of an image that no longer exists.
DELETED = 0


def numbers(hashes: Sequence[str]) -> Numbers:
    """The first 64 bits of hexadecimal hashes, which is how the engine tells them apart."""
    return _parsed("".join([digest[:16] for digest in hashes]))


def _parsed(digits: str | bytes) -> Numbers:
    return np.frombuffer(binascii.unhexlify(digits), ">i8").astype(np.int64)


def current_digests(ids: Numbers) -> Numbers:
    """The digest that each of these images has now, or DELETED."""
    if len(ids) > MANY:
        images = Image.objects.filter(pk__range=(int(ids.min()), int(ids.max())))
    elif len(ids):
        images = Image.objects.filter(pk__in=ids.tolist())
    else:
        return ids
    found = fetch(images.order_by("pk").values_list("pk", Left("digest", 16)), _PICTURE)
    there, digests = np.isin(ids, found["id"]), np.full(len(ids), DELETED)
    digests[there] = _parsed(found["digest"].tobytes())[found["id"].searchsorted(ids[there])]
    return digests


def unchanged(images: Images) -> NDArray[np.bool_]:
    """Which of the images have been neither deleted nor redrawn since they were listed."""
    same: NDArray[np.bool_] = current_digests(images.ids) == images.digests
    return same


@dataclass(frozen=True, eq=False)
class Roster:
    """The images in order of id, and their voting labels as ``LINK`` records."""

    revision: int
    images: Images
    links: NDArray[Any]
    categories: dict[int, Category]
    #: By category, the image that an admin picked as its prototype. See ``picks``.
    picked: dict[int, int] = field(default_factory=dict)
    _labels: dict[Level, Labels] = field(default_factory=dict)

    @classmethod
    def read(
        cls, collection: Collection, ids: list[int] | None = None, sources: Several[str] = VOTING
    ) -> "Roster":
        """All searchable images of a collection, or those of them with the given ids."""
        labels = Label.objects.filter(source__in=sources)
        if ids is None:
            images = Image.objects.filter(collection=collection)
            labels = labels.filter(category__collection=collection)
        else:
            images, labels = Image.objects.filter(pk__in=ids), labels.filter(image__in=ids)
        images = images.filter(held=False).order_by("pk")
        found = fetch(images.values_list("pk", Left("digest", 16), Left("patient", 16)), _ROW)
        groups = np.where(found["patient"] == b"", found["digest"], found["patient"])
        listed = Images(
            found["id"].copy(), *(_parsed(h.tobytes()) for h in (found["digest"], groups))
        )
        links = fetch(labels.values_list("image", "category", "likelihood"), LINK)
        rows = Category.objects.filter(collection=collection).annotate(picked=F("pick__image"))
        categories: dict[int, Category] = {row.pk: row for row in rows}
        picked = {row.pk: row.picked for row in rows if row.picked}
        known = np.isin(links["image"], listed.ids) & np.isin(links["category"], [*categories])
        return cls(collection.revision, listed, links[known], categories, picked)

    def updated(self, changed: list[int], collection: Collection) -> "Roster":
        """The roster with these images read again."""
        fresh = Roster.read(collection, changed)
        rest = self.only(~np.isin(self.images.ids, changed))
        both = [(vars(rest.images)[k], vars(fresh.images)[k]) for k in ("ids", "digests", "groups")]
        images = Images(*map(np.concatenate, both))
        links = np.concatenate([rest.links, fresh.links])
        links = links[np.isin(links["category"], [*fresh.categories])]
        ordered = images.take(np.argsort(images.ids, kind="stable"))
        return Roster(fresh.revision, ordered, links, fresh.categories, fresh.picked)

    def only(self, wanted: NDArray[np.bool_]) -> "Roster":
        if wanted.all():
            return self
        links = self.links[~np.isin(self.links["image"], self.images.ids[~wanted])]
        images = self.images.take(wanted.nonzero()[0])
        return Roster(self.revision, images, links, self.categories, self.picked)

    def __len__(self) -> int:
        return len(self.images)

    def labels(self, level: Level) -> Labels:
        """The classes at a level. An image's one vote is shared among its labels."""
        if level not in self._labels:
            labels = self._classes(level)
            picks = {
                category.text: int(np.searchsorted(self.images.ids, image))
                for category, image in self.picks.items()
                if category.text in labels.names
            }
            self._labels[level] = replace(labels, picks=picks)
        return self._labels[level]

    @cached_property
    def picks(self) -> dict[Category, int]:
        """The picked prototypes that are among these images, and still in their categories."""
        return {
            self.categories[category]: image
            for category, image in self.picked.items()
            if image in self.links["image"][self.links["category"] == category]
        }

    def _classes(self, level: Level) -> Labels:
        used, _, position, sizes = np.unique_all(self.links["category"])
        counts = dict(zip(used.tolist(), sizes.tolist(), strict=True))
        by_category = class_shares(self.categories, counts, level)
        shares = [by_category[pk] for pk in counts]
        # A link is repeated for each class of its category, of which a mapped term has several.
        widths = np.array([len(own) for own in shares], np.intp)
        link, column = np.nonzero(np.arange(widths.max(initial=0)) < widths[position, None])
        entry = (widths.cumsum() - widths)[position[link]] + column
        weights = np.array([share for own in shares for share in own.values()])[entry]
        rows = np.searchsorted(self.images.ids, self.links["image"])[link]
        names = [name for own in shares for name in own]
        labels = Labels.linked(
            len(self), names, rows, entry, weights * self.links["likelihood"][link]
        )
        if not (spread := weights < 1).any():
            return labels
        return replace(labels, coarse=np.bincount(rows[spread], minlength=len(self)) > 0)

    def within(self, categories: Several[int]) -> NDArray[np.bool_]:
        """Which images have a label among these categories."""
        members = self.links["image"][np.isin(self.links["category"], [*categories])]
        return np.isin(self.images.ids, members)


_rosters = Follower(Roster.read, Roster.updated)


def roster_of(collection: Collection) -> Roster:
    """This process's roster, at least as new as the collection's row."""
    return _rosters.get(collection)
