"""Whether two films show one patient.

Signatures are compared by their cosine, after whitening them by their covariance within patients
(Hatch et al. 2006). Breath, posture and tubes change between one patient's films, and so count
little. So does, to a lesser degree, whatever many films share, which single films can teach too. A
cosine is then standardised by each film's cosines with strangers.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import scipy  # It loads a subpackage at its first use, which spares the commands that need none.
from numpy.typing import NDArray

from features.engine.types import Fit
from features.engine.values import Rows
from features.groups.space import Vectors, positions, spaced
from features.imaging.facts import NARROWER_VIEWS
from features.quality.films import FOLDS, Texts, folds_of, joined
from features.quality.limits import limit_for

#: The most films that teach the metric.
TEACHERS = 1024
#: The scatter that is added in every direction, as a share of a signature's squared length.
RIDGE = 0.06
#: This share of a patient's mean signature is whitened away together with the rest.
SHARED = 0.2
#: A film without a mate teaches only if its anatomy has this many, as it is lost as a stranger.
PLENTY = 200
#: A film is compared with at most this many strangers, and is not judged with fewer than that.
STRANGERS, FEWEST_STRANGERS = 512, 8
#: A stranger whose cosine lies this many deviations above the median is passed over.
OUTLYING = 6
#: The films of one anatomy that must have another of their patient to give it a limit of its own.
FEWEST = 12
#: An anatomy whose view is not stated is not judged with fewer such films than this.
FEWEST_UNVIEWED = 80
#: An anatomy is judged only if its limit catches this share of the films filed under a stranger.
USEFUL = 0.5
#: A limit never catches more than the first share, or the second where too few films have a mate.
MOST_CAUGHT, START = 0.99, 0.7
#: Where patients are told apart clearly, a limit catches about this share. That counts as much as
#: this many films, since the few least alike of a small collection are mostly chance.
USUAL, USUAL_WEIGHT = 0.88, 400
#: A film that is no more like its patient than this share of strangers are teaches nothing.
DOUBTFUL = 0.9


@dataclass(frozen=True, eq=False)
class Placed:
    """Some films as one fold's metric sees them."""

    signatures: Vectors
    #: Their components along what varies within patients, and their lengths without those.
    nuisance: Vectors
    lengths: Vectors
    #: Of each film's cosines with strangers. The deviation is infinite where there are too few.
    means: Vectors
    deviations: Vectors

    def take(self, rows: Rows) -> "Placed":
        return Placed(*(values[rows] for values in vars(self).values()))

    def likeness(self, others: "Placed") -> Vectors:
        """For each pair, the standard deviations by which it is more alike than strangers are."""
        products = self.signatures @ others.signatures.T - self.nuisance @ others.nuisance.T
        cosines = products / self.lengths[:, None] / others.lengths
        own = (cosines - self.means[:, None]) / self.deviations[:, None]
        return np.asarray((own + (cosines - others.means) / others.deviations) / 2)


@dataclass(frozen=True, eq=False)
class FoldMetric:
    """The metric that the sample's ``taught`` films give."""

    taught: Rows
    factor: Vectors
    #: The sample's products with its first films, among which the taught ones are.
    products: Vectors
    owners: NDArray[np.int64]
    anatomies: Texts

    def place(
        self, signatures: Vectors, products: Vectors, owners: NDArray[np.int64], anatomies: Texts
    ) -> Placed:
        """``products`` are those of the signatures with the sample's."""
        nuisance = products[:, self.taught] @ self.factor
        lengths = _lengths(nuisance)
        means, deviations = np.zeros_like(lengths), np.full_like(lengths, np.inf)
        for own in positions(anatomies):
            rows, theirs = self._strangers(str(anatomies[own[0]]))
            cosines = products[np.ix_(own, rows)] - nuisance[own] @ theirs.T
            cosines /= lengths[own, None] * _lengths(theirs)
            other = owners[own, None] != self.owners[rows]
            enough = other.sum(axis=1) >= FEWEST_STRANGERS
            cosines, other, own = cosines[enough], other[enough], own[enough]
            if len(own):
                # A misfiled film's true patient may be among its strangers.
                low, middle = np.quantile(cosines, [0.16, 0.5], axis=1, keepdims=True)
                other &= cosines <= middle + OUTLYING * (middle - low)
                own, cosines, other = (each[other.any(axis=1)] for each in (own, cosines, other))
                means[own] = cosines.mean(axis=1, where=other)
                # Few strangers may agree by chance, so their deviation is taken to be greater.
                caution = 1 + FEWEST_STRANGERS / other.sum(axis=1)
                deviations[own] = caution * cosines.std(axis=1, where=other) + 1e-3
        return Placed(signatures, nuisance, lengths, means, deviations)

    def _strangers(self, anatomy: str) -> tuple[Rows, Vectors]:
        """Films that taught nothing, as the metric has shrunk those that did."""
        if anatomy not in self._known:
            alike = np.flatnonzero(self.anatomies == anatomy)
            rows = spaced(np.setdiff1d(alike, self.taught), STRANGERS)
            self._known[anatomy] = rows, self.products[np.ix_(rows, self.taught)] @ self.factor
        return self._known[anatomy]

    @cached_property
    def _known(self) -> dict[str, tuple[Rows, Vectors]]:
        return {}


def anatomies_of(parts: Texts, views: Texts) -> Texts:
    """Films can be compared if these agree, and their sides. AP and PA count as one view."""
    broader = {view: broad for broad, narrow in NARROWER_VIEWS.items() for view in narrow}
    return joined(parts, np.array([broader.get(view, view) for view in views], str))


def by_chance(films: NDArray[Any] | int) -> Vectors:
    """What the most alike of a stranger's films gains from being the best of so many."""
    return np.asarray(np.log(np.maximum(films, 1)) / 2, np.float32)


def within_patients(products: Vectors, groups: NDArray[Any]) -> Vectors:
    """The matrix F with which x.y - (k(x) F).(k(y) F) is the product of x and y after whitening.

    ``products`` are those of some films with each other, ``groups`` their patients, and k gives a
    signature's products with these films. This is Woodbury's identity.
    """
    if not len(groups):
        return np.zeros((0, 0), np.float32)
    same = groups[:, None] == groups
    centring = (np.eye(len(groups)) - (1 - SHARED) * same / same.sum(axis=1)).astype(np.float32)
    scatter = centring @ products @ centring
    ridge = max(RIDGE * products.diagonal().mean(), 1e-3)
    lower = np.linalg.cholesky(scatter + ridge * np.eye(len(groups), dtype=np.float32))
    return np.asarray(scipy.linalg.solve_triangular(lower, centring, lower=True).T, np.float32)


def fit_patients(
    signatures: Vectors,
    products: Vectors,
    owners: NDArray[np.int64],
    anatomies: Texts,
    sides: Texts,
    false_alarms: float,
) -> Fit:
    """Each fold's metric and each anatomy's limit. The first ``TEACHERS`` films teach."""
    groups = np.unique_inverse(joined(owners.astype(str), anatomies, sides)).inverse_indices
    folds, sound = folds_of(owners), np.arange(len(owners)) < TEACHERS
    _, anatomy_of, sizes = np.unique(anatomies, return_inverse=True, return_counts=True)
    plenty = sizes[anatomy_of] >= PLENTY
    fit: Fit = {"products": products[:, :TEACHERS], "owners": owners, "anatomies": anatomies}
    # A misfiled film would teach that its true patient's looks mean nothing, so a first round
    # finds such films, and the second does without them.
    for _ in range(2):
        for fold in range(FOLDS):
            rows = np.flatnonzero(sound & (folds != fold))
            rows = rows[plenty[rows] | (np.bincount(groups[rows])[groups[rows]] > 1)]
            fit[f"taught {fold}"] = rows
            fit[f"factor {fold}"] = within_patients(products[np.ix_(rows, rows)], groups[rows])
        own, misfiled = _trials(fit, signatures, products, groups, joined(anatomies, sides))
        for anatomy, scores in misfiled.items():
            sound &= (anatomies != anatomy) | ~(own < np.quantile(scores, DOUBTFUL))
    limits = {
        anatomy: _limit(anatomy, own[anatomies == anatomy], scores, false_alarms)
        for anatomy, scores in misfiled.items()
    }
    return fit | {
        "products": fit["products"].astype(np.float16),
        "judged": np.array(list(limits), str),
        "limits": np.array(list(limits.values())),
    }


def metric_of(fit: Fit, fold: int) -> FoldMetric:
    taught, factor = fit[f"taught {fold}"], fit[f"factor {fold}"]
    return FoldMetric(taught, factor, fit["products"], fit["owners"], fit["anatomies"])


def _trials(
    fit: Fit, signatures: Vectors, products: Vectors, groups: Rows, kinds: Texts
) -> tuple[Vectors, dict[str, Vectors]]:
    """Each film's likeness to its patient, or NaN, and by anatomy that of films to strangers."""
    owners, anatomies = fit["owners"], fit["anatomies"]
    own = np.full(len(owners), np.nan, np.float32)
    misfiled: dict[str, list[Vectors]] = {}
    for rows in positions(folds_of(owners)):
        metric = metric_of(fit, int(folds_of(owners[rows])[0]))
        placed = metric.place(signatures[rows], products[rows], owners[rows], anatomies[rows])
        for some in positions(kinds[rows]):
            some = some[np.isfinite(placed.deviations[some])]
            if len(some) < 2:
                continue
            some = some[np.argsort(groups[rows[some]], kind="stable")]
            likeness = placed.take(some).likeness(placed.take(some))
            np.fill_diagonal(likeness, np.nan)
            _, starts, patient = np.unique(groups[rows[some]], True, True)
            best = np.fmax.reduceat(likeness, starts, axis=1)
            theirs = patient[:, None] == np.arange(len(starts))
            best -= by_chance(np.bincount(patient) - theirs)
            own[rows[some]] = best[theirs]
            if len(others := best[~theirs]):
                misfiled.setdefault(str(anatomies[rows[some[0]]]), []).append(others)
    return own, {anatomy: np.concatenate(scores) for anatomy, scores in misfiled.items()}


def _limit(anatomy: str, own: Vectors, misfiled: Vectors, false_alarms: float) -> float:
    """The likeness to its patient below which a film is listed. NaN is a film without a mate."""
    mated = ~np.isnan(own)
    # The rate is a share of all films, though only those with a mate can be listed. Some of these
    # are as unlike their patient as strangers are, and use up half of it without being counted.
    false_alarms *= min(len(own) / max(mated.sum(), 1), 2) - 0.5
    own = own[mated]
    useful, start, usual, most = np.quantile(misfiled, [USEFUL, START, USUAL, MOST_CAUGHT])
    # Without a stated view, a patient's two films may well be a frontal and a lateral one, and it
    # takes many patients to show how often.
    if anatomy.endswith("\n") and len(own) < FEWEST_UNVIEWED:
        return -np.inf
    if len(own) < FEWEST:
        return float(start)
    # Among few films the limit is the least likeness that was seen, which the next may well miss.
    limit = -limit_for(-own, -misfiled, false_alarms) - FEWEST / 2 / len(own)
    if (weak := np.quantile(own, 0.25)) > most:
        limit += (usual - limit) * USUAL_WEIGHT / (USUAL_WEIGHT + len(own))
    # Where patients' own films are often as unlike as strangers', the pictures cannot tell.
    telling = weak > np.quantile(misfiled, DOUBTFUL)
    return float(min(limit, most)) if telling and limit >= useful else -np.inf


def _lengths(nuisance: Vectors) -> Vectors:
    return np.asarray(np.sqrt(np.maximum(1 - np.square(nuisance).sum(axis=1), 1e-4)))
