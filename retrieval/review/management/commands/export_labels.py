from typing import Any

from django.core.management import CommandParser

from retrieval.archive.collections import add_collection_argument, collection_named
from retrieval.core.commands import QuickCommand
from retrieval.review.export import labels_csv


class Command(QuickCommand):
    help = "Print a collection's labels, facts and findings as CSV that import_archive reads."

    def add_arguments(self, parser: CommandParser) -> None:
        add_collection_argument(parser)

    def handle(self, *, collection: str, **flags: Any) -> None:
        for line in labels_csv(collection_named(collection)):
            self.stdout.write(line.decode(), ending="")
