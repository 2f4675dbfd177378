import os
from argparse import SUPPRESS
from typing import Any

from django.core.management import CommandParser

from retrieval.core.commands import QuickCommand

NICENESS = 10


class Command(QuickCommand):
    help = "Run jobs, such as imports. `irma serve` starts a worker of its own."

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument("--supervised", action="store_true", help=SUPPRESS)

    def handle(self, *, supervised: bool, **options: Any) -> None:
        # Queries come first. Linux sets priority per thread, so this precedes all threads.
        os.nice(NICENESS)
        from retrieval.jobs.worker import work

        work(until_end_of_input=supervised)
