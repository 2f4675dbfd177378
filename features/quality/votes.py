"""Whether a picture agrees with its body part and its view, and whether it is mirrored.

Each is a ridge regression with a model for each fold of patients.
"""

import numpy as np
import scipy  # It loads a subpackage at its first use, which spares the commands that need none.
from numpy.typing import NDArray

from features.engine.types import Fit
from features.engine.values import Labels, Rows
from features.groups.space import Vectors, positions
from features.imaging.facts import narrowest_view
from features.quality.films import FOLDS, Texts
from features.quality.limits import limit_for

RIDGE = 0.1
#: A class with fewer films in the other folds is too little known to say that a film is not of it.
FEWEST = 6
#: Another class must beat the stated one by this much of a vote, whatever the limit.
PART_MARGIN, VIEW_MARGIN = 0.6, 0.1
#: The least limit for mirroring: the first among fewer than ``MANY`` films, else the second.
MIRROR_MARGINS, MANY = (0.1, -0.15), 200
#: An anatomy has a usual handedness if this share of its films is told from its mirror image.
HANDED = 0.85
#: A film with a lower score plainly lies the usual way. Of this many like films, that share must.
PLAIN, ALIKE, PLAIN_SHARE = -0.4, 24, 0.3


def dual_weights(kernel: Vectors, targets: Vectors, folds: Rows, ridge: float = RIDGE) -> Vectors:
    """Folds x films x targets: the regression without each fold, whose films weigh 0."""
    weights = np.zeros((FOLDS, *targets.shape), np.float32)
    for fold in range(FOLDS):
        if len(rows := np.flatnonzero(folds != fold)):
            system = kernel[np.ix_(rows, rows)] + ridge * np.eye(len(rows), dtype=np.float32)
            weights[fold, rows] = scipy.linalg.solve(
                system, targets[rows], assume_a="pos", check_finite=False
            )
    return weights


def by_fold(values: Vectors, weights: Vectors, folds: Rows) -> Vectors:
    """Each row times the weights of its fold."""
    found = np.zeros((len(values), *weights.shape[2:]), np.float32)
    for rows in positions(folds):
        found[rows] = values[rows] @ weights[folds[rows[0]]]
    return found


def fit_classes(
    kernel: Vectors, stated: Texts, folds: Rows, margin: float, false_alarms: float
) -> Fit:
    """Learns the classes that are stated, several of them joined by "|", and a limit."""
    labels = Labels.of([text.split("|") if text else [] for text in stated])
    rows = np.flatnonzero(labels.labelled)
    if len(labels.names) < 2:
        return {}
    targets = (labels.votes(rows) > 0).astype(np.float32)
    counts = np.array([targets[folds[rows] != fold].sum(axis=0) for fold in range(FOLDS)])
    fit: Fit = {"names": np.array(labels.names), "known": counts >= FEWEST}
    # The second round does without the films that the first finds to be labelled wrongly.
    for _ in range(2):
        weights = dual_weights(kernel[np.ix_(rows, rows)], targets, folds[rows])
        fit |= {"rows": rows, "weights": weights}
        scores, _ = disagreements(fit, kernel, stated, folds)
        if (sound := ~(scores[rows] > margin)).all():
            break
        rows, targets = rows[sound], targets[sound]
    swapped = np.random.default_rng(0).permutation(stated)
    errors, _ = disagreements(fit, kernel, np.where(swapped == stated, "", swapped), folds)
    scores, errors = scores[~np.isnan(scores)], errors[~np.isnan(errors)]
    if not len(scores) or not len(errors):
        return {}
    return fit | {"limit": np.array(max(margin, limit_for(scores, errors, false_alarms)))}


def disagreements(fit: Fit, kernel: Vectors, stated: Texts, folds: Rows) -> tuple[Vectors, Texts]:
    """The best other class's lead over the stated ones, or NaN, and that class.

    ``kernel`` holds each film's likeness to those of the fit.
    """
    names = fit["names"].tolist()
    votes = by_fold(kernel[:, fit["rows"]], fit["weights"], folds)
    leads, best = np.full(len(stated), np.nan, np.float32), votes.argmax(axis=1)
    for rows in positions(stated):
        own = str(stated[rows[0]]).split("|")
        if not set(own) <= set(names):
            continue
        # "Frontal" and "AP" do not contradict each other.
        agrees = np.array([any(narrowest_view([name, each]) for each in own) for name in names])
        others = np.where(agrees, -np.inf, votes[rows])
        known = fit["known"][folds[rows]][:, np.isin(names, own)].all(axis=1) & ~agrees.all()
        lead = others.max(axis=1) - votes[rows][:, agrees].max(axis=1)
        leads[rows], best[rows] = np.where(known, lead, np.nan), others.argmax(axis=1)
    return leads, fit["names"][best]


def fit_mirror(
    signatures: Vectors, folds: Rows, copied: Rows, copies: Vectors, false_alarms: float
) -> Fit:
    """Tells one anatomy's films from their mirror images, or is empty if both ways are usual.

    ``copies`` are the signatures of the mirror images of the rows ``copied``.
    """
    points, both = np.concatenate([signatures[copied], copies]), np.tile(folds[copied], 2)
    targets = np.repeat(np.array([-1, 1], np.float32), len(copied))[:, None]
    kernel, taught = points @ points.T + 1, np.arange(len(points))
    # The second round does without the films that the first finds to be mirrored already.
    for _ in range(2):
        dual = dual_weights(kernel[np.ix_(taught, taught)], targets[taught], both[taught])[..., 0]
        fit: Fit = {"weights": dual @ points[taught], "bias": dual.sum(axis=1)}
        scores = mirror_scores(fit, signatures, folds)
        errors = mirror_scores(fit, copies, folds[copied])
        if (scores[copied] < errors).mean() < HANDED:
            return {}
        taught = np.flatnonzero(np.tile(scores[copied] < errors, 2))
    limit = limit_for(scores, errors[scores[copied] < errors], false_alarms)
    least = MIRROR_MARGINS[0] if len(scores) < MANY else MIRROR_MARGINS[1]
    return fit | {"limit": np.array(max(least, limit)), "plain": scores < PLAIN}


def has_usual_way(fit: Fit, kernel: Vectors) -> NDArray[np.bool_]:
    """Whether enough films like each one plainly lie the usual way, as lateral chests do not.

    ``kernel`` holds each film's likeness to those that ``fit_mirror`` was given.
    """
    return np.asarray(fit["plain"][np.argsort(-kernel)[:, :ALIKE]].mean(axis=1) >= PLAIN_SHARE)


def mirror_scores(fit: Fit, signatures: Vectors, folds: Rows) -> Vectors:
    """About 1 for a mirrored film and -1 for another."""
    return np.asarray(by_fold(signatures, fit["weights"], folds) + fit["bias"][folds])
