"""The groups that a user is offered. They follow from features and labels, and are not stored."""

import io
import threading
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any
from uuid import UUID

import numpy as np
import PIL.Image
from django.http import HttpRequest

from features.codes import Level, describe
from features.engine.batch import Batch
from features.engine.executor import Answer
from features.engine.types import Picture
from features.engine.values import Labels, Rows
from features.errors import UserError
from features.groups.duplicates import duplicates
from features.groups.sorter import LEAST, NAMES, Group, Sorter, most_instructive, unusual_kinds
from features.groups.space import Space
from retrieval.archive import files
from retrieval.archive.categories import code_table
from retrieval.archive.models import Collection, Image, Subject
from retrieval.archive.rows import image_in
from retrieval.core.batching import chunks
from retrieval.core.options import Number, Options, Text
from retrieval.jobs.models import Job, State
from retrieval.jobs.runner import Run, submit
from retrieval.pipeline.experiments import current_default, find
from retrieval.pipeline.searcher import Searcher, searcher_for
from retrieval.pipeline.store import DatabaseStore
from retrieval.review.models import Proposal

#: For each experiment that can sort, the collector of its vectors and the cells that they are
#: summed over to find unusual images.
VECTORS = {"best": ("embeddings", 9), "embedding": ("embeddings", 9), "icons": ("histograms", 1)}
#: In each, this collects the icons' gradients.
GRADIENTS = "references"
#: A request looks for duplicates among this many images. More are a job's work.
AT_ONCE = 2000
#: A process keeps the layouts of this many collections.
KEPT = 4
DEEPEST = 50
LIKE, UNUSUAL, DUPLICATES = "like", "unusual", "duplicates"


class Grouping(Options):
    """How the unlabelled images are grouped."""

    n = Number(
        "Groups",
        "make exactly this many groups of the unlabelled images, and list no duplicates",
        metavar="N",
        flag="-n",
        min_value=1,
        max_value=1000,
    )
    like = Text("Suggestions from", "suggest the labels of this other collection", metavar="C")


@dataclass(frozen=True)
class Suggestion:
    text: str
    name: str
    #: The collection whose labels it comes from.
    collection: str


@dataclass(frozen=True)
class Offer:
    """A group, by its images' ids."""

    kind: str
    #: The typical image comes first. Of duplicates, that is the one to keep.
    members: list[int]
    doubtful: list[int] = field(default_factory=list)
    suggestions: list[Suggestion] = field(default_factory=list)
    #: Whether this is the group whose name would teach most.
    next: bool = False

    @property
    def typical(self) -> int:
        return self.members[0]


@dataclass(eq=False)
class Arrangement:
    """What is known of a set of pictures without their labels."""

    key: tuple[str, Any]
    space: Space
    unusual: list[Rows]
    duplicates: list[list[int]] | None = None


_layouts: dict[UUID, Arrangement] = {}
_building = threading.Lock()


class Offers:
    """Without a request they are the command line's. Raises Preparing or EmptyCollection."""

    def __init__(
        self, request: HttpRequest | None, collection: Collection, like: Collection | None = None
    ) -> None:
        self.request, self.collection = request, collection
        self.like = None if like == collection else like
        experiment = current_default(collection)
        if experiment.name not in VECTORS:
            experiment = find("icons")
        self.searcher = searcher_for(collection, experiment)
        self.ids = self.searcher.roster.images.ids
        self._layout = _layout(collection, self.searcher, *VECTORS[experiment.name])

    def groups(self, count: int | None = None) -> list[Offer]:
        """The unlabelled images, the largest group first."""
        groups = self._sorter.groups(count)
        best = most_instructive(groups) if groups else None
        return self._borrowed([self._offer(group, group is best) for group in groups])

    def next(self) -> Offer | None:
        groups = self._sorter.groups()
        return self._borrowed([self._offer(most_instructive(groups), True)])[0] if groups else None

    def around(self, image: int, splits: int = 0) -> list[Offer]:
        """The image's group after that many splits, and then its other half if it was split.

        The list is empty if the image is in no group.
        """
        parts = self._sorter.groups()
        for depth in range(min(splits, DEEPEST) + 1):
            own = next((part for part in parts if image in self.ids[part.members]), None)
            if own is None:
                return []
            found = [own, *(part for part in parts if depth and part is not own)]
            if depth == splits or len(parts := self._sorter.split(own)) < 2:
                break
        return self._borrowed([self._offer(group) for group in found])

    def duplicates(self) -> tuple[list[Offer], Job | None]:
        """The sets of duplicates, labelled or not, and the job that looks for more."""
        if len(self.ids) <= AT_ONCE:
            return self._ranked(self.search_duplicates()), None
        key, job = f"duplicates {self.collection.uuid}", None
        done = Job.objects.filter(key=key, state=State.DONE).order_by("-pk")
        result = done.values_list("result", flat=True).first() or {}
        if result.get("images") != self.searcher.roster.images.key:
            arguments, title = {"collection": self.collection.pk}, "Looking for duplicates"
            job = submit("duplicates", arguments, title=title, collection=self.collection, key=key)
        return self._ranked(result.get("sets", [])), job

    def search_duplicates(self, run: Run | None = None) -> list[list[int]]:
        layout = self._layout
        if layout.duplicates is None:
            progress = run.report if run else lambda done, total, stage: None
            gradients = self.searcher.references[GRADIENTS]
            found = duplicates(layout.space, gradients, self._thumbnail, progress)
            layout.duplicates = [self.ids[rows].tolist() for rows in found]
        return layout.duplicates

    @cached_property
    def _digests(self) -> dict[int, str]:
        return dict(self.collection.images.values_list("pk", "digest"))

    def _thumbnail(self, row: int) -> Picture | None:
        if not (digest := self._digests.get(int(self.ids[row]))):
            return None
        try:
            data = files.read(files.thumbnail_name(digest))
            return np.array(PIL.Image.open(io.BytesIO(data)).convert("L"))
        except OSError:
            return None

    def _ranked(self, sets: list[list[int]]) -> list[Offer]:
        """The image with the most pixels leads each set, as copies are cropped or reduced."""
        pixels: dict[int, int] = {}
        for some in chunks([pk for own in sets for pk in own], 1000):
            rows = Image.objects.filter(pk__in=some, held=False)
            pixels |= {pk: w * h for pk, w, h in rows.values_list("pk", "width", "height")}
        kept = (sorted(pixels.keys() & own, key=lambda pk: (-pixels[pk], pk)) for own in sets)
        offers = [Offer(DUPLICATES, own) for own in kept if len(own) > 1]
        return sorted(offers, key=lambda offer: (-len(offer.members), offer.typical))

    @cached_property
    def _sorter(self) -> Sorter:
        return Sorter(self._layout.space, self._labels(), self._layout.unusual)

    def _labels(self) -> Labels:
        """The labels that vote. To their author, proposals count as labels too."""
        labels = self.searcher.roster.labels(Level.LABEL)
        if self.request is None:
            return labels
        own = Proposal.objects.filter(
            image_in(self.collection), author=self.request.user.pk, subject=Subject.LABELS
        )
        open_rows = np.flatnonzero(~labels.labelled)
        pairs = [(pk, text) for pk, texts in own.values_list("image", "value") for text in texts]
        images = np.array([pk for pk, _ in pairs], np.int64)
        waiting = np.flatnonzero(np.isin(images, self.ids[open_rows]))
        if not len(waiting):
            return labels
        rows, columns = np.nonzero(labels.classes >= 0)
        return Labels.linked(
            len(labels),
            [*labels.names, *(pairs[at][1] for at in waiting)],
            np.append(rows, self.ids.searchsorted(images[waiting])),
            np.append(labels.classes[rows, columns], len(labels.names) + np.arange(len(waiting))),
            np.append(labels.weights[rows, columns], np.ones(len(waiting))),
        )

    def _offer(self, group: Group, is_next: bool = False) -> Offer:
        members = self.ids[group.members].tolist()
        doubtful = members[len(members) - group.doubtful :][::-1]
        suggestions = self._suggestions([text for text, _ in group.suggestions], self.collection)
        return Offer(UNUSUAL if group.unusual else LIKE, members, doubtful, suggestions, is_next)

    @cached_property
    def _table(self) -> Any:
        return code_table()

    def _suggestions(self, texts: Sequence[str], source: Collection) -> list[Suggestion]:
        return [Suggestion(text, describe(text, table=self._table), source.name) for text in texts]

    def _borrowed(self, offers: list[Offer]) -> list[Offer]:
        """Adds what the other collection makes of each typical image, after the own suggestions."""
        if self.like is None or not offers:
            return offers
        theirs = searcher_for(self.like, current_default(self.like))
        voters = theirs.roster.only(theirs.roster.labels(Level.LABEL).labelled)
        if not len(voters):
            raise UserError(f"The collection {self.like.name} has no labels to suggest.")
        typical = np.unique([offer.typical for offer in offers])
        samples = self.searcher.roster.images.take(self.ids.searchsorted(typical))
        store = DatabaseStore([self.like, self.collection], keep_matrices=False)
        batch = Batch(store, samples, voters.images, leave_out_patient=False, exhaustive=False)
        rows = [row for row in range(len(samples)) if len(batch.candidates(row))]
        model, labels = theirs.models[Level.LABEL], voters.labels(Level.LABEL)
        answers = batch.answers(model, labels, rows, _likely) if rows else []
        names = dict(zip(typical[rows].tolist(), answers, strict=True))
        merged = []
        for offer in offers:
            own = {suggestion.text for suggestion in offer.suggestions}
            new = [text for text in names.get(offer.typical, []) if text not in own]
            more = self._suggestions(new, self.like)
            merged.append(replace(offer, suggestions=offer.suggestions + more))
        return merged


def _likely(row: int, found: Answer) -> list[str]:
    ranked = [] if found.unfamiliar else found.posteriors.ranked()[:NAMES]
    return [name for name, probability in ranked if probability >= LEAST]


def _layout(collection: Collection, searcher: Searcher, collector: str, cells: int) -> Arrangement:
    """It is made again when the pictures or the fits change, but not for a new label."""
    key = searcher.roster.images.key, searcher.salts
    if (layout := _layouts.get(collection.uuid)) and layout.key == key:
        return layout
    with _building:
        layout = _layouts.pop(collection.uuid, None)
        if not layout or layout.key != key:
            features = searcher.references[collector]
            space = Space.of(features)
            layout = Arrangement(key, space, unusual_kinds(space, features, cells))
        _layouts[collection.uuid] = layout
        if len(_layouts) > KEPT:
            del _layouts[next(iter(_layouts))]
    return layout
