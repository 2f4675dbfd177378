from typing import Any

from django.core.management import CommandParser

from retrieval.archive.collections import add_collection_argument, collection_named
from retrieval.core import commands
from retrieval.jobs import runner
from retrieval.review.predictions import submit_categorising


class Command(commands.Command):
    help = "Predict the categories of unlabelled images now. A running server does it by itself."

    def add_arguments(self, parser: CommandParser) -> None:
        add_collection_argument(parser)

    def handle(self, *, collection: str, **flags: Any) -> None:
        counts = {"categorised": 0, "unfamiliar": 0}
        if job := submit_categorising(collection_named(collection)):
            counts = runner.finish(job).result
        self.emit(
            counts, "{categorised:,} categorised, {unfamiliar:,} unfamiliar.".format(**counts)
        )
