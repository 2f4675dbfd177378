"""Turns words and filters into images, and counts what each further filter would leave."""

import zlib
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property, lru_cache, reduce
from operator import and_
from typing import Any

import numpy as np
from django import forms
from django.http import HttpRequest

from features.errors import UserError
from retrieval.archive.cards import sees_names
from retrieval.archive.categories import code_table
from retrieval.archive.changes import Follower
from retrieval.archive.models import Collection
from retrieval.archive.rows import Ids
from retrieval.archive.tree import Line, tree_of
from retrieval.cases.forms import KINDS, FindOptions
from retrieval.pipeline.roster import roster_of
from retrieval.search.filters import CategoryFilter, Filter, Mask, WordsFilter
from retrieval.search.phrases import SearchTerm

#: A set of images as one integer, with a bit for each row of the roster. Two sets of 120,000 are
#: intersected and counted in microseconds.
Bits = int
Given = tuple[tuple[str, Any], ...]

#: A process keeps this many sets for each collection.
MOST_SETS = 2048
#: A tree of up to this many nodes is shown whole.
SMALL_TREE = 12


class UnknownCategory(UserError):
    status = 404


def _bits(mask: Mask) -> Bits:
    return int.from_bytes(np.packbits(mask, bitorder="little").tobytes(), "little")


class _Sets:
    """The sets that filters have given since the collection last changed."""

    def __init__(self, collection: Collection) -> None:
        self.collection, self.roster, self.table = collection, roster_of(collection), code_table()
        self.all = (1 << len(self.roster)) - 1
        self.of: Callable[..., Bits] = lru_cache(MOST_SETS)(self._of)
        self.matching = lru_cache(64)(self._matching)

    def _of(self, kind: type[Filter], given: Given) -> Bits:
        return _bits(kind(self.collection, dict(given)).finds(self.roster))

    def _matching(self, text: str, file_names: bool) -> tuple[Bits, list[SearchTerm]]:
        words = WordsFilter(self.collection, {"match": text})
        read = words.interpretation(self.roster, file_names)
        return _bits(read.passed), read.terms

    def ids(self, bits: Bits) -> Ids:
        ids = self.roster.images.ids
        if bits == self.all:
            return ids
        packed = np.frombuffer(bits.to_bytes(len(ids) // 8 + 1, "little"), np.uint8)
        return ids.compress(np.unpackbits(packed, count=len(ids), bitorder="little").view(bool))


_sets = Follower[_Sets](
    read=_Sets,
    update=lambda old, changed, collection: _Sets(collection),
    outdated=lambda old, collection: (
        old.collection.prediction_revision < collection.prediction_revision
        or old.table is not code_table()
    ),
)


@dataclass(frozen=True)
class Count:
    """How many hits there would be with this value in place of the facet's present one."""

    value: str
    name: str
    images: int
    chosen: bool = False
    #: Its level in the tree of categories.
    depth: int = 0


@dataclass(frozen=True)
class Facet:
    option: str
    label: str
    counts: list[Count]


class Hits:
    """The searchable images of a collection that match ``FindOptions``. Raises UserError.

    The caller has checked that the user may see the collection. Held images are never hits.
    Without a request, as for an admin, words may also match the names of files.
    """

    def __init__(
        self, collection: Collection, given: Mapping[str, Any], request: HttpRequest | None
    ) -> None:
        self.collection, self._sets = collection, _sets.get(collection)
        #: The checked values, without the blank ones. They are fit for a URL and for JSON.
        self.options = _checked(given) | {"collection": collection.name}
        self.filters = [_made(kind, collection, self.options) for kind in self._kinds]
        #: How the words were understood.
        self.terms: list[SearchTerm] = []
        self._passed: dict[type[Filter], Bits] = {}
        for kind in self._kinds:
            if kind is WordsFilter:
                found = self._sets.matching(self.options["match"], sees_names(request))
                self._passed[kind], self.terms = found
            else:
                own = tuple((n, self.options[n]) for n in kind.options if n in self.options)
                self._passed[kind] = self._sets.of(kind, own)

    @cached_property
    def ids(self) -> Ids:
        """Ascending."""
        return self._sets.ids(self._without(None))

    @property
    def fingerprint(self) -> str:
        """Differs for other images, so that nobody acts on hits that they have not been shown."""
        return f"{len(self.ids)}-{zlib.crc32(self.ids.tobytes()):08x}"

    def facets(self, whole_tree: bool = False) -> list[Facet]:
        """The facets that have a value. Only the chosen category is unfolded, or the whole tree."""
        found = []
        for kind in KINDS:
            name, option = next(iter(kind.options.items()))
            counts = self._categories(whole_tree) if kind is CategoryFilter else self._counts(kind)
            if shown := [count for count in counts if count.images or count.chosen]:
                found.append(Facet(name, str(option.label), shown))
        return found

    @cached_property
    def category(self) -> Line | None:
        """The chosen one."""
        chosen = [each.category for each in self.filters if isinstance(each, CategoryFilter)]
        return next((line for line in self._lines if line.node.category in chosen), None)

    @cached_property
    def _kinds(self) -> list[type[Filter]]:
        return [kind for kind in KINDS if kind.options.keys() & self.options]

    @cached_property
    def _lines(self) -> list[Line]:
        return tree_of(self.collection).lines(self._sets.table)

    def _without(self, kind: type[Filter] | None) -> Bits:
        others = (bits for each, bits in self._passed.items() if each is not kind)
        return reduce(and_, others, self._sets.all)

    def _counts(self, kind: type[Filter]) -> Iterator[Count]:
        name, rest = next(iter(kind.options)), self._without(kind)
        chosen = str(self.options.get(name, "")).casefold()
        for value, words in kind.offered(self.collection).items():
            size = (rest & self._sets.of(kind, ((name, value),))).bit_count()
            yield Count(value, words, size, value.casefold() == chosen)

    def _categories(self, whole_tree: bool) -> Iterator[Count]:
        rest, current = self._without(CategoryFilter), self.category
        opened = {*current.ancestors, current.node} if current else set()
        for line in self._lines:
            if whole_tree or len(self._lines) <= SMALL_TREE or opened.issuperset(line.ancestors):
                own = self._sets.of(CategoryFilter, (("category", line.node.handle),))
                size, depth = (rest & own).bit_count(), len(line.ancestors)
                yield Count(line.node.handle, line.name, size, line is current, depth)


def _checked(given: Mapping[str, Any]) -> dict[str, Any]:
    values = {}
    for name, option in FindOptions.declared().items():
        if given.get(name) not in (None, ""):
            try:
                values[name] = option.clean(given[name])
                str(values[name]).encode()
            except UnicodeEncodeError:
                raise UserError(f"{option.label}: This is not UTF-8.") from None
            except forms.ValidationError as error:
                raise UserError(f"{option.label}: {' '.join(error.messages)}") from None
    return {name: value for name, value in values.items() if value != ""}


def _made(kind: type[Filter], collection: Collection, options: Mapping[str, Any]) -> Filter:
    try:
        return kind(collection, options)
    except forms.ValidationError as error:
        refusal = UnknownCategory if "category" in error.message_dict else UserError
        raise refusal(" ".join(error.messages)) from None
