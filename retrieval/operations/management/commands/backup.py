from pathlib import Path
from typing import Any

from django.core.management import CommandError, CommandParser
from django.template.defaultfilters import filesizeformat

from retrieval.core import commands
from retrieval.operations.backup.archive import write_backup
from retrieval.operations.commands import working
from retrieval.operations.status import note_backup


class Command(commands.Command):
    help = "Write the database, files and keys into one file. The server may keep running."

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument("file", type=Path, metavar="FILE")

    def handle(self, *, file: Path, **options: Any) -> None:
        with working("Backing up") as progress:
            counts = write_backup(file, progress)
        note_backup(file, counts)
        size = filesizeformat(counts["bytes"])
        self.emit(counts, f"{file} holds {counts['images']:,} images, in {size}.")
        if counts["missing"]:
            raise CommandError(
                f"{counts['missing']:,} have a missing or damaged original in the data folder. "
                f"Run irma verify_archive --backup {file}."
            )
