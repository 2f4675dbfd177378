"""Fits the checks to a collection."""

from functools import partial

import numpy as np
from numpy.typing import NDArray

from features.descriptors.embedding import token_whitening
from features.engine.types import Fit
from features.engine.values import Rows, Sample
from features.groups.space import Vectors, positions, spaced
from features.quality import patients, votes
from features.quality.checks import FOREIGN, Checks, FilmBatch
from features.quality.films import (
    Films,
    Progress,
    folds_of,
    named,
    part_of,
    shuffled,
    silent,
)
from features.quality.network import PATCHES, TOKENS
from features.quality.signatures import patch_words, patient_signature
from features.quality.upright import Upright, fit_upright

#: Raise it whenever a stored fit would be read differently.
VERSION = 6
#: A fit sees this many films, and learns nothing from fewer than that.
MEMBERS, FEWEST = 2048, 16
#: A patient gives at most this many of the films that teach the same-patient distance.
EACH = 12
#: The mirror images that a fit encodes, and the films that an anatomy needs to get some.
COPIES, FEWEST_COPIES = 480, 12
#: A limit aims at this share of the false alarms that are allowed, as it is only an estimate.
AIM = 0.5


def fit_checks(films: Films, *, false_alarms: float = 0.01, progress: Progress = silent) -> Fit:
    """Fits each check so that it lists about ``false_alarms`` of the sound films, or fewer."""
    rows = _sample(films)
    fit = fit_upright(films, rows, false_alarms)
    if not films.encoded or len(rows) < FEWEST:
        return fit
    progress(0, 1, "Learning the collection's films")
    false_alarms *= AIM
    upright = Upright(films, fit)
    stack = upright.stack(rows)
    # What is no radiograph teaches nothing.
    kept = upright.strangeness(stack[TOKENS], folds_of(films.owners(rows))) <= FOREIGN
    rows = rows[kept]
    stack = {name: values[kept] for name, values in stack.items()}
    owners, (parts, views, sides) = films.owners(rows), films.stated(rows)
    fit |= named("words", patch_words(Sample(stack[PATCHES])))
    fit |= named("whitening", token_whitening(Sample(stack[TOKENS])))
    # The batch reads each part of the fit only when it needs it, and so the fit grows in place.
    seen = FilmBatch(stack, owners, parts, views, sides, Checks(fit))
    fit |= {"signatures": _rounded(seen.signatures), "looks": _rounded(seen.looks)}
    fit["count"] = np.array(len(films))
    folds, kernel = seen.folds, seen.kernel
    fit |= named("parts", votes.fit_classes(kernel, parts, folds, votes.PART_MARGIN, false_alarms))
    fit["viewed"] = np.unique(parts[views != ""])
    for at, part in enumerate(fit["viewed"]):
        stated = np.where(parts == part, views, "")
        found = votes.fit_classes(kernel, stated, folds, votes.VIEW_MARGIN, false_alarms)
        fit |= named(f"views {at}", found)
    found = patients.fit_patients(
        seen.signatures, seen.products, owners, seen.anatomies, sides, false_alarms
    )
    return (
        fit
        | named("patients", found)
        | _fit_mirrors(fit, upright, rows, seen, false_alarms, progress)
    )


def _sample(films: Films) -> Rows:
    """The rows that a fit sees. Those with another film of their patient come first."""
    owners = films.owners(np.arange(len(films)))
    groups = positions(shuffled(owners))
    mates = [own[:EACH] for own in groups if len(own) > 1 and owners[own[0]] >= 0]
    first = np.concatenate([np.zeros(0, np.intp), *mates])[: patients.TEACHERS]
    rest = np.setdiff1d(np.arange(len(films)), first)
    return np.append(first, spaced(rest, MEMBERS - len(first)))


def _fit_mirrors(
    fit: Fit, upright: Upright, rows: Rows, seen: FilmBatch, false_alarms: float, progress: Progress
) -> Fit:
    groups = [own for own in positions(seen.handed) if len(own) >= FEWEST_COPIES]
    members = sum(map(len, groups))
    chosen = [
        spaced(np.arange(len(own)), max(FEWEST_COPIES, COPIES * len(own) // members))
        for own in groups
    ]
    total, done = sum(map(len, chosen)), 0
    handed: list[str] = []
    found: Fit = {}
    signature = partial(patient_signature, words=part_of(fit, "words"))
    for own, some in zip(groups, chosen, strict=True):
        copied, copies = [], []
        for at in some:
            progress(done := done + 1, total, "Learning what is mirrored")
            row = int(rows[own[at]])
            if features := upright.mirrored(row, upright.films.picture(row)):
                copied.append(at)
                copies.append(signature(features[PATCHES]))
        if len(copied) < FEWEST_COPIES:
            continue
        inputs = seen.signatures[own], seen.folds[own], np.array(copied), np.array(copies)
        if mirror := votes.fit_mirror(*inputs, false_alarms):
            found |= named(f"mirror {len(handed)}", mirror | {"rows": own})
            handed.append(seen.handed[own[0]])
    return found | {"handed": np.array(handed, str)}


def _rounded(vectors: Vectors) -> NDArray[np.int8]:
    greatest = np.abs(vectors).max(axis=1, keepdims=True)
    return np.asarray(np.rint(vectors * (127 / np.maximum(greatest, 1e-9))), np.int8)
