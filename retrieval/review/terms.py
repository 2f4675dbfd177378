"""A collection's terms, and the categories that a person can choose from."""

from dataclasses import dataclass
from difflib import get_close_matches

import numpy as np

from features.codes import parse_code
from features.codes.regions import region_of_words
from retrieval.archive.categories import ANATOMY, code_table, is_term, key_of, named, readable
from retrieval.archive.models import Category, Collection
from retrieval.core.versions import Outdated
from retrieval.pipeline.roster import roster_of


@dataclass(frozen=True)
class Term:
    category: Category
    images: int
    #: The node that it stands for, as ``map_term`` takes it and in words. Blank if it has none.
    target: str
    name: str

    @property
    def region(self) -> str:
        """A node that its words suggest."""
        return region_of_words(self.category.text) or ""


def terms_of(collection: Collection) -> list[Term]:
    """The free-text categories that have labels or a mapping, the largest first."""
    used, counts = np.unique_counts(roster_of(collection).links["category"])
    sizes, table = dict(zip(used.tolist(), counts.tolist(), strict=True)), code_table()
    found = [
        Term(c, sizes.get(c.pk, 0), *((_target(m), readable(m, table)) if m else ("", "")))
        for c in collection.categories.select_related("meaning").order_by("key")
        if is_term(c) and ((m := c.meaning) or c.pk in sizes)
    ]
    return sorted(found, key=lambda term: -term.images)


def node_choices(collection: Collection) -> list[tuple[str, str]]:
    """Every node, as ``map_term`` takes it and in words."""
    table = code_table()
    choices = [(_target(node), readable(node, table)) for node in collection.categories.all()]
    return sorted(choices, key=lambda choice: choice[1].casefold())


def label_choices(collection: Collection) -> list[tuple[str, str]]:
    """The nodes that a label can name."""
    return [choice for choice in node_choices(collection) if not choice[0].startswith("id:")]


def check_known(collection: Collection, target: str) -> None:
    """Raises Outdated, which asks, if a target in words would make a new category."""
    [text] = named(collection, [target.strip()]).values()
    if not text or text.startswith("id:") or parse_code(text) or region_of_words(text) == text:
        return
    if not collection.categories.filter(key=key_of(text)).exists():
        close = get_close_matches(text, [words for _, words in node_choices(collection)])
        raise Outdated(
            f"This collection has no category “{text}”. Make a new one of that name?",
            [f"There is “{words}”." for words in close],
            seen="new",
            action=f"Make “{text}”",
        )


def _target(node: Category) -> str:
    return f"id:{node.pk}" if node.key.startswith(ANATOMY) else node.text
