"""A run's samples: their guesses and neighbours, beside another run's, and their correction."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
from django.db import transaction

from features.codes import Level
from features.errors import UserError
from features.evaluation.comparison import Comparison
from features.evaluation.outcomes import NEIGHBOURS, Classes
from retrieval.accounts import audit
from retrieval.accounts.models import User
from retrieval.archive import history
from retrieval.archive.cards import Card, cards
from retrieval.archive.labels import Given, set_labels
from retrieval.archive.models import EditedImage, Source
from retrieval.core.versions import check_seen, version_of
from retrieval.evaluation import captions
from retrieval.evaluation.report import NamedClass, Report

#: A correction's note starts with this, which tells it from other changes of labels.
NOTE = "from run "


@dataclass(frozen=True)
class Guess:
    named: NamedClass
    probability: float


@dataclass(frozen=True)
class NearReference:
    id: int
    labels: list[NamedClass]
    distance: float
    relevant: bool
    #: None if it has been deleted since.
    card: Card | None


@dataclass(frozen=True)
class SampleResult:
    #: The image with the labels that it has now.
    card: Card
    #: Those that it had in the run.
    labels: list[NamedClass]
    #: At the level to which the report is folded, as is each neighbour's ``relevant``.
    right: bool
    rank: int
    guesses: list[Guess]
    code: str | None
    score: float | None
    unfamiliar: bool
    neighbours: list[NearReference]

    @property
    def seen(self) -> str:
        """The version of its present labels."""
        return version_of(_described(self.card))


def entries(
    report: Report, rows: Iterable[int], neighbours: int = NEIGHBOURS
) -> list[SampleResult]:
    """Reads the rows' images in three queries, so give it one page of rows at a time."""
    ids = {row: int(report.outcomes.samples[row]) for row in rows}
    near = report.outcomes.results["neighbours"][list(ids), :neighbours]
    shown = {*ids.values(), *report.outcomes.references[near[near >= 0]].tolist()}
    found = cards(list(shown), report.request)
    return [_entry(report, row, found, neighbours) for row, pk in ids.items() if pk in found]


def _entry(report: Report, row: int, found: dict[int, Card], count: int) -> SampleResult:
    outcomes, result = report.outcomes, report.outcomes.results[row]
    labels, neighbours = _named(report, outcomes.truth[row]), []
    fold = report.fold.class_of
    true = {fold(label.category) for label in labels}
    for reference, distance in zip(result["neighbours"][:count], result["distances"], strict=False):
        if reference >= 0:
            theirs = _named(report, outcomes.votes[reference])
            relevant = any(fold(label.category) in true for label in theirs)
            pk = int(outcomes.references[reference])
            neighbours.append(NearReference(pk, theirs, float(distance), relevant, found.get(pk)))
    guessed = zip(_named(report, result["guesses"]), result["probabilities"].tolist(), strict=False)
    return SampleResult(
        found[int(outcomes.samples[row])],
        labels,
        bool(report.confusion.actual[row] == report.confusion.predicted[row]),
        int(result["rank"]),
        [Guess(*guess) for guess in guessed],
        result["code"].decode() or None,
        None if np.isnan(result["score"]) else float(result["score"]),
        bool(result["unfamiliar"]),
        neighbours,
    )


def _named(report: Report, classes: Classes) -> list[NamedClass]:
    return [report.classes[number] for number in classes.tolist() if number >= 0]


def compare(first: Report, second: Report) -> Comparison:
    """Raises UserError unless they classified some of the same images at one level."""
    if first.level is not second.level:
        raise UserError(f"One run is at the level {first.level}, and the other at {second.level}.")
    comparison = Comparison.of(first.outcomes, second.outcomes)
    if not comparison.shared:
        raise UserError("The two runs have no sample in common.")
    return comparison


def paired_figures(first: Report, second: Report) -> list[tuple[captions.Figure, captions.Figure]]:
    theirs = {figure.key: figure for figure in captions.figures(second.run)}
    return [(ours, theirs[ours.key]) for ours in captions.figures(first.run) if ours.key in theirs]


def paired_entries(
    first: Report, second: Report, ids: list[int], neighbours: int
) -> list[tuple[SampleResult, SampleResult]]:
    ours, theirs = (
        entries(report, np.searchsorted(report.outcomes.samples, ids).tolist(), neighbours)
        for report in (first, second)
    )
    return list(zip(ours, theirs, strict=False))


@transaction.atomic
def correct(report: Report, image: int, label: str, author: User, seen: str | None = None) -> None:
    """Replace a sample's labels by one of the run's classes, as a confirmed label."""
    _check_sample(report, image)
    if report.level is not Level.LABEL:
        raise UserError("Labels are corrected from a run whose level is the whole label.")
    if label not in report.outcomes.names.tolist():
        raise UserError("The label must be one of the run's classes.")
    for card in cards([image], report.request).values():
        check_seen(seen, f"The label of image {image}", _described(card), {"The label": [label]})
    labels = {image: [Given(label, Source.CONFIRMED)]}
    set_labels(report.run.test_collection, labels, author, f"{NOTE}{report.run.pk}")
    audit.record(report.request, "correct label", image=image, run=report.run.pk)


@transaction.atomic
def undo(report: Report, image: int, author: User) -> None:
    _check_sample(report, image)
    if not (correction := standing([image]).get(image)):
        raise UserError(f"Image {image} has no correction, or was labelled again since.")
    history.undo(correction.edit, author)
    audit.record(report.request, "undo correction", image=image, run=report.run.pk)


def standing(images: Iterable[int]) -> dict[int, EditedImage]:
    """By image, the latest correction that still is its only label."""
    entries = EditedImage.objects.filter(image__in=list(images), edit__undone=False)
    return history.in_force(entries.filter(edit__note__startswith=NOTE).order_by("pk"))


def _described(card: Card) -> dict[str, list[str]]:
    return {"The label": sorted(label.text for label in card.voting)}


def _check_sample(report: Report, image: int) -> None:
    if image not in report.outcomes.samples.tolist():
        raise UserError(f"Image {image} is not a sample of run {report.run.pk}.")
