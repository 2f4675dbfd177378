from typing import Any

from django.core.management import CommandError, CommandParser

from retrieval.core import commands
from retrieval.pipeline.prune import Busy, prune


class Command(commands.Command):
    help = "Remove the features that no experiment uses and that can be computed again."

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument("--dry-run", action="store_true", help="only count them")

    def handle(self, dry_run: bool, **_: Any) -> None:
        try:
            counts = prune(dry_run)
        except Busy as error:
            raise CommandError(str(error)) from None
        listed = ", ".join(f"{name}: {count:,}" for name, count in counts.items())
        self.emit(counts, f"{'Would remove' if dry_run else 'Removed'} {listed}.")
