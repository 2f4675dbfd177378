from datetime import date
from typing import Any

from django.core.management import CommandParser

from retrieval.core.commands import QuickCommand
from retrieval.operations.audit import LogFilter, log_csv


class Command(QuickCommand):
    help = "Print the audit log as CSV."

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument("--since", type=date.fromisoformat, metavar="YYYY-MM-DD")

    def handle(self, *, since: date | None, **options: Any) -> None:
        for line in log_csv(LogFilter({"since": since}).entries()):
            self.stdout.write(line.decode(), ending="")
