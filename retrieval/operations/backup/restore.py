"""Restores a backup, and repeats the deletions, masks, holds and corrections since.

From the first change until the later deletions are redone, ``state`` keeps IRMA closed.
"""

import json
import os
import shutil
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path
from typing import Any
from zipfile import BadZipFile, ZipFile

from django.conf import settings
from django.contrib.sessions.models import Session
from django.db import DEFAULT_DB_ALIAS, DatabaseError, OperationalError, connection

from features.engine.executor import StepFailed
from features.imaging import UnreadableImage
from retrieval.accounts import audit
from retrieval.accounts.models import Token
from retrieval.archive import deletion_log
from retrieval.archive.changes import changing, one_writer
from retrieval.archive.deletion import bury, hide_erased
from retrieval.archive.deletion_log import Amendment, Deletion, Line
from retrieval.archive.identity import Patient, link_patients
from retrieval.archive.images import purge_deleted
from retrieval.archive.models import Collection, Image
from retrieval.archive.upgrade import identify, unidentified
from retrieval.jobs.leases import release
from retrieval.jobs.models import Job, State
from retrieval.operations.backup import snapshots, state
from retrieval.operations.backup.archive import (
    DATABASE,
    FILES,
    KEYS,
    BackupError,
    opened_backup,
    orphans,
    stored_names,
)
from retrieval.operations.backup.state import ADVICE, RestoreStep
from retrieval.operations.models import Worker
from retrieval.pipeline.models import Network, ResultMatrix
from retrieval.pipeline.redraw import set_mirrored
from retrieval.pipeline.runner import Progress, no_progress
from retrieval.review.quality.filing import with_facts
from retrieval.search.viewer.masks import BadMasks, apply_masks

#: Inside the storage, so that its files move into place without being copied.
STAGING = ".restoring"


def restore(source: Path, progress: Progress = no_progress) -> dict[str, int]:
    """The first half of a restore, which can be repeated until ``complete_restore`` is done."""
    staging = settings.MEDIA_ROOT / STAGING
    shutil.rmtree(staging, ignore_errors=True)
    occupied = Collection.objects.exists() or Network.objects.exists() or any(stored_names())
    if occupied and not state.owns_database():
        raise BackupError(
            "This data folder or its database holds an archive already. Restore into an empty one."
        )
    try:
        settings.MEDIA_ROOT.mkdir(mode=0o700, exist_ok=True)
        staging.mkdir(mode=0o700)
        with opened_backup(source) as archive:
            _unpack(archive, staging, progress)
        progress(0, 0, "Loading the database")
        if not snapshots.upgrade(staging / DATABASE):
            raise BackupError(f"{source} is from a later release of IRMA. Upgrade first.")
        _end_logins(staging / DATABASE)
        state.enter(RestoreStep.LOADING)
        snapshots.load(staging / DATABASE)
        _move_into_place(staging)
    except (OSError, DatabaseError) as error:
        reason = error.strerror if isinstance(error, OSError) else error
        raise BackupError(f"{source} could not be restored: {reason}.") from error
    finally:
        shutil.rmtree(staging, ignore_errors=True)
    _drop_transient_state()
    audit.record(None, "restore")
    state.enter(RestoreStep.AWAITING_LOG)
    return {"images": Image.objects.count(), "collections": Collection.objects.count()}


def complete_restore(later_log: Path | None) -> list[int]:
    """Redoes what the log lists, and then lets IRMA start. Returns the ids of deleted images.

    ``later_log`` is None if the admin has said that there is none.
    """
    waiting = state.current() is RestoreStep.AWAITING_LOG
    advice = f"\n{ADVICE[RestoreStep.AWAITING_LOG]}" if waiting else ""
    try:
        deleted, damaged = redo_deletions(later_log) if later_log else ([], 0)
    except BackupError as error:
        raise BackupError(f"{error}{advice}") from error
    if waiting:
        # The folder's own log, if it has one, may also be later than the backup's database.
        with suppress(BackupError):
            deleted += redo_deletions(deletion_log.own_file())[0]
    if damaged:
        going_on = (
            " Give an intact copy to irma redo_deletions, or go on without those lines by running "
            "irma restore --no-later-log."
        )
        raise BackupError(
            f"Images deleted: {len(deleted):,}. Damaged lines in {later_log}, which were left out: "
            f"{damaged:,}.{going_on if waiting else ''}"
        )
    state.complete()
    return sorted(deleted)


def check_alone() -> None:
    """A running server would go on with the keys that a restore replaces."""
    with connection.cursor() as cursor:
        if connection.vendor == "postgresql":
            cursor.execute(
                "SELECT count(*) FROM pg_stat_activity WHERE datname = current_database() "
                "AND usename = current_user AND backend_type = 'client backend'"
            )
            alone = cursor.fetchone()[0] == 1
        else:
            try:  # SQLite leaves its write-ahead log only if nobody else has it open.
                cursor.execute("PRAGMA journal_mode=DELETE")
                alone = True
            except OperationalError:
                alone = False
    if not alone:
        raise BackupError("The database is in use. Stop the server and its workers first.")


def _unpack(archive: ZipFile, staging: Path, progress: Progress) -> None:
    members, mask = archive.infolist(), os.umask(0o077)
    try:
        for done, member in enumerate(members):
            progress(done, len(members), "Unpacking")
            if member.compress_type:
                raise BadZipFile
            archive.extract(member, staging)  # It keeps any name inside the folder.
    finally:
        os.umask(mask)


def _end_logins(snapshot: Path) -> None:
    """A backup cannot know which of its tokens and sessions have been ended since."""
    with snapshots.opened(snapshot, DEFAULT_DB_ALIAS):
        Token.objects.all().delete()
        Session.objects.all().delete()


def _move_into_place(staging: Path) -> None:
    with suppress(FileNotFoundError):  # A log that is here already may know of later deletions.
        deletion_log.append((staging / deletion_log.NAME).read_bytes())
    for name in KEYS:
        shutil.move(staging / name, settings.IRMA_DATA_DIR / name)
    for folder in (staging / FILES).glob("*"):
        shutil.rmtree(settings.MEDIA_ROOT / folder.name, ignore_errors=True)
        folder.rename(settings.MEDIA_ROOT / folder.name)


def _drop_transient_state() -> None:
    """Drops what was under way when the backup was taken, and the rows of what it left out."""
    release(Job.objects.filter(state=State.RUNNING), State.QUEUED)
    Worker.objects.all().delete()
    ResultMatrix.objects.exclude(context=None).only("key").delete()
    for name in orphans():
        (settings.MEDIA_ROOT / name).unlink()


def redo_deletions(log: Path) -> tuple[list[int], int]:
    """Returns the deleted images' ids, and the number of damaged lines. It may run twice."""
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
    former: list[str] | None = None,
    mirrored: bool | None = None,
    facts: dict[str, str] | None = None,
    **fields: Any,
) -> None:
    try:
        if mirrored is not None:
            set_mirrored(image, mirrored)
        if masks is not None and masks != image.masks:
            apply_masks([image], masks)
    except (BadMasks, StepFailed, FileNotFoundError, UnreadableImage):
        held = True
    if patient:
        fields |= Patient(*patient).fields(image.collection)
    if facts:
        fields["metadata"] = with_facts(image.metadata, facts)
    if former:
        fields["former"] = sorted({*image.former, *former})
    if held is not None:
        fields["held"] = held
    if any(getattr(image, name) != value for name, value in fields.items()):
        numbers = [image.patient_number, str(fields.get("patient_number", ""))]
        with changing(image.collection) as touched:
            Image.objects.filter(pk=image.pk).update(**fields)
            touched |= {image.pk} | link_patients(image.collection, numbers)


def _delete(deletions: list[Deletion]) -> list[int]:
    """An image that an admin imported again after its deletion is kept."""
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
