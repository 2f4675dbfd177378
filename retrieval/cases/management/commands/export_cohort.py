import shutil
import tempfile
from contextlib import suppress
from pathlib import Path
from typing import Any
from zipfile import BadZipFile, ZipFile

from django.core.management import CommandParser
from django.template.defaultfilters import pluralize

from features.errors import UserError
from retrieval.archive.collections import collection_named
from retrieval.archive.models import DEFAULT_COLLECTION
from retrieval.cases.cohorts import storage
from retrieval.cases.cohorts.services import MARK, WARNING, CohortOptions, start
from retrieval.cases.forms import FindOptions
from retrieval.core import commands
from retrieval.jobs.runner import finish


class Command(commands.Command):
    help = "Write the images that match words and filters as a ZIP, with pseudonyms."

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument("file", type=Path, metavar="FILE.zip")
        FindOptions.add_flags(parser)
        CohortOptions.add_flags(parser)

    def handle(self, *args: Any, file: Path, **flags: Any) -> None:
        from retrieval.cases.hits import Hits

        given, options = FindOptions.from_flags(flags), CohortOptions.from_flags(flags)
        _check_target(file)
        hits = Hits(collection_named(given["collection"] or DEFAULT_COLLECTION), given, None)
        try:
            # The folder is made first, so that a wrong path costs no waiting.
            with tempfile.TemporaryDirectory(prefix=".irma-cohort-", dir=file.parent) as scratch:
                cohort = start(hits.ids.tolist(), options, None)
                try:
                    assert cohort.job
                    result = finish(cohort.job).result
                    Path(shutil.move(cohort.path, scratch)).replace(file)
                finally:
                    storage.delete(cohort)
        except OSError as error:
            raise UserError(f"{file} could not be written: {error.strerror}.") from error
        count, unreadable = result["images"], result["unreadable"]
        self.emit(
            {"file": str(file), "images": count, "unreadable": unreadable, "warning": WARNING},
            f"Wrote {count:,} image{pluralize(count)} to {file}.\n{WARNING}",
        )
        if unreadable:
            raise UserError(
                "These images are left out, because their originals cannot be read: "
                f"{', '.join(map(str, unreadable))}."
            )


def _check_target(file: Path) -> None:
    """Only an earlier export is replaced."""
    if file.suffix.lower() != ".zip":
        raise UserError("Name the file first, and end its name with .zip.")
    with suppress(OSError, BadZipFile), ZipFile(file) as earlier:
        if earlier.comment == MARK:
            return
    if file.exists():
        raise UserError(f"{file} exists and is not a cohort. Choose another name.")
