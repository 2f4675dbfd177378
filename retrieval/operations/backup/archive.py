"""Writes and opens a backup: a ZIP of the data folder at one moment, without its caches."""

import hashlib
import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from zipfile import BadZipFile, ZipFile

from django.conf import settings
from django.db import DatabaseError

from features.errors import UserError
from retrieval.accounts.models import User
from retrieval.archive import deletion_log
from retrieval.archive.files import is_intact, note_damage, original_name, thumbnail_name
from retrieval.archive.models import Collection, Image
from retrieval.operations.backup import snapshots
from retrieval.pipeline.models import Network, ResultMatrix
from retrieval.pipeline.runner import Progress, no_progress

MARK = b"IRMA backup, format 1"
DATABASE = "irma.sqlite3"
PATIENT_KEY = "patient.key"
KEYS = "secret.key", PATIENT_KEY
FILES = "files/"
WRONG_DATABASE = (
    "database has no collection, but the data folder has originals. Check DATABASE_URL, "
    "or clear files/originals if they are not wanted"
)


class BackupError(UserError):
    """A backup cannot be written, read or restored."""


def write_backup(target: Path, progress: Progress = no_progress) -> dict[str, int]:
    """``target`` appears whole or not at all. Returns counts.

    Among them, ``missing`` is the images whose stored original is absent or damaged.
    """
    if database_is_wrong():
        raise BackupError(f"The {WRONG_DATABASE}.")
    if not any(model.objects.exists() for model in (Collection, User, Network)):
        raise BackupError(
            f"There is no archive in {settings.IRMA_DATA_DIR}: it has no user and no collection. "
            "Check IRMA_DATA_DIR and DATABASE_URL."
        )
    if target.exists():
        _check_replaceable(target)
    if target.resolve().is_relative_to(settings.MEDIA_ROOT):
        raise BackupError("A backup cannot be kept among the files that it copies.")
    try:
        target.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(prefix=".irma-backup-", dir=target.parent) as scratch:
            draft = Path(scratch, "draft")
            draft.touch(0o600)
            with draft.open("wb") as file:
                with ZipFile(file, "w") as archive:
                    counts = _fill(archive, Path(scratch, DATABASE), target, progress)
                file.flush()
                os.fsync(file.fileno())
            draft.replace(target)
    except (OSError, DatabaseError) as error:
        reason = error.strerror if isinstance(error, OSError) else error
        raise BackupError(f"The backup {target} could not be written: {reason}.") from error
    return counts | {"bytes": target.stat().st_size}


@contextmanager
def opened_backup(source: Path) -> Iterator[ZipFile]:
    """Reading a member to its end checks its checksum."""
    try:
        file = source.open("rb")
    except OSError as error:
        raise BackupError(f"{source} cannot be read: {error.strerror}.") from error
    try:
        with file, ZipFile(file) as archive:
            if archive.comment != MARK or not {DATABASE, *KEYS} <= set(archive.namelist()):
                raise BadZipFile
            yield archive
    # zipfile has no one exception for a header that is garbled.
    except (BadZipFile, EOFError, RuntimeError, ValueError) as error:
        raise BackupError(f"{source} is damaged, or is not a backup of IRMA.") from error


def orphans() -> set[str]:
    """The stored files that no row names."""
    names = {
        name for kind in ("originals", "thumbnails", "matrices") for name in stored_names(kind)
    }
    for checksum, digest in Image.objects.values_list("checksum", "digest").iterator():
        names -= {original_name(checksum), thumbnail_name(digest)}
    return names - {matrix.file_name for matrix in ResultMatrix.objects.only("key")}


def stored_names(folder: str = "") -> Iterator[str]:
    """The name of each file in the storage, or in one of its folders."""
    root = str(settings.MEDIA_ROOT)
    for parent, _, names in os.walk(settings.MEDIA_ROOT / folder):
        yield from (f"{parent}/{name}"[len(root) + 1 :] for name in names)


def database_is_wrong() -> bool:
    """A shell that lacks the server's DATABASE_URL silently gets a new, empty database."""
    return not Collection.objects.exists() and any(stored_names("originals"))


def original_in(backup: ZipFile, checksum: str) -> bytes:
    """An intact original, or nothing."""
    with suppress(KeyError, BadZipFile):
        data = backup.read(FILES + original_name(checksum))
        if hashlib.sha256(data).hexdigest() == checksum:
            return data
    return b""


def _check_replaceable(target: Path) -> None:
    """Without the server's IRMA_DATA_DIR, an empty archive would take a good backup's place."""
    key = None
    with suppress(Exception), ZipFile(target) as archive:
        key = archive.read(PATIENT_KEY) if archive.comment == MARK else None
    if key is None:
        raise BackupError(f"{target} exists and is not a backup. Choose another name.")
    own = settings.IRMA_DATA_DIR / PATIENT_KEY
    if own.exists() and own.read_bytes() != key:
        raise BackupError(
            f"{target} is a backup of another archive than {settings.IRMA_DATA_DIR}. "
            "Check IRMA_DATA_DIR, or choose another name."
        )


def _fill(archive: ZipFile, snapshot: Path, earlier: Path, progress: Progress) -> dict[str, int]:
    """An image's files are there before its row, and may go as soon as it has gone.

    So files are copied before the snapshot, and again after it. Should an image have come and
    gone between the two, the snapshot is taken anew.
    """
    copied: set[str] = set()
    _add_files(archive, copied, progress)
    while True:
        progress(0, 0, "Copying the database")
        snapshot.unlink(missing_ok=True)
        snapshots.take(snapshot)
        _add_files(archive, copied, progress)
        with snapshots.opened(snapshot):
            checksums = dict(Image.objects.using(snapshots.ALIAS).values_list("pk", "checksum"))
        missing = {
            pk for pk, checksum in checksums.items() if original_name(checksum) not in copied
        }
        if not missing or missing <= set(Image.objects.values_list("pk", flat=True)):
            break
    for checksum in {checksums[pk] for pk in missing}:
        note_damage(checksum)
        _add_what_is_left(archive, checksum, earlier)
    _add(archive, snapshot, DATABASE)
    for name in KEYS:
        _add(archive, settings.IRMA_DATA_DIR / name, name)
    with suppress(FileNotFoundError):
        _add(archive, deletion_log.own_file(), deletion_log.NAME)
    archive.comment = MARK
    return {"images": len(checksums), "files": len(copied), "missing": len(missing)}


def _add_files(archive: ZipFile, copied: set[str], progress: Progress) -> None:
    """Files are named by their content, so none needs copying twice."""
    names = {name for name in stored_names() if "/." not in f"/{name}"} - copied
    uploaded = {
        matrix.file_name for matrix in ResultMatrix.objects.filter(context=None).only("key")
    }
    wanted = sorted(name for name in names if not name.startswith("matrices/") or name in uploaded)
    for done, name in enumerate(wanted):
        progress(done, len(wanted), "Copying files")
        with suppress(FileNotFoundError):
            path = settings.MEDIA_ROOT / name
            if not name.startswith("originals/") or is_intact(path.name):
                _add(archive, path, FILES + name)
                copied.add(name)


def _add_what_is_left(archive: ZipFile, checksum: str, earlier: Path) -> None:
    """The backup that is about to be replaced may hold the last good copy of an original."""
    name, spare = original_name(checksum), b""
    with suppress(FileNotFoundError), ZipFile(earlier) as backup:
        spare = original_in(backup, checksum)
    if not spare:
        try:
            spare = (settings.MEDIA_ROOT / name).read_bytes()
        except OSError:
            return
    archive.writestr(FILES + name, spare)


def _add(archive: ZipFile, path: Path, name: str) -> None:
    with (
        path.open("rb", buffering=0) as source,
        archive.open(name, "w", force_zip64=True) as member,
    ):
        shutil.copyfileobj(source, member, 1 << 18)
