"""Originals and thumbnails, named by content and shared by all images that have that content."""

from django.core.files.base import ContentFile
from django.core.files.storage import default_storage


def original_name(checksum: str) -> str:
    return f"originals/{checksum[:2]}/{checksum}"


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
