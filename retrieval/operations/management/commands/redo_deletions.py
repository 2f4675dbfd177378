from pathlib import Path
from typing import Any

from django.core.management import CommandParser

from retrieval.operations.backup.restore import complete_restore
from retrieval.operations.commands import DeletingCommand, working


class Command(DeletingCommand):
    help = "After a restore, delete again the images and patients that a deletions.log lists."

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument("file", type=Path, metavar="FILE")

    def handle(self, *, file: Path, **options: Any) -> None:
        with working("Deleting"):
            deleted = complete_restore(file)
        self.finish(deleted)
