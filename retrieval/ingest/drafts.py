"""Imports that come through the web: made, previewed and adjusted before they start."""

import os
from dataclasses import replace
from pathlib import Path
from typing import Any

from django.conf import settings
from django.core.files import File

from retrieval.accounts.models import User
from retrieval.ingest.destination import check_destination, pinned
from retrieval.ingest.models import Import, Stage
from retrieval.ingest.options import Options, Refused
from retrieval.ingest.preview import preview
from retrieval.ingest.uploads import keep_upload


def draft(
    owner: User,
    *,
    archive: "File[bytes] | None" = None,
    folder: str = "",
    labels: "File[bytes] | None" = None,
    code_table: "File[bytes] | None" = None,
    **choices: Any,
) -> Import:
    """A previewed import of an upload or a server folder. Raises Refused."""
    if bool(archive) == bool(folder):
        raise Refused("Give either an archive or a folder.")
    options = pinned(Options(source=folder and str(_allowed(folder)), **choices))
    check_destination(options)
    for table in filter(None, [labels, code_table]):
        if table.size > settings.IRMA_MAX_UPLOAD_BYTES:
            raise Refused("The label file or code table is too large (IRMA_MAX_UPLOAD_BYTES).")
    record = Import(name=(archive and archive.name) or folder, owner=owner)
    uploads = {"source": archive, "labels": labels, "code_table": code_table}
    kept: dict[str, Any] = {
        name: keep_upload(record, name, file) for name, file in uploads.items() if file
    }
    record.options = replace(options, **kept)
    record.preview = preview(record.options)
    record.save()
    return record


def adjust(record: Import, label_file: str | None = None, **choices: Any) -> None:
    """Changes options and previews again. ``label_file`` is a path inside the source."""
    if record.stage != Stage.PREVIEW:
        raise Refused("The import has started, so its options are fixed.")
    options = replace(record.options, **choices)
    if label_file is not None and label_file != options.labels:
        if Path(label_file).is_absolute():
            raise Refused("Name the label file by its path inside the archive.")
        options = replace(options, labels=label_file)
    found = preview(options)
    # A choice that was settled stays on offer, so that it can be changed.
    found["choices"] = record.preview["choices"] | found["choices"]
    record.options = options
    record.store(chosen=record.chosen, preview=found)


def _allowed(folder: str) -> Path:
    """The same refusal whether or not a path outside the roots exists."""
    for root in settings.IRMA_IMPORT_ROOTS:
        path = Path(os.path.realpath(root / folder))
        if path.is_relative_to(root) and os.path.exists(path):  # noqa: PTH110  # Never raises.
            return path
    raise Refused("There is no such folder among those that IRMA_IMPORT_ROOTS allows.")
