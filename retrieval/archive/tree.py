"""A collection's category tree and findings, with the images under each.

It follows the change log, so a relabelling costs little however large the collection is.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from enum import Enum, auto
from functools import cached_property
from typing import Any

import numpy as np
from django.db.models import Case, When
from numpy.typing import NDArray

from features.codes import CodeTable
from retrieval.archive.categories import key_of, lineage, readable
from retrieval.archive.changes import MANY, Follower
from retrieval.archive.findings import images_by_finding
from retrieval.archive.models import Category, Collection, Image, Label, Source
from retrieval.archive.rows import Ids, among, fetch

LINK = np.dtype([("category", np.int64), ("image", np.int64), ("weight", np.float32)])
#: Predicted labels put an image under a node when their likelihoods there add up to this.
LIKELY = 0.5
#: The weight of any other label, which no likelihood reaches.
CERTAIN = 2.0
#: A membership is stored as one integer: the group's number, then the image's id in these bits.
BITS = 40


class Standing(Enum):
    SEARCHABLE = auto()
    HELD = auto()
    #: Searchable, with no label or only predicted ones.
    UNLABELLED = auto()


#: A state, a category's id or a finding's text. Held images are in no other group.
Group = Standing | int | str


@dataclass(frozen=True, eq=False)
class Memberships:
    """Which images are in which group."""

    prediction_revision: int
    categories: dict[int, Category]
    numbers: dict[Group, int]
    #: Ascending.
    pairs: Ids

    @classmethod
    def read(
        cls, collection: Collection, old: "Memberships | None" = None, logged: Sequence[int] = ()
    ) -> "Memberships":
        """Given ``old`` and the images logged since, it reads as few images as it can."""
        categories = collection.categories.in_bulk()
        changed = old._changed(collection, categories, logged) if old else None
        numbers: dict[Group, int] = {}
        kept = np.zeros(0, np.int64)
        if old and changed is not None:
            numbers, kept = dict(old.numbers), old.pairs[~np.isin(old._images, changed)]
        groups = _groups(collection, categories, changed)
        parts = [numbers.setdefault(group, len(numbers)) << BITS | ids for group, ids in groups]
        fresh = np.sort(np.concatenate(parts))
        pairs = np.insert(kept, np.searchsorted(kept, fresh), fresh)
        return cls(collection.prediction_revision, categories, numbers, pairs)

    def __getitem__(self, group: Group) -> Ids:
        """Its images, ascending."""
        number = self.numbers[group]
        return self._images[self._starts[number] : self._starts[number + 1]]

    @property
    def used(self) -> list[Group]:
        """The groups that have images."""
        return [g for g, at in self.numbers.items() if self._starts[at] < self._starts[at + 1]]

    @cached_property
    def _images(self) -> Ids:
        return self.pairs & (1 << BITS) - 1

    @cached_property
    def _starts(self) -> list[int]:
        return self.pairs.searchsorted(np.arange(len(self.numbers) + 1) << BITS).tolist()

    def _changed(
        self, collection: Collection, categories: dict[int, Category], logged: Sequence[int]
    ) -> list[int] | None:
        """The images to read again, or None if all of them should be read."""
        places = {pk: (c.parent_id, c.meaning_id) for pk, c in categories.items()}
        moved = any(
            places.get(c.pk) != (c.parent_id, c.meaning_id) for c in self.categories.values()
        )
        if moved:
            return None
        changed = list(logged)
        if (
            collection.prediction_revision != self.prediction_revision
        ):  # Predictions are not logged.
            changed += self[Standing.UNLABELLED].tolist()
        return changed if len(changed) <= MANY else None


def _groups(
    collection: Collection, categories: dict[int, Category], only: list[int] | None
) -> Iterator[tuple[Group, Ids]]:
    if only is None:
        images = Image.objects.filter(collection=collection)
        labels = Label.objects.filter(category__collection=collection)
    else:
        images = Image.objects.filter(pk__in=only or [0])
        labels = Label.objects.filter(image__in=only or [0])
    listed = fetch(images.values_list("pk", "held"), [("id", np.int64), ("held", bool)])
    searchable = listed["id"][~listed["held"]]
    weight = Case(When(source=Source.PREDICTED, then="likelihood"), default=CERTAIN)
    links = fetch(labels.values_list("category", "image", weight), LINK)
    links = links[np.isin(links["image"], searchable)]
    yield Standing.SEARCHABLE, searchable
    yield Standing.HELD, listed["id"][listed["held"]]
    yield Standing.UNLABELLED, searchable[~np.isin(searchable, links["image"][links["weight"] > 1])]
    yield from _under_nodes(categories, links[links["category"].argsort(kind="stable")])
    yield from images_by_finding(collection, "present", only).items()


def _under_nodes(categories: dict[int, Category], links: NDArray[Any]) -> Iterator[tuple[int, Ids]]:
    members: dict[int, list[NDArray[Any]]] = {}
    used, starts = np.unique(links["category"], return_index=True)
    for pk, own in zip(used.tolist(), np.split(links, starts[1:]), strict=False):
        meaning = categories[pk].meaning_id if pk in categories else None
        for above in lineage(categories, meaning or pk):
            members.setdefault(above.pk, []).append(own)
    for pk, parts in members.items():
        below = np.concatenate(parts)
        images, position = np.unique_inverse(below["image"])
        yield pk, images[np.bincount(position, below["weight"]) >= LIKELY]


@dataclass(eq=False)
class Node:
    category: Category
    #: The searchable images with a label at or below it, ascending.
    images: Ids
    children: list["Node"] = field(default_factory=list)

    @property
    def handle(self) -> str:
        """Names it in a URL. A bare id could be another category's text."""
        return f"id:{self.category.pk}"


@dataclass(frozen=True)
class Line:
    """A node as a list shows it."""

    node: Node
    name: str
    ancestors: tuple[Node, ...]

    @cached_property
    def option(self) -> tuple[str, str]:
        """Its value and words in a select."""
        indent = "\N{EM SPACE}" * len(self.ancestors)
        return self.node.handle, f"{indent}{self.name} ({self.node.images.size})"

    @property
    def code(self) -> str:
        """The code, where the name is not the text itself."""
        return self.node.category.text if self.name != self.node.category.text else ""


class Tree:
    """Only nodes with images are in it."""

    def __init__(self, members: Memberships) -> None:
        self.members, categories = members, members.categories
        self.images, self.held = members[Standing.SEARCHABLE], members[Standing.HELD]
        self.unlabelled = members[Standing.UNLABELLED]
        used = (group for group in members.used if isinstance(group, int))
        self.nodes = nodes = {pk: Node(categories[pk], members[pk]) for pk in used}
        for node in nodes.values():
            if node.category.parent_id:
                nodes[node.category.parent_id].children.append(node)
        #: By its key, the node that each mapped term stands for.
        self.terms = {
            c.key: nodes[c.meaning_id] for c in categories.values() if c.meaning_id in nodes
        }
        self._listed: tuple[CodeTable | None, list[Line]] | None = None

    @cached_property
    def findings(self) -> list[str]:
        return sorted(group for group in self.members.used if isinstance(group, str))

    @cached_property
    def guessed(self) -> Ids:
        """The images that only a prediction has put under a node."""
        roots = [node.images for node in self.nodes.values() if not node.category.parent_id]
        return self.unlabelled[among(self.unlabelled, np.concatenate([self.images[:0], *roots]))]

    def with_finding(self, wanted: str) -> Ids:
        """The images in which it is present, ascending. Its name may have any capitals."""
        named = [name for name in self.findings if name.casefold() == wanted.strip().casefold()]
        found = [self.members[name] for name in named]
        return found[0] if len(found) == 1 else np.unique(np.concatenate([self.images[:0], *found]))

    def find(self, wanted: str) -> Node | None:
        """The node with this text, code or handle."""
        return self._named.get(key_of(wanted))

    @cached_property
    def _named(self) -> dict[str, Node]:
        nodes = reversed(self.nodes.values())  # Of two with one name, the first wins.
        return self.terms | {
            key: node for node in nodes for key in (node.category.key, node.handle)
        }

    def lines(self, table: CodeTable | None) -> list[Line]:
        """Every node, each followed by its children, in order of name."""

        def below(nodes: list[Node], ancestors: tuple[Node, ...]) -> Iterator[Line]:
            lines = [Line(node, readable(node.category, table), ancestors) for node in nodes]
            for line in sorted(lines, key=lambda line: line.name.casefold()):
                yield line
                yield from below(line.node.children, (*ancestors, line.node))

        listed = self._listed
        if listed is None or listed[0] is not table:
            roots = [node for node in self.nodes.values() if not node.category.parent_id]
            listed = self._listed = table, list(below(roots, ()))
        return listed[1]


_trees = Follower[Tree](
    read=lambda collection: Tree(Memberships.read(collection)),
    update=lambda old, ids, collection: Tree(Memberships.read(collection, old.members, ids)),
    outdated=lambda old, collection: (
        old.members.prediction_revision < collection.prediction_revision
    ),
)


def tree_of(collection: Collection) -> Tree:
    """This process's tree, at least as new as the collection's row."""
    return _trees.get(collection)
