"""A collection's category tree with the images under each node, kept until it changes."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any
from uuid import UUID

import numpy as np
from django.db.models import Case, When
from numpy.typing import NDArray

from features.codes import CodeTable
from retrieval.archive.categories import key_of, readable
from retrieval.archive.models import Category, Collection, Image, Label, Source
from retrieval.archive.terms import lineage

Ids = NDArray[np.int64]
LINK = np.dtype([("category", np.int64), ("image", np.int64), ("weight", np.float32)])
#: Predicted labels put an image under a node when their likelihoods there add up to this.
LIKELY = 0.5
#: The weight of any other label, which no likelihood reaches.
CERTAIN = 2.0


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

    @property
    def code(self) -> str:
        """The code, where the name is not the text itself."""
        return self.node.category.text if self.name != self.node.category.text else ""


@dataclass(frozen=True, eq=False)
class Tree:
    """Only nodes with images are in it."""

    images: Ids
    #: Those with no label, or only predicted ones.
    unlabelled: Ids
    nodes: dict[int, Node]
    #: By its key, the node that each mapped term stands for.
    terms: dict[str, Node]

    def find(self, wanted: str) -> Node | None:
        """The node with this text, code or handle."""
        key = key_of(wanted)
        named = (n for n in self.nodes.values() if key in (n.category.key, n.handle))
        return next(named, self.terms.get(key))

    def lines(self, table: CodeTable | None) -> list[Line]:
        """Every node, each followed by its children, in order of name."""

        def below(nodes: list[Node], ancestors: tuple[Node, ...]) -> Iterator[Line]:
            lines = [Line(node, readable(node.category, table), ancestors) for node in nodes]
            for line in sorted(lines, key=lambda line: line.name.casefold()):
                yield line
                yield from below(line.node.children, (*ancestors, line.node))

        return list(below([n for n in self.nodes.values() if not n.category.parent_id], ()))


def tree_of(collection: Collection) -> Tree:
    revisions = collection.revision, collection.prediction_revision
    return _read(collection.pk, collection.uuid, revisions)


@lru_cache(maxsize=8)
def _read(collection: int, uuid: UUID, revisions: tuple[int, int]) -> Tree:
    searchable = Image.objects.filter(collection=collection, held=False).order_by("pk")
    images = np.fromiter(searchable.values_list("pk", flat=True), np.int64)
    labels = Label.objects.filter(category__collection=collection).order_by("category")
    weight = Case(When(source=Source.PREDICTED, then="likelihood"), default=CERTAIN)
    links = np.array(list(labels.values_list("category", "image", weight)), LINK)
    links = links[np.isin(links["image"], images)]
    categories = Category.objects.filter(collection=collection).in_bulk()
    members: dict[int, list[NDArray[Any]]] = {}
    used, starts = np.unique(links["category"], return_index=True)
    for pk, own in zip(used.tolist(), np.split(links, starts[1:]), strict=False):
        meaning = categories[pk].meaning_id if pk in categories else None
        for above in lineage(categories, meaning or pk):
            members.setdefault(above.pk, []).append(own)
    found = (Node(categories[pk], _likely(own)) for pk, own in members.items())
    nodes = {node.category.pk: node for node in found if node.images.size}
    for node in nodes.values():
        if node.category.parent_id:
            nodes[node.category.parent_id].children.append(node)
    terms = {c.key: nodes[c.meaning_id] for c in categories.values() if c.meaning_id in nodes}
    return Tree(images, np.setdiff1d(images, links["image"][links["weight"] > 1]), nodes, terms)


def _likely(parts: list[NDArray[Any]]) -> Ids:
    links = np.concatenate(parts)
    images, position = np.unique_inverse(links["image"])
    return np.asarray(images[np.bincount(position, links["weight"]) >= LIKELY])
