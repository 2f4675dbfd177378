"""The category tree, the terms that are mapped onto it, and the names that it shows.

A label keeps pointing at its term, so a mapping can be taken back and holds for later imports.
"""

import unicodedata
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping
from functools import lru_cache
from uuid import UUID

from features.codes import CodeTable, Level, class_at, describe, parse_code
from features.codes.regions import region_of_words
from features.errors import UserError
from retrieval.archive.changes import changing
from retrieval.archive.models import VOTING, Category, CodeTableFile, Collection, Label
from retrieval.core.requests import id_in
from retrieval.core.sql import select

#: Marks the nodes that group codes by the start of their anatomy axis. No label can hold a tab.
ANATOMY = "anatomy\t"
#: A term's vote is shared among at most this many classes, which bounds the table of labels.
WIDEST = 8


class Unmappable(UserError):
    pass


def tidy(label: str) -> str:
    """A label as it is shown: a code in canonical form, or text with single blanks."""
    words = " ".join(unicodedata.normalize("NFC", label).split())
    return parse_code(words) or words


def key_of(label: str) -> str:
    """What all spellings of a label share."""
    text = tidy(label)
    return parse_code(text) or "/".join(_parts(text)).casefold()


def categories_for(collection: Collection, labels: Iterable[str]) -> dict[str, Category]:
    """The category of each label, made with its ancestors if it is new. Call in ``changing``."""
    keys = {label: key_of(label) for label in labels}
    known = {c.key: c for c in collection.categories.filter(key__in=set(keys.values()))}
    for label, key in keys.items():
        if key not in known:
            parent = None
            for node, text in _path(tidy(label)):
                if node not in known:
                    known[node], _ = collection.categories.get_or_create(
                        key=node, defaults={"text": text, "parent": parent}
                    )
                parent = known[node]
    return {label: known[key] for label, key in keys.items()}


def class_of(text: str, level: Level) -> str | None:
    """The class that a category's text stands for at a level, if any."""
    if level is Level.REGION and not parse_code(text):
        return region_of_words(text) or _parts(text)[0].casefold()
    return class_at(text, level)


def readable(category: Category, table: CodeTable | None) -> str:
    """A category in plain words."""
    level = Level.ANATOMY if category.key.startswith(ANATOMY) else Level.LABEL
    return describe(category.text, level, table)


def named(collection: Collection, typed: Iterable[str]) -> dict[str, str]:
    """The label that each typed text means: pages show a code in words, so words may name a code.

    Of several codes that read alike, it is the one with the most labels.
    """
    keys = {text: key_of(text) for text in typed}
    known = set(collection.categories.filter(key__in=keys.values()).values_list("key", flat=True))
    if known.issuperset(keys.values()):
        return {text: text for text in keys}
    codes, table = defaultdict(list), code_table()
    for category in collection.categories.order_by("pk"):
        if parse_code(category.text) and (key := key_of(readable(category, table))) not in known:
            codes[key].append(category)

    def size(category: Category) -> int:
        return Label.objects.filter(category=category, source__in=VOTING).count()

    return {text: max(codes[k], key=size).text if k in codes else text for text, k in keys.items()}


def code_table() -> CodeTable | None:
    """The imported code table, if there is one."""
    newest = select("SELECT uuid FROM archive_codetablefile ORDER BY id DESC LIMIT 1")
    return _parsed(newest[0][0]) if newest else None


def import_code_table(text: str) -> None:
    """Raises ValueError if the text is no code table."""
    if CodeTable.parse(text) != code_table():
        CodeTableFile.objects.create(text=text)


@lru_cache(maxsize=1)
def _parsed(uuid: UUID | str) -> CodeTable:
    return CodeTable.parse(CodeTableFile.objects.get(uuid=uuid).text)


def _parts(text: str) -> list[str]:
    return [part.strip() for part in text.split("/") if part.strip()] or [text]


def _path(text: str) -> list[tuple[str, str]]:
    """Keys and texts from the top of the tree down: region, body part, code; or a/b/c by parts."""
    if not parse_code(text):
        parts = _parts(text)
        above = ["/".join(parts[:depth]) for depth in range(1, len(parts))]
        return [(key_of(node), node) for node in [*above, text]]
    path = [(region, region)] if (region := class_at(text, Level.REGION)) else []
    if (anatomy := class_at(text, Level.ANATOMY)) and "0" not in anatomy[:2]:
        path.append((ANATOMY + anatomy[:2], anatomy[:2]))
    return [*path, (text, text)]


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
        text = named(term.collection, [target])[target]
        return categories_for(term.collection, [text])[text]
    if node := term.collection.categories.filter(pk=id_in(target.removeprefix("id:")) or 0).first():
        return node
    raise Unmappable(f"This collection has no node {target}.")


def class_shares(
    categories: Mapping[int, Category], sizes: Mapping[int, int], level: Level
) -> dict[int, dict[str, float]]:
    """How each category's vote is divided among a level's classes. ``sizes`` counts its labels.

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
            name = class_of(next(named, categories[pk]).text, level)
            counts = {name: 1} if name else {}
        shares[pk] = {name: count / sum(counts.values()) for name, count in counts.items()}
    return shares


def lineage(categories: Mapping[int, Category], pk: int | None) -> Iterator[Category]:
    """A node and then its ancestors."""
    while pk is not None and pk in categories:
        yield categories[pk]
        pk = categories[pk].parent_id
