import sys
from typing import Any

from django.core.management import CommandError, CommandParser

from retrieval.core.commands import Command as JsonCommand
from retrieval.jobs.models import Job
from retrieval.jobs.runner import run_now
from retrieval.pacs.services import SearchForm, start_search

COUNTS = "found", "imported", "duplicate", "skipped", "failed"


class Command(JsonCommand):
    help = "Import from a configured PACS, by DICOMweb, C-GET or C-MOVE. Nothing is fetched twice."

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument("server", help="its name in IRMA_PACS_FILE")
        parser.add_argument("--since", metavar="YYYY-MM-DD", help="the first study date")
        parser.add_argument("--until", metavar="YYYY-MM-DD", help="the last study date")
        parser.add_argument("--modality", help="default: each that the collection takes")

    def handle(self, **options: Any) -> None:
        form = SearchForm(options)
        for name, errors in form.errors.items():
            raise CommandError(f"{name}: {errors[0]}")
        job = run_now(start_search(None, **form.cleaned_data))
        if job.state != Job.State.DONE:
            raise CommandError(job.error or "The import was cancelled.")
        counts = {name: job.result.get(name, 0) for name in COUNTS}
        self.emit(counts, ", ".join(f"{number:,} {name}" for name, number in counts.items()))
        if counts["failed"]:
            sys.exit(1)
