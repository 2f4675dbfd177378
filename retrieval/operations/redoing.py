"""Repeats what a restore has taken back: deletions, masks, holds and corrections."""

import json
from collections import defaultdict
from collections.abc import Iterator
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from features.imaging import UnreadableImage
from retrieval.archive import deletion_log
from retrieval.archive.changes import changing, one_writer
from retrieval.archive.deletion_log import Amendment, Deletion, Line
from retrieval.archive.erasure import hide_erased
from retrieval.archive.identity import Patient, link_patients
from retrieval.archive.images import purge_deleted
from retrieval.archive.models import Image
from retrieval.archive.tombstones import bury
from retrieval.archive.upgrade import identify, unidentified
from retrieval.operations.backups import BackupError
from retrieval.viewer.masking import BadMasks, apply_masks


def redo_deletions(log: Path) -> tuple[list[int], int]:
    """Returns the deleted images' ids, and the number of damaged lines. It is harmless twice."""
    try:
        given, damaged = deletion_log.read(log)
    except OSError as error:
        raise BackupError(f"{log} cannot be read: {error.strerror}.") from error
    if not given:
        raise BackupError(f"{log} is not a {deletion_log.NAME} of this archive.")
    lines = _merged(given)
    identify(unidentified())
    # Corrections come first, because they say whose images a patient's deletion takes.
    _amend([line for line in lines if isinstance(line, Amendment)])
    return _delete([line for line in lines if isinstance(line, Deletion)]), damaged


def _merged(given: list[Line]) -> list[Line]:
    """Adds the lines to this folder's log, and returns all of that in order of time."""
    with one_writer():
        own = deletion_log.own_file()
        lines = deletion_log.read(own)[0] if own.exists() else []
        known = set(map(json.dumps, lines))
        if new := [line for line in given if json.dumps(line) not in known]:
            deletion_log.note(new)
    return sorted(lines + new, key=lambda line: line.time)


def _images() -> Iterator[Image]:
    return Image.objects.select_related("collection").defer("metadata", "notes").iterator()


def _amend(amendments: list[Amendment]) -> None:
    by_place = defaultdict(list)
    for amendment in amendments:
        for place in amendment.places:
            by_place[place].append(amendment)
    due = []
    for image in _images() if amendments else ():
        own = [each for place in deletion_log.places_of(image) for each in by_place.get(place, ())]
        later = (each for each in own if each.time > image.created.timestamp())
        in_order = sorted(later, key=lambda each: each.time)
        if fields := {name: value for each in in_order for name, value in each.fields.items()}:
            due.append((image, fields))
    for image, fields in due:
        _apply(image, **fields)


def _apply(
    image: Image,
    masks: list[list[float]] | None = None,
    held: bool | None = None,
    patient: list[Any] | None = None,
) -> None:
    if masks is not None and masks != image.masks:
        try:
            apply_masks([image], masks)
        except (BadMasks, FileNotFoundError, UnreadableImage):
            held = True
    fields = Patient(*patient).fields(image.collection) if patient else {}
    if held is not None:
        fields["held"] = held
    if any(getattr(image, name) != value for name, value in fields.items()):
        numbers = [image.patient_number, str(fields.get("patient_number", ""))]
        with changing(image.collection) as touched:
            Image.objects.filter(pk=image.pk).update(**fields)
            touched |= {image.pk} | link_patients(image.collection, numbers)


def _delete(deletions: list[Deletion]) -> list[int]:
    """What an admin imported again after a deletion stays."""
    places = {place: deletion.time for deletion in deletions for place in deletion.places}
    patients = {deletion.patient: deletion.time for deletion in deletions if deletion.patient}
    due = []
    for image in _images():
        times = [places.get(place, 0) for place in deletion_log.places_of(image)]
        if image.created.timestamp() < max(patients.get(image.patient, 0), *times):
            due.append(image)
    with one_writer():
        for deletion in deletions:
            bury(deletion.marks, datetime.fromtimestamp(deletion.time, UTC))
        ids = hide_erased(due, None, patients.keys() & {image.patient for image in due})
    purge_deleted()
    return ids
