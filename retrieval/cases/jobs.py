"""Writes a cohort's ZIP."""

import json
import tempfile
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any
from zipfile import ZIP_DEFLATED, ZIP_STORED, ZipFile, ZipInfo

from features.errors import UserError
from features.imaging import UnreadableImage
from features.imaging.lossless import read_as_png
from features.parallel import cores
from retrieval.archive.changes import one_writer
from retrieval.archive.decoding import from_original
from retrieval.archive.identity import LOOKUPS
from retrieval.archive.label_files import EXPORTED, EXPORTED_OUTLINES
from retrieval.cases.cohorts import storage
from retrieval.cases.cohorts.manifest import ManifestRow, coco, deidentified
from retrieval.cases.cohorts.services import MARK, WARNING, open_images, percents
from retrieval.cases.models import Cohort, CohortImage, cohort_folder
from retrieval.core.batching import chunks, write_batches
from retrieval.core.spreadsheets import csv_response
from retrieval.jobs.handlers import Run, handler
from retrieval.review.export import rows_of

README = f"""\
# A cohort of radiographs

{WARNING}

- `images/` has PNG files of 8 or 16 bits, upright and with bone bright. No window is applied to
  those of 16 bits, so scale each by its own range.
- `manifest.csv` has a row for each image. A finding that is neither under `findings` nor under
  `absent_findings` is not known. Nothing in it is predicted.
- `{EXPORTED_OUTLINES}`, if there are outlines, has them as COCO.

The names of files, patients and studies hold for this export only. Each patient's dates and times
are shifted by one secret amount, so only the intervals between them are true. Notes, if there are
any, are as they were written.

`irma import_archive` reads this file whole.
"""


@handler("export cohort")
def export_cohort(run: Run, cohort: str, images: list[int]) -> dict[str, Any]:
    """A second attempt starts from the beginning, because no pseudonym is stored."""
    row = _cohort(cohort)
    storage.remove_files(row)
    Cohort.objects.filter(pk=row.pk).update(withdrawn=False)
    row.members.all().delete()
    cohort_folder().mkdir(mode=0o700, exist_ok=True)
    # From the moment that the draft exists, a change to one of its images removes it.
    with tempfile.NamedTemporaryFile(
        prefix=f"{cohort}.", dir=cohort_folder(), delete=False
    ) as file:
        draft = Path(file.name)
        try:
            entries = _entries(run, row, images)
            entries = deidentified(entries, row.options["notes"], percents(row.options))
            with ZipFile(file, "w") as archive:
                unreadable = _fill(archive, entries, run, draft)
            file.close()
            with one_writer():
                row = _cohort(cohort)
                for some in chunks(unreadable, LOOKUPS):
                    row.members.filter(image__in=some).delete()
                row.images, row.unreadable = len(entries) - len(unreadable), unreadable
                _check(draft.exists() and storage.is_intact(row))
                row.save(update_fields=["images", "unreadable"])
                draft.replace(row.path)
        finally:
            draft.unlink(missing_ok=True)
    return {"cohort": row.pk, "images": row.images, "unreadable": unreadable}


def _cohort(key: str) -> Cohort:
    if cohort := Cohort.objects.current().filter(key=key).first():
        return cohort
    raise UserError("This export has been deleted, or has expired.")


def _check(unchanged: bool) -> None:
    if not unchanged:
        raise UserError(
            "The export was deleted, or one of its images was deleted, held or masked, while it "
            "was being written. Start it again."
        )


def _entries(run: Run, cohort: Cohort, ids: Sequence[int]) -> list[ManifestRow]:
    """Also notes which pictures the cohort has."""
    entries: list[ManifestRow] = []
    for (batch,) in write_batches(open_images(ids), 1):
        run.report(len(entries), len(ids), "Reading labels and findings")
        with one_writer():
            images = list(batch.all())
            _cohort(str(cohort.key))
            CohortImage.objects.bulk_create(
                CohortImage(cohort=cohort, image=image, digest=image.digest) for image in images
            )
        entries += map(ManifestRow, images, rows_of(images))
    if not entries:
        raise UserError("All of its images have been deleted or held.")
    return entries


def _fill(archive: ZipFile, entries: list[ManifestRow], run: Run, draft: Path) -> list[int]:
    """Returns the ids of the images that could not be read."""
    written, unreadable = [], []
    for done, (entry, picture) in enumerate(_pictures(entries)):
        run.report(done, len(entries), "Writing pictures")
        _check(draft.exists())
        if picture:
            _add(archive, entry.cells["file"], picture, ZIP_STORED)
            written.append(entry)
        else:
            unreadable.append(entry.image.pk)
    if not written:
        raise UserError("None of the originals can be read. An admin should check the archive.")
    run.report(len(entries), len(entries), "Writing the manifest")
    rows = (list(entry.cells.values()) for entry in written)
    _add(archive, "manifest.csv", csv_response("", list(EXPORTED), rows).getvalue())
    if (outlines := coco(written))["annotations"]:
        _add(archive, EXPORTED_OUTLINES, json.dumps(outlines).encode())
    _add(archive, "README.md", README.encode())
    archive.comment = MARK
    return sorted(unreadable)


def _pictures(entries: list[ManifestRow]) -> Iterator[tuple[ManifestRow, bytes | None]]:
    """All cores decode, and only a few pictures are in memory at a time."""
    with ThreadPoolExecutor(cores()) as threads:
        for some in chunks(entries, 4 * cores()):
            yield from zip(some, threads.map(_picture, some), strict=True)


def _picture(entry: ManifestRow) -> bytes | None:
    try:
        return from_original(entry.image, read_as_png)
    except (FileNotFoundError, UnreadableImage):
        return None


def _add(archive: ZipFile, name: str, data: bytes, compression: int = ZIP_DEFLATED) -> None:
    """A bare ``ZipInfo`` dates the member 1980."""
    archive.writestr(ZipInfo(name), data, compression)
