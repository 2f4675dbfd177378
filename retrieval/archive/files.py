"""Originals and thumbnails, named by content and shared by all images that have that content."""

import hashlib
from contextlib import suppress
from pathlib import Path

from django.conf import settings
from django.core.files.base import ContentFile
from django.core.files.storage import default_storage

#: Where an original without an image is put. It may be the only copy, so it is kept.
LOST = "lost"


class DamagedOriginal(FileNotFoundError):
    """The file that was imported is not in the storage: it is gone, or has other bytes."""


def original_name(checksum: str) -> str:
    return f"originals/{checksum[:2]}/{checksum}"


def lost_name(checksum: str) -> str:
    return f"{LOST}/{checksum}"


def thumbnail_name(digest: str) -> str:
    return f"thumbnails/{digest[:2]}/{digest}.jpg"


def save(name: str, data: bytes) -> None:
    if not default_storage.exists(name):
        default_storage.save(name, ContentFile(data))


def holds(name: str, data: bytes) -> bool:
    try:
        return read(name) == data
    except FileNotFoundError:
        return False


def read(name: str) -> bytes:
    with default_storage.open(name) as file:
        data: bytes = file.read()
    return data


def read_original(checksum: str) -> bytes:
    """The very bytes that were imported. Raises DamagedOriginal, after noting the damage."""
    with suppress(OSError):
        data = read(original_name(checksum))
        if hashlib.sha256(data).hexdigest() == checksum:
            return data
    note_damage(checksum)
    raise DamagedOriginal("The original is missing or damaged.")


def is_intact(checksum: str) -> bool:
    try:
        with default_storage.open(original_name(checksum)) as file:
            return hashlib.file_digest(file, "sha256").hexdigest() == checksum
    except OSError:
        return False


def note_damage(checksum: str) -> None:
    """Leaves an empty file for the status page. A disk that refuses it is shown there anyway."""
    with suppress(OSError):
        _notes().mkdir(mode=0o700, exist_ok=True)
        (_notes() / checksum).touch()


def noted_as_damaged() -> list[str]:
    """The checksums. Some may have been mended or deleted since."""
    return sorted(note.name for note in _notes().glob("*"))


def forget_damage(checksum: str) -> None:
    with suppress(OSError):
        (_notes() / checksum).unlink()


def _notes() -> Path:
    return Path(settings.IRMA_DATA_DIR, "damaged")
