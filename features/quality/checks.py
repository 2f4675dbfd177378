"""Runs the fitted checks on some of a collection's films, or on all."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from features.descriptors.embedding import embed
from features.distances.products import ByteTable
from features.engine.types import Fit
from features.engine.values import Rows
from features.groups.space import Vectors, positions, unit
from features.quality import patients, votes
from features.quality.copies import find_copies, most_alike
from features.quality.films import (
    Films,
    Progress,
    Stack,
    Suspicion,
    SuspicionKind,
    Texts,
    folds_of,
    joined,
    part_of,
    silent,
)
from features.quality.network import ASPECT, PATCHES, TOKENS
from features.quality.signatures import patient_signature
from features.quality.upright import Upright

#: The films that are described at a time.
BLOCK = 512
#: The probable owner is looked for among all films, for at most this many misfiled ones.
TRACED = 512
#: When a few arrivals are checked, it is looked for among this many nearest films. That
#: many of them, whose signatures are the most alike, are compared in full.
LIKELY_OWNERS, LIKELIEST_OWNERS = 30, 6
#: An arrival is first compared with this many of its patient's first films, and of the last.
COMPANIONS = 2
#: Among n strangers, the most alike reaches sqrt(2 ln n) by chance. A stranger's film must beat
#: that by this much to be named as the one that a misfiled film belongs with.
OWNER = 2.75
#: A film this little above the limit is listed too, if a stranger's is more alike by that much.
BORDERLINE, PREFERRED = 1.0, 3.0
#: A film this many times as strange as the limit of ``familiar_kind`` is taken for no radiograph.
FOREIGN = 1.75
#: The regressions' kernel is exp(GAMMA (cos - 1)).
GAMMA = 1.0


def check(
    fit: Fit,
    films: Films,
    rows: Rows | None = None,
    *,
    settled: Rows | None = None,
    progress: Progress = silent,
) -> list[Suspicion]:
    """The suspicions about some rows, or all. The other rows are what these are compared with.

    No copies are looked for of those among them that are ``settled``. If these are given, a film is
    compared with all films of its patient only where its ``companions`` leave a doubt.
    """
    wanted = np.arange(len(films)) if rows is None else np.asarray(rows, np.intp)
    if not len(wanted):
        return []
    upright, found = Upright(films, fit), []
    if films.encoded and "signatures" in fit:
        found = Checks.of(fit).run(upright, wanted, progress, sparing=settled is not None)
    copies = find_copies(
        upright, wanted if settled is None else np.setdiff1d(wanted, settled), found, progress
    )
    # A film that looks like another patient's because it has a copy there is listed as that.
    pairs = {frozenset([each.row, each.other]) for each in copies}
    found = [each for each in found if frozenset([each.row, each.other]) not in pairs] + copies
    return sorted(found, key=lambda each: (each.kind, -each.score, each.row))


def may_be_mirrored(fit: Fit, films: Films, rows: Rows) -> bool:
    """If not, ``check`` calls none of these rows mirrored. Most films pass this far sooner."""
    return "signatures" in fit and Checks.of(fit).any_mirrored(Upright(films, fit), rows)


def companions(films: Films, rows: Rows) -> Rows:
    """These rows, and the first and the last few comparable films of their patients.

    The first are those whose verdict an arrival may change, as they may have had no mate before.
    """
    own = _of_patients(films, rows)
    parts, views, sides = films.stated(own)
    keys = joined(films.owners(own).astype(str), patients.anatomies_of(parts, views), sides)
    asked = np.isin(own, rows)
    groups = (own[at] for at in positions(keys) if asked[at].any())
    ends = [end for group in groups for end in (group[:COMPANIONS], group[-COMPANIONS:])]
    return np.unique(np.concatenate([rows, *ends]))


def _of_patients(films: Films, rows: Rows) -> Rows:
    """These rows, and all other films of their patients."""
    stated = films.patients[rows]
    return np.union1d(rows, np.flatnonzero(np.isin(films.patients, stated[stated >= 0])))


@dataclass(frozen=True, eq=False)
class FilmBatch:
    """Some films as the fit sees them, with what is stated of them."""

    stack: Stack
    owners: NDArray[np.int64]
    parts: Texts
    views: Texts
    sides: Texts
    checks: "Checks"

    @cached_property
    def signatures(self) -> Vectors:
        words = part_of(self.checks.fit, "words")
        return np.array([patient_signature(patches, words) for patches in self.stack[PATCHES]])

    @cached_property
    def looks(self) -> Vectors:
        """The embeddings, which also say where things lie."""
        whitening = part_of(self.checks.fit, "whitening")
        pairs = zip(self.stack[TOKENS], self.stack[ASPECT], strict=True)
        looks = [embed(tokens, whitening, aspect) for tokens, aspect in pairs]
        return unit(np.array(looks, np.float32))

    @cached_property
    def products(self) -> Vectors:
        """Of the signatures with those of the fit's films."""
        return self.checks.signatures.cosines(self.signatures)

    @cached_property
    def kernel(self) -> Vectors:
        """The regressions' kernel, with the fit's films."""
        alike = self.checks.looks.cosines(self.looks)
        return np.exp(GAMMA * ((self.products + alike) / 2 - 1))

    @cached_property
    def folds(self) -> Rows:
        return folds_of(self.owners)

    @cached_property
    def anatomies(self) -> Texts:
        return patients.anatomies_of(self.parts, self.views)

    @cached_property
    def handed(self) -> Texts:
        """Films that agree in this are compared, and are expected to lie the same way round."""
        return joined(self.anatomies, self.sides)

    def keeps_anatomy(self, doubt: Suspicion) -> bool:
        """Whether it only doubts the view, and for a comparable one, such as AP for PA."""
        likely = patients.anatomies_of(self.parts[[doubt.row]], np.array([doubt.suggestion]))
        same = bool(likely[0] == self.anatomies[doubt.row])
        return same and doubt.kind is SuspicionKind.WRONG_VIEW


@dataclass(frozen=True, eq=False)
class Checks:
    """A fit, unpacked for use."""

    fit: Fit
    _metrics: dict[int, patients.FoldMetric] = field(default_factory=dict)

    @staticmethod
    def of(fit: Fit) -> "Checks":
        """Unpacking costs more than checking an arrival, so the last few fits are kept."""
        found = next((each for each in _recent if each.fit is fit), None) or Checks(fit)
        _recent[:] = [found, *(each for each in _recent if each is not found)][:2]
        return found

    @cached_property
    def signatures(self) -> ByteTable:
        return ByteTable(self.fit["signatures"])

    @cached_property
    def looks(self) -> ByteTable:
        return ByteTable(self.fit["looks"])

    def run(
        self, upright: Upright, wanted: Rows, progress: Progress, sparing: bool = False
    ) -> list[Suspicion]:
        films = upright.films
        rows = (companions if sparing else _of_patients)(films, wanted)
        found = self._judge(upright, rows, progress)
        doubted = _of_patients(films, np.array([each.row for each in found], np.intp))
        if len(again := _of_patients(films, np.setdiff1d(doubted, rows))):
            redone = set(again.tolist())
            found = [each for each in found if each.row not in redone]
            found += self._judge(upright, again, progress)
        misfiled = [each for each in found if each.kind is SuspicionKind.WRONG_PATIENT]
        found = [each for each in found if each.kind is not SuspicionKind.WRONG_PATIENT]
        asked = set(wanted.tolist())
        found += self._traced(upright, misfiled, len(wanted) <= min(BLOCK, len(films) / 2))
        return [each for each in found if each.row in asked]

    def any_mirrored(self, upright: Upright, rows: Rows) -> bool:
        return any(self._mirrored(self._read(upright, rows), np.arange(len(rows))))

    def _judge(self, upright: Upright, rows: Rows, progress: Progress) -> list[Suspicion]:
        """Compares each film with the others of its patient that are among these rows."""
        found, done = [], 0
        for block in _blocks(upright.films, rows):
            progress(done, len(rows), "Checking films")
            done += len(block)
            seen = self._read(upright, block)
            own = list(self._labels(seen, upright.strangeness(seen.stack[TOKENS], seen.folds)))
            # A mirrored film is unlike its patient's too, and is judged once it has been flipped.
            unfit = [each.row for each in own if not seen.keeps_anatomy(each)]
            own += self._misfiled(seen, unfit)
            found += [_among(block, each) for each in own]
        return found

    def _read(self, upright: Upright, rows: Rows) -> FilmBatch:
        films = upright.films
        return FilmBatch(upright.stack(rows), films.owners(rows), *films.stated(rows), self)

    def _labels(self, seen: FilmBatch, strange: Vectors) -> Iterator[Suspicion]:
        """A film is only checked further while it is a radiograph of the stated anatomy."""
        for row in np.flatnonzero(strange > FOREIGN).tolist():
            yield Suspicion(row, SuspicionKind.NOT_A_RADIOGRAPH, float(strange[row]))
        rows = np.flatnonzero(strange <= FOREIGN)
        wrong = self._contradicted(seen, rows, "parts", seen.parts, SuspicionKind.WRONG_BODY_PART)
        yield from wrong
        rows = np.setdiff1d(rows, [each.row for each in wrong])
        for at, part in enumerate(self.fit["viewed"]):
            if not len(own := rows[seen.parts[rows] == part]):
                continue
            wrong = self._contradicted(
                seen, own, f"views {at}", seen.views, SuspicionKind.WRONG_VIEW
            )
            yield from wrong
            rows = np.setdiff1d(rows, [each.row for each in wrong if not seen.keeps_anatomy(each)])
        yield from self._mirrored(seen, rows)

    def _mirrored(self, seen: FilmBatch, rows: Rows) -> Iterator[Suspicion]:
        for at, anatomy in enumerate(self.fit["handed"]):
            if not len(own := rows[seen.handed[rows] == anatomy]):
                continue
            fit = part_of(self.fit, f"mirror {at}")
            scores = votes.mirror_scores(fit, seen.signatures[own], seen.folds[own])
            # Only a high score is worth the kernel, which reads all of the fit's films.
            if len(high := np.flatnonzero(scores > fit["limit"])):
                for one in high[votes.has_usual_way(fit, seen.kernel[own[high]][:, fit["rows"]])]:
                    yield Suspicion(int(own[one]), SuspicionKind.MIRRORED, float(scores[one]))

    def _contradicted(
        self, seen: FilmBatch, rows: Rows, name: str, stated: Texts, kind: SuspicionKind
    ) -> list[Suspicion]:
        if not len(rows) or not (fit := part_of(self.fit, name)):
            return []
        leads, others = votes.disagreements(fit, seen.kernel[rows], stated[rows], seen.folds[rows])
        return [
            Suspicion(int(rows[at]), kind, float(leads[at]), suggestion=str(others[at]))
            for at in np.flatnonzero(leads > fit["limit"])
        ]

    def _place(self, seen: FilmBatch, rows: Rows, fold: int) -> patients.Placed:
        if fold not in self._metrics:
            self._metrics[fold] = patients.metric_of(part_of(self.fit, "patients"), fold)
        return self._metrics[fold].place(
            seen.signatures[rows], seen.products[rows], seen.owners[rows], seen.anatomies[rows]
        )

    def _limits(self, seen: FilmBatch) -> Vectors:
        """The likeness to its patient that each film must have."""
        fit = part_of(self.fit, "patients")
        limits = dict(zip(fit["judged"].tolist(), fit["limits"].tolist(), strict=True))
        return np.array([limits.get(anatomy, -np.inf) for anatomy in seen.anatomies.tolist()])

    def _misfiled(self, seen: FilmBatch, unfit: list[int]) -> Iterator[Suspicion]:
        """The films unlike all comparable films of their patient. Borderline ones score below 0."""
        limit = self._limits(seen)
        limit[unfit] = -np.inf
        groups = np.unique_inverse(joined(seen.owners.astype(str), seen.handed)).inverse_indices
        judged = np.flatnonzero((seen.owners >= 0) & np.isfinite(limit))
        judged = judged[np.bincount(groups[judged])[groups[judged]] > 1]
        for rows in (judged[at] for at in positions(seen.folds[judged])):
            placed = self._place(seen, rows, int(seen.folds[rows[0]]))
            for own in positions(groups[rows]):
                films, mates = placed.take(own), rows[own]
                likeness = films.likeness(films)
                np.fill_diagonal(likeness, -np.inf)
                best = np.where(np.isfinite(films.deviations), likeness.max(axis=1), np.inf)
                best -= patients.by_chance(len(own) - 1)
                for at in np.flatnonzero(best < limit[mates] + BORDERLINE):
                    score, against = (
                        float(limit[mates[at]] - best[at]),
                        mates[likeness[at].argmax()],
                    )
                    kind = SuspicionKind.WRONG_PATIENT
                    yield Suspicion(int(mates[at]), kind, score, against=int(against))

    def _traced(self, upright: Upright, misfiled: list[Suspicion], nearby: bool) -> list[Suspicion]:
        """Names the film that each probably belongs with, which clears its only mate."""
        if not misfiled:
            return []
        films, misfiled = upright.films, sorted(misfiled, key=lambda each: -each.score)
        rows = np.array([each.row for each in misfiled[:TRACED]])
        seen = self._read(upright, rows)
        among = self._likely_owners(films, rows, seen) if nearby else np.arange(len(films))
        least = np.sqrt(2 * np.log(max(len(films), int(self.fit["count"])))) + OWNER
        best, found = np.full(len(seen.owners), least), np.full(len(seen.owners), -1)
        by_fold = [(own, int(seen.folds[own[0]])) for own in positions(seen.folds)]
        placed = [self._place(seen, own, fold) for own, fold in by_fold]
        for block in _blocks(films, among[films.patients[among] >= 0]):
            others = self._read(upright, block)
            for (own, fold), suspects in zip(by_fold, placed, strict=True):
                likeness = suspects.likeness(self._place(others, np.arange(len(block)), fold))
                comparable = seen.handed[own, None] == others.handed
                likeness[~comparable | (seen.owners[own, None] == others.owners)] = -np.inf
                better = likeness.max(axis=1) > best[own]
                best[own[better]] = likeness.max(axis=1)[better]
                found[own[better]] = block[likeness.argmax(axis=1)[better]]
        limits = self._limits(seen)
        for at in np.flatnonzero(found >= 0):
            each = misfiled[at]
            lead = float(best[at] - (limits[at] - each.score))
            if lead > PREFERRED or each.score > 0:
                score = max(each.score, 0) + max(lead - PREFERRED, 0)
                misfiled[at] = replace(each, other=int(found[at]), score=score)
        misfiled = [each for each in misfiled if each.score > 0]
        traced = {each.row: each for each in misfiled if each.other is not None}
        return [
            each
            for each in misfiled
            if each.against not in traced or traced[each.against].score <= each.score
        ]

    def _likely_owners(self, films: Films, rows: Rows, seen: FilmBatch) -> Rows:
        """The strangers' films that are nearest by their tokens, and then by their signatures."""
        words, found = part_of(self.fit, "words"), []
        for at, near in enumerate(most_alike(films, rows, LIKELY_OWNERS)):
            near = near[~np.isin(films.patients[near], [-1, seen.owners[at]])]
            parts, views, sides = films.stated(near)
            near = near[joined(patients.anatomies_of(parts, views), sides) == seen.handed[at]]
            signatures = (patient_signature(films.features[PATCHES][row], words) for row in near)
            products = [each @ seen.signatures[at] for each in signatures]
            found.append(near[np.argsort(products)[-LIKELIEST_OWNERS:]])
        return np.unique(np.concatenate(found))


_recent: list[Checks] = []


def _blocks(films: Films, rows: Rows) -> Iterator[Rows]:
    """The rows in blocks that keep each patient together, unless one has more than a block."""
    block: list[Rows] = []
    size = 0
    for own in positions(films.owners(rows)):
        for some in np.array_split(rows[own], -(-len(own) // BLOCK)):
            block.append(some)
            if (size := size + len(some)) >= BLOCK:
                yield np.concatenate(block)
                block, size = [], 0
    if block:
        yield np.concatenate(block)


def _among(rows: Rows, found: Suspicion) -> Suspicion:
    against = None if found.against is None else int(rows[found.against])
    return replace(found, row=int(rows[found.row]), against=against)
