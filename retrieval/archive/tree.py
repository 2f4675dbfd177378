"""A collection's category tree with the images under each node, kept until it changes."""

import threading
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property
from uuid import UUID

from features.codes import CodeTable
from retrieval.archive.categories import key_of, readable
from retrieval.archive.memberships import Memberships, State
from retrieval.archive.models import Category, Collection
from retrieval.archive.rows import Ids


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
        self.images, self.held = members[State.SEARCHABLE], members[State.HELD]
        self.unlabelled = members[State.UNLABELLED]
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

        listed = self._listed
        if listed is None or listed[0] is not table:
            roots = [node for node in self.nodes.values() if not node.category.parent_id]
            listed = self._listed = table, list(below(roots, ()))
        return listed[1]


_trees: dict[UUID, Tree] = {}
_reading = threading.Lock()


def tree_of(collection: Collection) -> Tree:
    """This process's tree, at least as new as the collection's row."""
    tree = _trees.get(collection.uuid)
    if tree is None or not tree.members.is_current(collection):
        with _reading:
            tree = _trees.get(collection.uuid)
            if tree is None or not tree.members.is_current(collection):
                members = Memberships.read(collection, tree.members if tree else None)
                tree = _trees[collection.uuid] = Tree(members)
    return tree
