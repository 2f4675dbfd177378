from typing import Any

from django.core.management import CommandError, CommandParser

from retrieval.archive.commands import add_collection_argument, collection_named
from retrieval.jobs import commands, runner
from retrieval.review.predicting import submit_categorising


class Command(commands.Command):
    help = "Predict the categories of unlabelled images now. A running server does it by itself."

    def add_arguments(self, parser: CommandParser) -> None:
        add_collection_argument(parser)

    def handle(self, *, collection: str, **flags: Any) -> None:
        counts = {"categorised": 0, "unfamiliar": 0}
        if job := submit_categorising(collection_named(collection)):
            if runner.run_now(job).state != job.State.DONE:
                raise CommandError(job.error or "It was cancelled.")
            counts = job.result
        self.emit(
            counts, "{categorised:,} categorised, {unfamiliar:,} unfamiliar.".format(**counts)
        )
