from pathlib import Path
from typing import Any

from django.core.management import CommandParser

from retrieval.jobs import commands
from retrieval.operations.restoring import check_alone, restore
from retrieval.operations.terminal import working

AFTERWARDS = """\
All tokens and sessions have ended. Passwords, roles and groups are as they were at the backup.
Images and patients that were deleted since then are back. Before you start the server, run
  irma redo_deletions OLD_DATA_FOLDER/deletions.log"""


class Command(commands.Command):
    help = "Fill an empty data folder and database from a backup."

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument("file", type=Path, metavar="FILE")

    def handle(self, *, file: Path, **options: Any) -> None:
        with working("Restoring") as progress:
            check_alone()
            counts = restore(file, progress)
        self.emit(counts, f"{counts['images']:,} images are restored.")
        self.stderr.write(AFTERWARDS)
