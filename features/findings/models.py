"""The findings' models: how they are fitted, and what they say of an image."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Annotated, Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from features.engine.methods import Range, method
from features.engine.store import Numbers
from features.engine.types import FIT, FeatureType, Fit
from features.engine.values import Rows, Sample
from features.findings import places, statistics
from features.findings.readings import ABSENT, PRESENT, UNREAD, Box, Film, Readings
from features.findings.regression import Whitening, ridge_regressions
from features.findings.statistics import Doubles
from features.findings.texture import Floats, Texture, texture_of

FindingsFit = Annotated[Fit, FeatureType("finding models", "A model for each finding.", FIT)]

#: Each finding has a model without each fold of patients, and at this position one with them all.
ALL = FOLDS = 5
#: Unread images count as weak absent ones, less and less until this many are marked absent.
ENOUGH_ABSENT = 200
UNREAD_TRUST = 0.5
#: The score that the texture inside an outline is taught to have. An image's is nearly 1.
OUTLINE_TARGET = 0.4
#: The standard errors by which a model must beat the category to be reliable. The folds learn
#: from each other, so by chance alone the evidence has a deviation of 1.4, not 1.
EVIDENCE = 4.5
#: This many findings are solved at once, which bounds the memory.
TOGETHER = 16
#: How much a finding's score takes from those of the findings that go with it.
SHARING = 0.5
#: A category has an AUC of its own once this many of its patients have a finding, and lack it.
ENOUGH_PATIENTS = 10


@dataclass(frozen=True)
class Summary:
    """What may be said of one finding's model."""

    name: str
    #: Whether it ranks other patients clearly better than their category does.
    reliable: bool
    #: Within categories, with patients left out. None where no category has both states.
    auc: float | None
    #: The numbers of images that taught it.
    present: int
    absent: int
    outlined: int
    #: Its share of the read images, in each category where it occurs. "" stands for no label.
    rates: dict[str, float]
    #: The AUC in each category that has enough patients for one of its own.
    aucs: dict[str, float]

    @property
    def taught(self) -> int:
        return self.present + self.absent


@dataclass(frozen=True, eq=False)
class FindingModels:
    """Reads the value of ``finding_models``. Results have a last axis with an item per finding."""

    fit: Fit

    @cached_property
    def names(self) -> list[str]:
        return list(self.fit["names"].tolist())

    @cached_property
    def summaries(self) -> dict[str, Summary]:
        fit, categories = self.fit, [*self.fit["categories"].tolist(), ""]
        found = {}
        for at, name in enumerate(self.names):
            reliable, auc = bool(fit["evidence"][at] >= EVIDENCE), float(fit["auc"][at])
            present, absent, outlined = fit["counts"][at].tolist()
            shares = zip(categories, fit["shares"][at].tolist(), strict=True)
            rates = {category: share for category, share in shares if share}
            own = zip(categories, fit["aucs"][at].tolist(), strict=True)
            aucs = {category: value for category, value in own if not np.isnan(value)}
            pooled = None if np.isnan(auc) else auc
            found[name] = Summary(name, reliable, pooled, present, absent, outlined, rates, aucs)
        return found

    def only(self, name: str) -> "FindingModels":
        """One finding's model, for ``scores`` and ``probabilities``."""
        at = [self.names.index(name)]
        own = {
            "names": self.fit["names"][at],
            "weights": self.fit["weights"][:, at],
            "rates": self.fit["rates"][:, :, at],
            "calibration": self.fit["calibration"][at],
        }
        shared = {key: self.fit[key] for key in ("mean", "categories", "pictures", "folds")}
        return FindingModels(own | shared)

    def category(self, name: str | None) -> int:
        """A category's number. One that the models have not seen counts as no label."""
        found = np.flatnonzero(self.fit["categories"] == name)
        return int(found[0]) if len(found) else -1

    def folds_of(self, digests: Numbers) -> Rows:
        """For each picture, the fold whose models saw neither it nor its patient.

        That is ALL for a picture that taught nothing.
        """
        at = np.searchsorted(self.fit["pictures"], digests) % len(self.fit["pictures"])
        return np.where(self.fit["pictures"][at] == digests, self.fit["folds"][at], ALL)

    def scores(self, textures: NDArray[np.int8], fold: int = ALL) -> Floats:
        """The higher, the likelier. The order is useful even where a model is not reliable."""
        return np.asarray((textures - self.fit["mean"]) @ self.fit["weights"][fold].T)

    def probabilities(self, scores: Floats, categories: ArrayLike, fold: int = ALL) -> Doubles:
        terms = statistics.odds_terms(scores, self.fit["rates"][fold][np.asarray(categories)])
        return statistics.logistic((terms * self.fit["calibration"]).sum(axis=-1))

    def boxes(self, film: Film, fold: int = ALL) -> list[Box | None]:
        """The place that speaks most for each finding, or None where no outline taught that."""
        if not self.has_places(fold):
            return [None] * len(self.names)
        pointers = self.fit["pointers"][fold]
        found = zip(places.strongest_places(film, pointers), pointers.any((1, 2)), strict=True)
        return [box if taught else None for box, taught in found]

    def has_places(self, fold: int = ALL) -> bool:
        return bool(self.fit["pointers"][fold].any())


@method(version=2)
def finding_models(
    textures: Sample[Texture],
    readings: Readings,
    *,
    ridge: Annotated[float, Range(0.01, 1000)] = 2.0,
) -> FindingsFit:
    """A ridge regression on the texture for each finding, calibrated with patients left out.

    Outlines add the texture inside them as examples, and teach where to look. Findings that occur
    together lend each other a part of their scores.
    """
    patients = np.unique_inverse(readings.images.groups).inverse_indices
    folds = np.random.default_rng(0).permutation(patients.max() + 1)[patients] % FOLDS
    outlines = [outline for outline in readings.outlines if outline.image in readings.films]
    films = [readings.films[outline.image] for outline in outlines]
    shares = [places.patch_shares(readings.films[each.image], each.boxes) for each in outlines]
    outlined = np.equal.outer([each.finding for each in outlines], range(len(readings.names)))
    # Which of the models each image, and then each outline, may teach.
    teaches = np.append(folds, folds[readings.rows_of(outlines)])[:, None] != np.arange(FOLDS + 1)

    inside = [texture_of(film.tokens, own) for film, own in zip(films, shares, strict=True)]
    fit, left_out = _regressions(
        np.array([*textures, *inside]), readings, outlined, teaches, folds, ridge
    )
    for fold in range(FOLDS + 1):
        mixture = _mixture(readings, folds != fold)
        fit["weights"][fold] = mixture @ fit["weights"][fold]
        left_out[folds == fold] = left_out[folds == fold] @ mixture.T
    channels = films[0].tokens.shape[-1] if films else 0
    pointers = np.zeros((FOLDS + 1, len(readings.names), 2, channels), np.float32)
    for finding in np.flatnonzero(outlined.any(axis=0)):
        own = np.flatnonzero(outlined[:, finding])
        pointers[:, finding] = places.pointers(
            [films[at] for at in own],
            np.array([shares[at] for at in own]),
            teaches[len(readings) + own],
        )
    judged = [_judged(readings, at, each, folds, patients) for at, each in enumerate(left_out.T)]
    fit |= {key: np.array([each[key] for each in judged]) for key in judged[0]}
    counts = [(readings.states == PRESENT), (readings.states == ABSENT), outlined]
    order = np.argsort(readings.images.digests)
    return fit | {
        "names": np.array(readings.names),
        "categories": np.array(readings.category_names, str),
        "counts": np.stack([each.sum(axis=0) for each in counts], axis=1),
        "rates": fit["rates"].transpose(1, 2, 0),
        "pointers": pointers,
        "pictures": readings.images.digests[order],
        "folds": folds[order].astype(np.int8),
    }


def fit_models(textures: Sequence[Texture] | Texture, readings: Readings) -> FindingModels:
    """``finding_models`` with its default settings, outside a plan."""
    return FindingModels(finding_models(Sample(textures), readings))


def trust_in(readings: Readings) -> Floats:
    """Each image's weight in each finding's regression."""
    trust = np.ones(readings.states.shape, np.float32)
    for own, states in zip(trust.T, readings.states.T, strict=True):
        occurs = np.isin(readings.categories, readings.categories[states == PRESENT])
        absent = (occurs & (states == ABSENT)).sum()
        unread = states == UNREAD
        own[unread] = occurs[unread] * UNREAD_TRUST * max(1 - absent / ENOUGH_ABSENT, 0)
    return trust


def _regressions(
    textures: NDArray[np.int8],
    readings: Readings,
    outlined: NDArray[np.bool_],
    teaches: NDArray[np.bool_],
    folds: Rows,
    ridge: float,
) -> tuple[Fit, Floats]:
    """The models' weights, and each image's scores with its patient left out."""
    images, findings = readings.states.shape
    whitening = Whitening(textures[:images], readings.categories)
    rows = whitening.rows(textures)
    for row in rows[images:]:
        row /= np.linalg.norm(row) or 1
    trusted = np.vstack([trust_in(readings), outlined], dtype=np.float32)
    weights = np.empty((FOLDS + 1, findings, rows.shape[1]), np.float32)
    left_out = np.empty((images, findings), np.float32)
    for start in range(0, findings, TOGETHER):
        some = slice(start, start + TOGETHER)
        trust = teaches[:, :, None] * trusted[:, None, some]
        targets = np.full(trust.shape, OUTLINE_TARGET, np.float32)
        targets[:images] = readings.states[:, None, some] == PRESENT
        total = np.maximum(trust[:images].sum(axis=0), 1e-6)
        targets[:images] -= (trust * targets)[:images].sum(axis=0) / total
        flat = len(rows), -1
        solved = ridge_regressions(rows, targets.reshape(flat), trust.reshape(flat), ridge)
        scores = (rows[:images] @ solved).reshape(images, FOLDS + 1, -1)
        left_out[:, some] = scores[np.arange(images), folds]
        stored = np.array([whitening.for_stored(column) for column in solved.T])
        weights[:, some] = stored.reshape(FOLDS + 1, -1, rows.shape[1])
    return {"mean": whitening.mean, "weights": weights}, left_out


def _mixture(readings: Readings, teaches: NDArray[np.bool_]) -> Doubles:
    """Findings x findings: the part of each column's own score in each row's final one."""
    weights = ((readings.states != UNREAD) & teaches[:, None]) * readings.weights[:, None]
    slopes = statistics.slopes(readings.states == PRESENT, readings.categories, weights)
    return np.where(np.eye(len(slopes)), 1, SHARING * slopes)


def _judged(
    readings: Readings, finding: int, scores: Floats, folds: Rows, patients: Rows
) -> dict[str, Any]:
    """One finding's rates, its calibration, and how well its left-out scores rank."""
    states, count = readings.states[:, finding], len(readings.category_names) + 1
    present, read, categories = states == PRESENT, states != UNREAD, readings.categories % count
    # With marks alone, the unread images stand in for absent ones, which gives a lower bound.
    weights = readings.weights * (read | ~(states == ABSENT).any())
    rates = np.array(
        [
            statistics.category_rates(present, categories, weights * (folds != fold), count)
            for fold in range(FOLDS + 1)
        ]
    )
    terms = statistics.odds_terms(scores, rates[folds, categories])
    totals = np.bincount(categories, weights, count)
    ranked = scores[read], present[read], categories[read]
    aucs = np.full(count, np.nan)
    for category in np.unique(categories[present]):
        own = read & (categories == category)
        sides = (np.unique(patients[own & side]) for side in (present, ~present))
        if min(map(len, sides)) >= ENOUGH_PATIENTS:
            given = scores[own], present[own], categories[own], weights[own]
            aucs[category] = statistics.auc_within(*given)
    return {
        "aucs": aucs,
        "rates": rates,
        "shares": np.bincount(categories, weights * present, count) / np.maximum(totals, 1e-9),
        "calibration": statistics.calibration(terms, present, weights),
        "evidence": statistics.evidence(*ranked, patients[read]),
        "auc": statistics.auc_within(*ranked, weights[read]),
    }
