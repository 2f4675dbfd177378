"""Corrects a sample's label from a report, and takes that back."""

from collections.abc import Iterable

from django.db import transaction

from features.codes import Level
from retrieval.accounts import audit
from retrieval.accounts.models import User
from retrieval.archive import history
from retrieval.archive.labels import Given, set_labels
from retrieval.archive.models import EditedImage, Source
from retrieval.evaluation.report import Report
from retrieval.evaluation.trial import Refused

#: How the note starts that tells a correction from the other changes of labels.
NOTE = "from run "


@transaction.atomic
def correct(report: Report, image: int, label: str, author: User) -> None:
    """Replace a sample's labels by one of the run's classes, as a confirmed label."""
    _check_sample(report, image)
    if report.level is not Level.LABEL:
        raise Refused("Labels are corrected from a run at the level label.")
    if label not in report.outcomes.names.tolist():
        raise Refused("The label must be one of the run's classes.")
    labels = {image: [Given(label, Source.CONFIRMED)]}
    set_labels(report.run.test_collection, labels, author, f"{NOTE}{report.run.pk}")
    audit.record(report.request, "correct label", image=image, run=report.run.pk)


@transaction.atomic
def undo(report: Report, image: int, author: User) -> None:
    _check_sample(report, image)
    if not (correction := standing([image]).get(image)):
        raise Refused(f"Image {image} has no correction, or was labelled again since.")
    history.undo(correction.edit, author)
    audit.record(report.request, "undo correction", image=image, run=report.run.pk)


def standing(images: Iterable[int]) -> dict[int, EditedImage]:
    """By image, the latest correction that still is its only label."""
    entries = EditedImage.objects.filter(image__in=list(images), edit__undone=False)
    return history.in_force(entries.filter(edit__note__startswith=NOTE).order_by("pk"))


def _check_sample(report: Report, image: int) -> None:
    if image not in report.outcomes.samples.tolist():
        raise Refused(f"Image {image} is not a sample of run {report.run.pk}.")
