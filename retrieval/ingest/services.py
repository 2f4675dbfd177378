"""Imports that wait as a preview, and their uploads, which are kept until the import ends."""

import os
import re
import shutil
from collections.abc import Sequence
from dataclasses import asdict, replace
from datetime import timedelta
from pathlib import Path
from typing import Any

from django.conf import settings
from django.core.files import File
from django.db.models import Q
from django.utils import timezone

from retrieval.accounts.models import User
from retrieval.ingest.destination import check_destination, pinned
from retrieval.ingest.models import Import, Stage, uploads_folder
from retrieval.ingest.options import ImportOptions, Refused, read_mapping
from retrieval.ingest.preview import preview
from retrieval.jobs.models import UNFINISHED, Job

ABANDONED_AFTER = timedelta(days=1)
STARTED = "The import has started, so its options are fixed."


def draft(
    owner: User,
    *,
    archive: "File[bytes] | None" = None,
    folder: str = "",
    labels: Sequence["File[bytes]"] = (),
    outlines: Sequence["File[bytes]"] = (),
    code_table: "File[bytes] | None" = None,
    mapping: "File[bytes] | None" = None,
    **choices: Any,
) -> Import:
    """A previewed import of an upload or a server folder. Raises Refused."""
    if bool(archive) == bool(folder):
        raise Refused("Give either an archive or a folder.")
    for table in filter(None, [*labels, *outlines, code_table, mapping]):
        if table.size > settings.IRMA_MAX_UPLOAD_BYTES:
            raise Refused("The label file or code table is too large (IRMA_MAX_UPLOAD_BYTES).")
    if mapping:
        choices = read_mapping(mapping.read()) | {k: v for k, v in choices.items() if v}
    options = pinned(ImportOptions(source=folder and str(_allowed(folder)), **choices))
    check_destination(options)
    record = Import(name=(archive and archive.name) or folder, owner=owner)
    uploads = {"source": archive, "code_table": code_table}
    kept: dict[str, Any] = {
        name: _keep_upload(record, name, file) for name, file in uploads.items() if file
    }
    for name, tables in {"labels": labels, "outlines": outlines}.items():
        # A table keeps its name, made harmless, because "test.csv" says what its rows are.
        kept[name] = [
            _keep_upload(record, f"{name}-{at}/{_harmless(table.name or name)}", table)
            for at, table in enumerate(tables)
        ]
    record.options = replace(options, **kept)
    record.preview = preview(record.options)
    record.save()
    return record


def adjust(record: Import, label_file: str | None = None, **choices: Any) -> None:
    """Changes options and previews again. ``label_file`` is a path inside the source."""
    if record.stage != Stage.PREVIEW:
        raise Refused(STARTED)
    options = replace(record.options, **choices)
    if label_file is not None and [label_file] != options.labels:
        if Path(label_file).is_absolute():
            raise Refused("Name the label file by its path inside the archive.")
        options = replace(options, labels=[label_file] if label_file else [])
    found = preview(options)
    # Previewing takes a while, and another request may have started the import meanwhile.
    waiting = Import.objects.filter(pk=record.pk, stage=Stage.PREVIEW)
    if waiting.update(chosen=asdict(options), preview=found):
        record.options, record.preview = options, found
    elif not Import.objects.filter(pk=record.pk, chosen=asdict(options)).exists():
        raise Refused(STARTED)


def stopped_import(options: ImportOptions) -> Import | None:
    """The unfinished import with these options, which the same command would go on with."""
    # An import that is running, or is queued for its first attempt, belongs to another process.
    stopped = Import.objects.filter(stage=Stage.STARTED).exclude(job__state=Job.State.RUNNING)
    stopped = stopped.exclude(collection=None, job__attempts=0)
    return next((r for r in stopped if replace(r.options, **r.options.asked) == options), None)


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


def _keep_upload(record: Import, name: str, upload: "File[bytes]") -> str:
    """Stores the upload under ``name``, and returns the path."""
    uploads_folder().mkdir(mode=0o700, exist_ok=True)
    (record.uploads / name).parent.mkdir(parents=True, exist_ok=True)
    with (record.uploads / name).open("wb") as file:
        file.writelines(upload.chunks(1 << 20))
    return str(record.uploads / name)


def _harmless(name: str) -> str:
    return re.sub(r"[^\w.-]", "_", name)[-60:].lstrip(".") or "table"


def _allowed(folder: str) -> Path:
    """The refusal does not tell whether a path outside the roots exists."""
    for root in settings.IRMA_IMPORT_ROOTS:
        path = Path(os.path.realpath(root / folder))
        if path.is_relative_to(root) and os.path.exists(path):  # noqa: PTH110  # Never raises.
            return path
    raise Refused("There is no such folder among those that IRMA_IMPORT_ROOTS allows.")
