from typing import Any

from django.core.management import CommandParser

from retrieval.core import commands
from retrieval.pipeline.prune import prune


class Command(commands.Command):
    help = "Remove the features that no experiment uses and that can be computed again."

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument("--dry-run", action="store_true", help="only count them")

    def handle(self, dry_run: bool, **_: Any) -> None:
        counts = prune(dry_run)
        listed = ", ".join(f"{name}: {count:,}" for name, count in counts.items())
        self.emit(counts, f"{'Would remove' if dry_run else 'Removed'} {listed}.")
