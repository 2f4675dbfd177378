"""Hands out a stored ZIP, and removes it when it expires or shows what it no longer may."""

from typing import Any

from django.db.models import F, Q, QuerySet
from django.db.models.signals import post_save
from django.dispatch import receiver
from django.http import FileResponse

from features.errors import UserError
from retrieval.archive.identity import LOOKUPS
from retrieval.archive.models import Change
from retrieval.cases.models import Cohort, CohortImage, cohort_folder
from retrieval.core.batching import chunks

WITHDRAWN = "One of its images has been deleted, held, masked, flipped or replaced."


class NoFile(UserError):
    status = 409


def download(cohort: Cohort) -> FileResponse:
    """The caller has checked who asks."""
    if cohort.size is not None and not is_intact(cohort):
        _withdraw(Cohort.objects.filter(pk=cohort.pk))
        cohort.withdrawn = True
    if cohort.withdrawn:
        raise NoFile(f"This export is withdrawn. {WITHDRAWN}")
    try:
        file = cohort.path.open("rb")
    except FileNotFoundError:
        raise NoFile("This export has no file. See whether its job is done.") from None
    response = FileResponse(file, as_attachment=True, filename=f"cohort-{cohort.pk}.zip")
    response["Cache-Control"] = "no-store"
    return response


def is_intact(cohort: Cohort) -> bool:
    """Whether all of its images are still open, and look as they did when they were exported."""
    return cohort.members.exclude(_outdated()).count() == cohort.images


def remove_files(cohort: Cohort) -> None:
    """The ZIP, and any draft of it."""
    for path in cohort_folder().glob(f"{cohort.key}.*"):
        path.unlink(missing_ok=True)


def delete(cohort: Cohort) -> None:
    """A job that is still writing it fails."""
    remove_files(cohort)
    cohort.delete()


def delete_expired() -> None:
    """A chore. It also removes the files that a restore or a crash has left without a row."""
    paths = list(cohort_folder().glob("*"))
    for cohort in Cohort.objects.exclude(pk__in=Cohort.objects.current()):
        delete(cohort)
    kept = set(map(str, Cohort.objects.filter(withdrawn=False).values_list("key", flat=True)))
    for path in paths:
        if path.name.partition(".")[0] not in kept:
            path.unlink(missing_ok=True)


@receiver(post_save, sender=Change)
def withdraw_outdated(instance: Change, **_: Any) -> None:
    """Every deletion, hold and mask enters the change log, in the transaction that makes it."""
    if any(cohort_folder().glob("*")):
        for ids in chunks(instance.images, LOOKUPS):
            members = CohortImage.objects.filter(_outdated(), image__in=ids)
            _withdraw(Cohort.objects.filter(pk__in=members.values("cohort"), withdrawn=False))


def _outdated() -> Q:
    # A deleted image is held too.
    return Q(image__held=True) | ~Q(digest=F("image__digest"))


def _withdraw(cohorts: QuerySet[Cohort]) -> None:
    for cohort in cohorts:
        # A job that has not begun will leave the image out, or draw it with its new masks.
        if any(cohort_folder().glob(f"{cohort.key}.*")):
            Cohort.objects.filter(pk=cohort.pk).update(withdrawn=True)
            remove_files(cohort)
