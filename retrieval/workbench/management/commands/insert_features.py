from pathlib import Path
from typing import Any

from django.core.management import CommandError, CommandParser

from retrieval.archive.collections import add_collection_argument, collection_named
from retrieval.core import commands
from retrieval.workbench.inserted_features import insert_features

SUMMARY = "{context}: {inserted:,} inserted, {present:,} there already, {unknown:,} unknown images."


class Command(commands.Command):
    help = "Store features that were computed elsewhere, for the method `inserted`."

    def add_arguments(self, parser: CommandParser) -> None:
        add = parser.add_argument
        add("file", type=Path, metavar="FILE.npz", help="with the arrays images and features")
        add("--name", required=True, metavar="N")
        add_collection_argument(parser)

    def handle(self, file: Path, name: str, collection: str, **_: Any) -> None:
        try:
            with file.open("rb") as opened:
                result = insert_features(opened, name, collection_named(collection))
        except OSError as error:
            raise CommandError(f"{file}: {error.strerror}.") from None
        self.emit(result, SUMMARY.format(**result))
