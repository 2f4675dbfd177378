"""Terms that an admin has mapped onto the category tree, and the classes that they vote for.

A label keeps pointing at its term, so a mapping can be taken back and holds for later imports.
"""

from collections import Counter
from collections.abc import Iterator, Mapping

from features.codes import Level, parse_code
from retrieval.archive.categories import ANATOMY, categories_for, class_of
from retrieval.archive.changes import changing
from retrieval.archive.models import Category, Label
from retrieval.inputs import id_in

#: A term's vote is shared among at most this many classes, which bounds the table of labels.
WIDEST = 8


class Unmappable(ValueError):
    pass


def is_term(category: Category) -> bool:
    return not (category.key.startswith(ANATOMY) or parse_code(category.text))


def map_term(term: Category, target: str) -> None:
    """Let a term stand for a node, given by text, code or handle. A blank target takes that back.

    A term may stand for its own node, and so for whatever is below it. Raises Unmappable.
    """
    if not is_term(term):
        raise Unmappable("Only free text can be mapped. A code says what it means.")
    with changing(term.collection) as touched:
        meaning = _node(term, target.strip()) if target.strip() else None
        if meaning and meaning != term:
            if meaning.meaning_id not in (None, meaning.pk):
                raise Unmappable(f"{meaning} stands for {meaning.meaning} itself. Choose that.")
            if other := term.terms.exclude(pk=term.pk).first():
                raise Unmappable(f"{other} stands for {term}. Change that first.")
        term.meaning = meaning
        term.save(update_fields=["meaning"])
        touched.update(Label.objects.filter(category=term).values_list("image", flat=True))


def _node(term: Category, target: str) -> Category:
    if not target.startswith("id:"):
        return categories_for(term.collection, [target])[target]
    if node := term.collection.categories.filter(pk=id_in(target.removeprefix("id:")) or 0).first():
        return node
    raise Unmappable(f"This collection has no node {target}.")


def class_shares(
    categories: Mapping[int, Category], sizes: Mapping[int, int], level: Level
) -> dict[int, dict[str, float]]:
    """How the vote of each category in ``sizes``, which counts labels, falls to a level's classes.

    A mapped term says no more than its node, so it supports the classes at and below that node in
    proportion to their sizes, and competes with none of them.
    """
    shares: dict[int, dict[str, float]] = {}
    below: dict[int, Counter[str]] = {}
    for pk, size in sizes.items():
        if not categories[pk].meaning_id:
            name = class_of(categories[pk].text, level)
            shares[pk] = {name: 1} if name else {}
            for node in lineage(categories, pk) if name else ():
                below.setdefault(node.pk, Counter())[str(name)] += size
    for pk in sizes.keys() - shares.keys():
        meaning = categories[pk].meaning_id or pk
        counts = dict(below.get(meaning, Counter()).most_common(WIDEST))
        if not counts:
            named = (n for n in lineage(categories, meaning) if not n.key.startswith(ANATOMY))
            counts = (
                {name: 1} if (name := class_of(next(named, categories[pk]).text, level)) else {}
            )
        shares[pk] = {name: count / sum(counts.values()) for name, count in counts.items()}
    return shares


def lineage(categories: Mapping[int, Category], pk: int | None) -> Iterator[Category]:
    """A node and then its ancestors."""
    while pk is not None and pk in categories:
        yield categories[pk]
        pk = categories[pk].parent_id
