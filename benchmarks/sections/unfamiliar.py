"""What ``best`` marks as unfamiliar: unknown classes and slices, but few right answers."""

import csv
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np

from benchmarks.measure import Row, datasets
from features import encoder
from features.codes import parse_code
from features.engine.batch import Batch
from features.engine.executor import Answer
from features.engine.fitting import Fitter
from features.engine.memory import Collection
from features.engine.plan import Plan
from features.engine.values import Labels, Rows
from features.experiments import experiments
from features.imaging import read_reduced

FOLDS = 5
#: Of the data sets that serve only as queries, about so many films are taken.
VISITORS = 200
#: Of a body part that is left out, at most so many films of the other hospital are taken.
PER_PART = 40
#: The body parts that the data sets' labels and the anatomy of IRMA codes have in common.
PARTS = {
    **{"2": "skull", "31": "cervical spine", "32": "thoracic spine", "33": "lumbar spine"},
    **{"41": "hand", "42": "wrist", "43": "forearm", "44": "elbow", "46": "shoulder"},
    **{"5": "chest", "7": "abdomen", "8": "pelvis", "91": "feet", "92": "ankle"},
    **{"93": "lower leg", "94": "knee", "95": "thigh", "96": "hip"},
    **{"sinus": "skull", "finger": "hand", "clavicles": "shoulder"},
}
#: fracatlas names whole limbs.
LIMBS = {
    "leg": ["feet", "ankle", "lower leg", "knee", "thigh"],
    "hand": ["hand", "wrist", "forearm", "elbow"],
    "hip": ["hip", "pelvis", "thigh"],
}


class Film(NamedTuple):
    data: str
    file: Path
    labels: list[str]
    patient: str


class Trial:
    """All data sets in one store, so that each picture is encoded once."""

    def __init__(self, folder: Path) -> None:
        self.films = list(_films(folder))
        pictures = [read_reduced(film.file.read_bytes()).pixels for film in self.films]
        self.all = Collection(pictures, patients=[f"{f.data} {f.patient}" for f in self.films])
        self.plan = Plan.of(experiments()["best"]).for_size(0)

    def rows_of(self, data: str) -> Rows:
        return np.flatnonzero([film.data == data for film in self.films])

    def ask(self, references: Rows, queries: Rows) -> list[tuple[Film, str, bool]]:
        """Each query with its first category, and whether it is marked."""
        store, known = self.all.store, self.all.images.take(references)
        labels = Labels.of([self.films[row].labels for row in references])
        model = Fitter(store, known).fit(self.plan, labels)

        def read(at: int, found: Answer) -> tuple[Film, str, bool]:
            return self.films[queries[at]], found.posteriors.ranked()[0][0], found.unfamiliar

        batch = Batch(store, self.all.images.take(queries), known)
        return batch.answers(model, labels, range(len(queries)), read)


def rows(quick: bool) -> Iterator[Row]:
    if quick or not (folder := datasets()) or not encoder.available():
        return
    trial = Trial(folder)
    unifesp, by_class = trial.rows_of("unifesp"), []
    for name in sorted({label for row in unifesp for label in trial.films[row].labels}):
        has = np.array([name in trial.films[row].labels for row in unifesp])
        asked = trial.ask(unifesp[~has], unifesp[has])
        # A film with two labels may still get its other one.
        by_class.append([marked for film, first, marked in asked if first not in film.labels])
    share, mean = np.concatenate(by_class).mean(), np.mean([np.mean(c) for c in by_class if c])
    what, bar = "unifesp, each class left out: marked", "70 %, goal 90 %"
    yield Row(what, f"{share:.1%}", f"mean over classes {mean:.1%}", None, bar, share >= 0.7)
    for data, other in ("unifesp", "irma-2007"), ("irma-2007", "unifesp"):
        yield from _false_alarms(trial, data, other)
        yield _unknown_visitors(trial, data, other)


def _false_alarms(trial: Trial, data: str, other: str) -> Iterator[Row]:
    own = trial.rows_of(data)
    folds = np.unique_inverse(trial.all.images.groups[own]).inverse_indices % FOLDS
    asked = [x for fold in range(FOLDS) for x in trial.ask(own[folds != fold], own[folds == fold])]
    yield _marked(f"{data}, own films", [(first in f.labels, m) for f, first, m in asked], 0.05)
    slices = np.mean([marked for *_, marked in trial.ask(own, trial.rows_of("not-radiographs"))])
    yield Row(f"{data}: CT and MR marked", f"{slices:.1%}", bar="95 %", met=bool(slices >= 0.95))
    for visitor, bar in (other, 0.05), ("nih", 0.05), ("knees", None), ("fracatlas", None):
        asked = trial.ask(own, trial.rows_of(visitor))
        judged = [(_part(first) in map(_part, f.labels), marked) for f, first, marked in asked]
        yield _marked(f"{data}, films of {visitor}", judged, bar)


def _unknown_visitors(trial: Trial, data: str, other: str) -> Row:
    """Each body part is left out of one set, which is searched with the other's films of it."""
    own, visitors, marked = trial.rows_of(data), trial.rows_of(other), []
    parts = [set(map(_part, film.labels)) for film in trial.films]
    for part in sorted({part for row in own for part in parts[row]}):
        queries = visitors[[parts[row] == {part} for row in visitors]][:PER_PART]
        if len(queries):
            asked = trial.ask(own[[part not in parts[row] for row in own]], queries)
            marked += [mark for *_, mark in asked]
    return Row(f"{data}, each part left out: films of {other} marked", f"{np.mean(marked):.1%}")


def _marked(what: str, judged: list[tuple[bool, bool]], most: float | None) -> Row:
    right, marked = np.array(judged).T
    share = marked[right].mean()
    rest = f"{marked[~right].sum()} of {(~right).sum()} wrong ones"
    bar, met = (f"{most:.0%}", bool(share <= most)) if most else ("", True)
    return Row(f"{what}: {right.sum()} right, marked", f"{share:.1%}", rest, None, bar, met)


def _part(label: str) -> str:
    if not parse_code(label):
        return PARTS.get(label, label.partition("/")[0])
    anatomy = label.split("-")[2]
    return PARTS.get(anatomy[:2]) or PARTS.get(anatomy[0], anatomy)


def _films(folder: Path) -> Iterator[Film]:
    for file in sorted((folder / "not-radiographs").iterdir()):
        yield Film("not-radiographs", file, [], file.name)
    for data in "irma-2007", "unifesp", "nih", "knees", "fracatlas":
        files = {file.stem: file for file in (folder / data / "images").iterdir()}
        lines = (folder / data / "labels.csv").read_text().splitlines()
        if data == "irma-2007":
            table = [[name, code, name] for name, code in csv.reader(lines, delimiter=";")]
        else:
            table = list(csv.reader(lines[1:]))[
                :: 1 if data == "unifesp" else len(lines) // VISITORS
            ]
        for name, cell, patient, *_ in table:
            labels = cell.split("|")
            if data == "fracatlas":
                labels = [part for label in labels for part in LIMBS.get(label, [label])]
            yield Film(data, files[name.removesuffix(".jpg")], labels, patient)
