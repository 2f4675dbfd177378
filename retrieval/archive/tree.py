"""A collection's category tree with the images under each node, kept until it changes."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import lru_cache
from uuid import UUID

import numpy as np
from numpy.typing import NDArray

from features.codes import CodeTable
from retrieval.archive.categories import key_of, readable
from retrieval.archive.models import Category, Collection, Image, Label

Ids = NDArray[np.int64]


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
    unlabelled: Ids
    nodes: dict[int, Node]

    def find(self, wanted: str) -> Node | None:
        """The node with this text, code or handle."""
        key = key_of(wanted)
        return next((n for n in self.nodes.values() if key in (n.category.key, n.handle)), None)

    def lines(self, table: CodeTable | None) -> list[Line]:
        """Every node, each followed by its children, in order of name."""

        def below(nodes: list[Node], ancestors: tuple[Node, ...]) -> Iterator[Line]:
            lines = [Line(node, readable(node.category, table), ancestors) for node in nodes]
            for line in sorted(lines, key=lambda line: line.name.casefold()):
                yield line
                yield from below(line.node.children, (*ancestors, line.node))

        return list(below([n for n in self.nodes.values() if not n.category.parent_id], ()))


def tree_of(collection: Collection) -> Tree:
    return _read(collection.pk, collection.uuid, collection.revision)


@lru_cache(maxsize=8)
def _read(collection: int, uuid: UUID, revision: int) -> Tree:
    searchable = Image.objects.filter(collection=collection, held=False).order_by("pk")
    images = np.fromiter(searchable.values_list("pk", flat=True), np.int64)
    labels = Label.objects.filter(category__collection=collection).order_by("category")
    pairs = np.array(list(labels.values_list("category", "image")), np.int64).reshape(-1, 2)
    pairs = pairs[np.isin(pairs[:, 1], images)]
    categories = Category.objects.filter(collection=collection).in_bulk()
    members: dict[int, list[Ids]] = {}
    used, starts = np.unique(pairs[:, 0], return_index=True)
    for pk, own in zip(used.tolist(), np.split(pairs[:, 1], starts[1:]), strict=False):
        while pk in categories:
            members.setdefault(pk, []).append(own)
            pk = categories[pk].parent_id
    nodes = {
        pk: Node(categories[pk], np.unique(np.concatenate(ids))) for pk, ids in members.items()
    }
    for node in nodes.values():
        if node.category.parent_id:
            nodes[node.category.parent_id].children.append(node)
    return Tree(images, np.setdiff1d(images, pairs[:, 1]), nodes)
