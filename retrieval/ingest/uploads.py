"""Uploaded archives, which are kept only until their import ends or is abandoned."""

import shutil
from datetime import timedelta

from django.core.files import File
from django.db.models import Q
from django.utils import timezone

from retrieval.ingest.models import Import, Stage, uploads_folder
from retrieval.ingest.options import Refused
from retrieval.jobs.models import UNFINISHED

ABANDONED_AFTER = timedelta(days=1)


def keep_upload(record: Import, name: str, upload: "File[bytes]") -> str:
    """Stores it under our own name for it, and returns the path."""
    uploads_folder().mkdir(mode=0o700, exist_ok=True)
    record.uploads.mkdir(exist_ok=True)
    with (record.uploads / name).open("wb") as file:
        file.writelines(upload.chunks(1 << 20))
    return str(record.uploads / name)


def remove_uploads(record: Import) -> None:
    shutil.rmtree(record.uploads, ignore_errors=True)


def discard(record: Import) -> None:
    """Drops an import that never began. Raises Refused."""
    if record.running or record.collection_id:
        raise Refused("The import has begun. Cancel or undo it instead.")
    remove_uploads(record)
    record.delete()


def remove_abandoned() -> None:
    """A chore: a preview or a stopped import waits a day for the admin to go on."""
    since = timezone.now() - ABANDONED_AFTER
    for record in Import.objects.filter(stage=Stage.PREVIEW, created__lt=since):
        discard(record)
    waiting = Import.objects.filter(Q(job__state__in=UNFINISHED) | Q(job__ended__gte=since))
    needed = {record.uploads for record in waiting.only("uuid")}
    for folder in uploads_folder().glob("*"):
        if folder not in needed and folder.stat().st_mtime < since.timestamp():
            shutil.rmtree(folder, ignore_errors=True)
