"""Reads the words of the search box, finds their images, and says what each was taken to mean."""

import re
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from difflib import get_close_matches
from functools import lru_cache
from itertools import accumulate, takewhile

import numpy as np
from numpy.typing import NDArray

from retrieval.archive.categories import code_table
from retrieval.archive.facets import facets_of
from retrieval.archive.models import Collection, Image
from retrieval.archive.rows import Ids, among
from retrieval.archive.tree import tree_of
from retrieval.archive.words import Stems, noted_with, stems_of
from retrieval.core.requests import id_in

Mask = NDArray[np.bool_]

#: Unless they are in quotes or alone, these are skipped.
FILLERS = {
    *("a", "an", "and", "at", "for", "in", "of", "on", "the", "with"),
    *("image", "images", "radiograph", "radiographs", "view", "x-ray", "x-rays"),
    *("xray", "xrays"),
}
NEGATIONS = {"no", "non", "not", "without"}
#: What radiologists call the findings that label files name by the last word alone.
FULL_NAMES = (
    *("pleural effusion", "pulmonary edema", "pulmonary emphysema", "pulmonary fibrosis"),
    *("pulmonary mass", "pulmonary nodule", "lung mass", "lung nodule"),
)
#: A word's meanings of one kind are named up to this number.
MOST_NAMES = 3
_TERM = re.compile(r'([-\N{MINUS SIGN}\N{EN DASH}]?)(?:["“”„]([^"“”„]*)["“”„]?|([^\s"“”„]+))')


@dataclass
class SearchTerm:
    """A word or a phrase, and what it was found to be."""

    text: str
    stems: Stems
    #: Images that match it are left out.
    excluded: bool = False
    #: The "no", "not" or "without" before it. A finding must then be known to be absent.
    negation: str = ""
    #: It is joined to the term before it by "or".
    alternative: bool = False
    #: It is a plain word, and only a space parts it from the unquoted word before it.
    adjoining: bool = False
    meanings: list[str] = field(default_factory=list)
    #: A name that it is close to, if it matches nothing.
    suggestion: str = ""

    @property
    def heading(self) -> str:
        before = "or" if self.alternative else "", "not" if self.excluded else self.negation
        return " ".join([*filter(None, before), f"“{self.text}”"])

    def __str__(self) -> str:
        if self.meanings:
            return f"{self.heading}: {', or '.join(self.meanings)}"
        return f"{self.heading}: no match" + (f". Try {self.suggestion}" if self.suggestion else "")


def parse(text: str) -> list[SearchTerm]:
    found = _TERM.findall(text)
    texts = [quoted or bare for _, quoted, bare in found]
    terms: list[SearchTerm] = []
    negation, alternative, open_at = "", False, -1
    for at, stems in enumerate(stems_of(texts)):
        minus, _, bare = found[at]
        plain, is_last = "" if minus else bare.casefold(), at == len(found) - 1
        if plain in NEGATIONS and not is_last:
            negation = plain
        elif plain == "or" and terms and not is_last:
            alternative = True
        elif stems and plain not in FILLERS:
            adjoining = bool(plain) and at == open_at
            terms.append(
                SearchTerm(texts[at], stems, bool(minus), negation, alternative, adjoining)
            )
            open_at = at + 1 if bare[-1:].isalnum() else -1
            negation, alternative = "", False
    if not terms and text.strip():
        return [SearchTerm(text.strip(), stems_of([text])[0])]
    return terms


class Interpretation:
    """Which of a collection's searchable images, ``ids``, match all terms of a text.

    ``facts`` gives the images for each fact and value that a word may name.
    """

    def __init__(
        self,
        text: str,
        collection: Collection,
        ids: Ids,
        facts: Mapping[tuple[str, str], Callable[[], Mask]],
        file_names: bool = False,
    ) -> None:
        self._collection, self._ids = collection, ids
        self._facts, self._file_names = facts, file_names
        self._tree, self._facets = tree_of(collection), facets_of(collection)
        self._lines = self._tree.lines(code_table())
        self._findings = sorted({*self._tree.findings, *self._facets.values("absent")})
        self._finding_stems = dict(zip(self._findings, _spaced(tuple(self._findings)), strict=True))
        self.terms: list[SearchTerm] = []
        clauses: list[Mask] = []
        waiting = parse(text)
        while waiting:
            before, term = self.terms[-1] if self.terms else None, waiting.pop(0)
            if before and term.alternative and (before.negation or before.excluded):
                # "Without effusion or nodule" means neither.
                term.alternative = False
                term.negation, term.excluded = before.negation, term.excluded or not before.negation
            for word in self._rest_of_finding(term, waiting):
                term.text, term.stems = f"{term.text} {word.text}", term.stems + word.stems
                waiting.pop(0)
            self.terms.append(term)
            matched = self._matched(term)
            clauses.append(clauses.pop() | matched if term.alternative else matched)
        self.passed: Mask = np.logical_and.reduce([np.ones(len(ids), bool), *clauses])

    def _rest_of_finding(self, term: SearchTerm, following: list[SearchTerm]) -> list[SearchTerm]:
        """A full name is one term. So is a denial up to its finding, as in "no acute fracture"."""
        words = list(takewhile(lambda word: word.adjoining, following))
        phrases = list(accumulate((word.stems for word in words), initial=term.stems))
        for length, phrase in reversed(list(enumerate(phrases))):
            if length and (self._named(phrase) if term.negation else self._called(phrase)):
                return words[:length]
        if term.negation in ("no", "without"):
            for length, phrase in enumerate(phrases):
                if self._ending(phrase):
                    return words[:length]
        return []

    def _ending(self, phrase: Stems) -> list[str]:
        """The findings whose whole name is the end of the phrase."""
        spaced = _joined(phrase)
        return [name for name, stems in self._finding_stems.items() if spaced.endswith(stems)]

    def _called(self, phrase: Stems) -> list[str]:
        """The findings that the phrase names in full."""
        spaced = _joined(phrase)
        if spaced in _spaced(FULL_NAMES):
            return self._ending(phrase)
        return [name for name, stems in self._finding_stems.items() if stems == spaced]

    def _named(self, phrase: Stems) -> list[str]:
        """The findings that the phrase names in full or in part."""
        having = (self._findings[at] for at in _having(self._findings, phrase))
        return sorted({*having, *self._called(phrase)})

    def _matched(self, term: SearchTerm) -> Mask:
        named = self._named(term.stems)
        if term.negation in ("no", "without"):
            # Where there is no fracture, there is no acute one.
            named = named or self._ending(term.stems)
        if term.negation and named:
            meanings = self._absences(term, named)
        elif term.negation and term.stems == ("find",):
            meanings = self._without_findings()
        else:
            term.excluded, term.negation = term.excluded or bool(term.negation), ""
            meanings = self._meanings(term, named)
        matched = np.zeros(len(self._ids), bool)
        for meaning, images in meanings:
            if images.any():
                matched |= images
                term.meanings.append(meaning)
        if not term.meanings:
            term.suggestion = self._closest(term.text)
        return ~matched if term.excluded else matched

    def _absences(self, term: SearchTerm, names: list[str]) -> Iterator[tuple[str, Mask]]:
        absent = self._of(*(self._facets.images("absent", name) for name in names))
        present = self._of(*map(self._tree.with_finding, names))
        yield _listed("absent finding", names), absent & ~present
        said = [noted_with((*before, *term.stems)) for before in stems_of(["no", "without"])]
        yield "in the notes", self._of(*said) & ~present

    def _without_findings(self) -> Iterator[tuple[str, Mask]]:
        read = self._of(*(self._facets.images("absent", name) for name in self._findings))
        present = self._of(*(self._tree.members[name] for name in self._tree.findings))
        yield "read, and nothing was marked as present", read & ~present

    def _meanings(self, term: SearchTerm, findings: list[str]) -> Iterator[tuple[str, Mask]]:
        names = [f"{line.name} {line.code}" for line in self._lines]
        lines = [self._lines[at] for at in _having(names, term.stems)]
        nodes = {line.node for line in lines}
        highest = [line for line in lines if nodes.isdisjoint(line.ancestors)]
        mapped = list(self._tree.terms)
        meant = [self._tree.terms[mapped[at]] for at in _having(mapped, term.stems)]
        highest += [line for line in self._lines if line.node in meant and line.node not in nodes]
        if highest:
            images = self._of(*(line.node.images for line in highest))
            yield _listed("category", [line.name for line in highest]), images
        if found := [name for name in findings if name in self._tree.findings]:
            yield _listed("finding", found), self._of(*(self._tree.members[n] for n in found))
        if term.stems == ("no", "find"):  # It was typed in quotes.
            yield from self._without_findings()
        facts = list(self._facts)
        for at in _having([value for _, value in facts], term.stems):
            yield "{}: {}".format(*facts[at]), self._facts[facts[at]]()
        if term.stems:
            yield "in the notes", self._of(noted_with(term.stems))
        number = None if term.text.startswith("0") else id_in(term.text.removeprefix("#"))
        if number and (own := self._ids == number).any():
            yield "an image's number", own
        elif self._file_names and re.search(r"[\d_]|\.\w", term.text):
            named = Image.objects.filter(collection=self._collection, path__icontains=term.text)
            ids = np.fromiter(named.values_list("pk", flat=True), np.int64)
            yield "in a file's name", self._of(ids)

    def _of(self, *groups: Ids) -> Mask:
        return among(self._ids, np.concatenate([self._ids[:0], *groups]))

    def _closest(self, text: str) -> str:
        names = [*(line.name for line in self._lines), *self._tree.findings]
        words = sorted(set(re.findall(r"[^\W\d_]{3,}", " ".join(names).casefold())))
        text = text.casefold()
        longer = [word for word in words if word.startswith(text)]
        close = longer or get_close_matches(text, words, 1, 0.75)
        return close[0] if close and close[0] != text else ""


def _having(names: list[str], phrase: Stems) -> list[int]:
    """The positions of the names that have these stems in a row, and not after "no" or "non"."""
    wanted = _joined(phrase)
    return [
        at
        for at, stems in enumerate(_spaced(tuple(names)))
        if phrase and wanted in stems and not any(f" {word}{wanted}" in stems for word in NEGATIONS)
    ]


@lru_cache(maxsize=64)
def _spaced(names: tuple[str, ...]) -> list[str]:
    return list(map(_joined, stems_of(names)))


def _joined(phrase: Stems) -> str:
    """With a space around each stem, so that only whole words match."""
    return f" {' '.join(phrase)} "


def _listed(kind: str, names: list[str]) -> str:
    more = f" and {len(names) - MOST_NAMES} more" if len(names) > MOST_NAMES else ""
    return f"{kind}: {'; '.join(names[:MOST_NAMES])}{more}"
