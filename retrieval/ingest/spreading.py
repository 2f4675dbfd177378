"""Spreads the reading of a large folder or ZIP over all workers."""

import json
from collections.abc import Mapping
from contextlib import closing
from pathlib import Path
from typing import Any

from django.conf import settings

from retrieval.batching import chunks
from retrieval.ingest.kinds import INNER_ARCHIVE
from retrieval.ingest.models import Import, uploads_folder
from retrieval.ingest.planning import Planned
from retrieval.ingest.sources import is_tar
from retrieval.jobs.runner import Run
from retrieval.jobs.shares import share_out

HANDLER = "retrieval.ingest.importing.share_job"
#: Each share walks the whole source to find its files, so they are few and not small.
FILES, MOST = 250, 48


def is_worth_spreading(record: Import, files: Mapping[str, Planned]) -> bool:
    """A tar can only be read from its start, and each share would unpack every inner archive."""
    if not settings.REDIS_URL or len(files) < 4 * FILES or any(map(INNER_ARCHIVE.search, files)):
        return False
    if (source := Path(record.options.source)).is_dir():
        return True
    with source.open("rb") as file:
        return not is_tar(file)


def share_key(record: Import) -> str:
    return f"import {record.uuid}"


def spread(run: Run, record: Import, files: Mapping[str, Planned], total: int) -> None:
    """What a share leaves undone has no entry, and is read by the import's own job."""
    size = max(FILES, -(-len(files) // MOST))
    sizes: list[int] = []
    uploads_folder().mkdir(mode=0o700, exist_ok=True)
    record.uploads.mkdir(exist_ok=True)
    # In files, because a job's row never holds a file's name.
    for part in chunks(files.items(), size):
        _list_of(record, len(sizes)).write_text(json.dumps(part))
        sizes.append(len(part))
    parts = [{"record": record.pk, "part": at} for at in range(len(sizes))]
    done = total - len(files)

    def watch() -> None:
        run.report(done, total, "Reading images")

    with closing(share_out(HANDLER, parts, run.job.title, watch, share_key(record))) as ended:
        for at, result in ended:
            if result is not None:
                done += sizes[at]
                run.report(done, total, "Reading images", {"done": done})


def files_of(record: Import, part: int) -> dict[str, Planned]:
    listed = json.loads(_list_of(record, part).read_text())
    return {path: Planned(*map(_frozen, fields)) for path, fields in listed}


def _list_of(record: Import, part: int) -> Path:
    return record.uploads / f"share-{part}.json"


def _frozen(value: Any) -> Any:
    return tuple(value) if isinstance(value, list) else value
