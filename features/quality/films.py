"""What the checks are given, and what they answer."""

import zlib
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from enum import StrEnum
from typing import Any

import numpy as np
from numpy.typing import NDArray

from features.encoder.registry import DEFAULT
from features.engine.executor import extract
from features.engine.network import ROOT
from features.engine.types import Fit, Picture
from features.engine.values import References, Rows
from features.quality.network import ICON, STORED, TOKENS, quality_plan

#: Patients are divided into this many folds. A film is judged by a fit to the other folds.
FOLDS = 5

Progress = Callable[[int, int, str], None]
#: The stored features of some films, with a row for each.
Stack = dict[str, NDArray[Any]]
Texts = NDArray[np.str_]


class SuspicionKind(StrEnum):
    WRONG_PATIENT = "wrong-patient"
    MIRRORED = "mirrored"
    WRONG_VIEW = "wrong-view"
    WRONG_BODY_PART = "wrong-body-part"
    DUPLICATE = "duplicate"
    NOT_A_RADIOGRAPH = "not-a-radiograph"


@dataclass(frozen=True)
class Suspicion:
    row: int
    kind: SuspicionKind
    #: The higher, the surer. Only scores of one kind can be compared.
    score: float
    #: The film that a duplicate copies, or that a misfiled film probably belongs with.
    other: int | None = None
    #: For a misfiled film, the film of its stated patient that is most like it.
    against: int | None = None
    #: The view or the body part that the picture seems to show.
    suggestion: str = ""


@dataclass(frozen=True, eq=False)
class Films:
    """Some images of a collection, in the order of their arrival, with what is stated of them."""

    #: By the names in ``STORED``.
    features: Mapping[str, References[Any]]
    #: A number for each patient, the same in a fit and in later checks, or -1.
    patients: NDArray[np.int64]
    #: The body parts, without the view.
    parts: Sequence[tuple[str, ...]]
    views: Sequence[str]
    sides: Sequence[str]
    #: Each gives a row's picture, unless that is lost.
    picture: Callable[[int], Picture | None]
    thumbnail: Callable[[int], Picture | None]
    encoder: str = DEFAULT
    sexes: Sequence[str] = ()
    #: Width times height. Of two copies the smaller is listed, or else the later.
    pixels: Sequence[int] = ()

    def __len__(self) -> int:
        return len(self.patients)

    @property
    def encoded(self) -> bool:
        return TOKENS in self.features

    def stack(self, rows: Rows) -> Stack:
        return {name: self.features[name][rows] for name in STORED if name in self.features}

    def features_of(self, picture: Picture) -> dict[str, NDArray[Any]]:
        """What would be stored of another picture."""
        plan = quality_plan(self.encoder if self.encoded else None)
        names = [name for name in STORED if name in plan.steps]
        found = extract(plan, names, {ROOT: picture})
        return {name: found[name] for name in names}

    def owners(self, rows: Rows) -> NDArray[np.int64]:
        """Each row's patient. A film without one counts as a patient of its own, below 0."""
        owners = np.array(self.patients[rows], np.int64)
        for at in np.flatnonzero(owners < 0):
            owners[at] = -1 - zlib.crc32(self.features[ICON][rows[at]].tobytes())
        return owners

    def stated(self, rows: Rows) -> tuple[Texts, Texts, Texts]:
        """The rows' body parts, joined by "|", their views and their sides."""
        parts = ["|".join(sorted(self.parts[row])) for row in rows]
        views, sides = ([facts[row] for row in rows] for facts in (self.views, self.sides))
        return np.array(parts, str), np.array(views, str), np.array(sides, str)


def silent(done: int, total: int, stage: str) -> None:
    """The progress that is reported to nobody."""


def shuffled(owners: NDArray[np.int64]) -> NDArray[np.uint64]:
    """A fixed, random-looking number for each patient."""
    mixed = owners.astype(np.uint64) * np.uint64(0x9E3779B97F4A7C15)
    return (mixed ^ mixed >> np.uint64(29)) * np.uint64(0xBF58476D1CE4E5B9) >> np.uint64(32)


def folds_of(owners: NDArray[np.int64]) -> Rows:
    return (shuffled(owners) % FOLDS).astype(np.intp)


def joined(*columns: Texts) -> Texts:
    """A key for each row that is the same where all the columns are."""
    return np.array(["\n".join(row) for row in zip(*columns, strict=True)], str)


def named(name: str, fit: Fit) -> Fit:
    """A fit as a part of a larger one."""
    return {f"{name}: {key}": value for key, value in fit.items()}


def part_of(fit: Fit, name: str) -> Fit:
    start = f"{name}: "
    return {key.removeprefix(start): value for key, value in fit.items() if key.startswith(start)}
