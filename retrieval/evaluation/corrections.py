"""Corrects a sample's label from a report, and takes that back."""

from collections.abc import Iterable

from django.db import transaction

from features.codes import Level
from retrieval.accounts import audit
from retrieval.accounts.models import User
from retrieval.archive.categories import key_of
from retrieval.archive.labels import Given, labels_of, set_labels
from retrieval.archive.models import Source
from retrieval.evaluation.models import Correction
from retrieval.evaluation.report import Report
from retrieval.evaluation.trial import Refused


@transaction.atomic
def correct(report: Report, image: int, label: str, author: User) -> None:
    """Replace a sample's labels by one of the run's classes, as a confirmed label."""
    _check_sample(report, image)
    if report.level is not Level.LABEL:
        raise Refused("Labels are corrected from a run at the level label.")
    if label not in report.outcomes.names.tolist():
        raise Refused("The label must be one of the run's classes.")
    earlier = standing([image]).get(image)
    before = earlier.before if earlier else labels_of([image])[image]
    fields = {"before": before, "label": label, "author": author}
    Correction.objects.update_or_create(defaults=fields, image_id=image)
    labels = {image: [Given(label, Source.CONFIRMED)]}
    set_labels(report.run.test_collection, labels, author, f"from run {report.run.pk}")
    audit.record(report.request, "correct label", image=image, run=report.run.pk)


@transaction.atomic
def undo(report: Report, image: int, author: User) -> None:
    _check_sample(report, image)
    if not (correction := standing([image]).get(image)):
        raise Refused(f"Image {image} has no correction, or was labelled again since.")
    labels = {image: [Given(*label) for label in correction.before]}
    set_labels(report.run.test_collection, labels, author, f"undone in run {report.run.pk}")
    correction.delete()
    audit.record(report.request, "undo correction", image=image, run=report.run.pk)


def standing(images: Iterable[int]) -> dict[int, Correction]:
    """By image, the corrections that still are its only label."""
    corrections = {c.image_id: c for c in Correction.objects.filter(image__in=list(images))}
    labels = labels_of(corrections)
    return {
        image: correction
        for image, correction in corrections.items()
        if [(key_of(given.text), given.source) for given in labels[image]]
        == [(key_of(correction.label), Source.CONFIRMED)]
    }


def _check_sample(report: Report, image: int) -> None:
    if image not in report.outcomes.samples.tolist():
        raise Refused(f"Image {image} is not a sample of run {report.run.pk}.")
