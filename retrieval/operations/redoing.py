"""Deletes again what a restore has brought back."""

from pathlib import Path

from retrieval.archive import deletion_log
from retrieval.archive.changes import one_writer
from retrieval.archive.erasure import erase_images
from retrieval.archive.models import Image
from retrieval.archive.tombstones import bury
from retrieval.operations.backups import BackupError


def redo_deletions(log: Path) -> tuple[list[int], int]:
    """Returns the ids of the images, and the number of damaged lines. It is harmless twice."""
    try:
        deletions, damaged = deletion_log.read(log)
    except OSError as error:
        raise BackupError(f"{log} cannot be read: {error.strerror}.") from error
    if not deletions:
        raise BackupError(f"{log} is not a {deletion_log.NAME} of this archive.")
    with one_writer():
        if log.resolve() != deletion_log.own_file():
            deletion_log.note(deletions)
        bury(mark for deletion in deletions for mark in deletion.marks)
    deletions.sort()
    places = {place: deletion.time for deletion in deletions for place in deletion.places}
    patients = {deletion.patient: deletion.time for deletion in deletions if deletion.patient}
    of_patients: dict[str, list[int]] = {}
    others = []
    images = Image.objects.select_related("collection").defer("metadata", "notes", "masks")
    for image in images.iterator():
        created = image.created.timestamp()
        if created < patients.get(image.patient, 0):
            of_patients.setdefault(image.patient, []).append(image.pk)
        elif created < places.get(deletion_log.place_of(image), 0):
            others.append(image.pk)
    deleted = []
    for patient, ids in [*of_patients.items(), ("", others)]:
        when = patients.get(patient, 0)
        deleted += erase_images(Image.objects.filter(pk__in=ids), None, patient, when)
    return sorted(deleted), damaged
