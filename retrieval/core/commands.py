"""The base of the product's management commands."""

import json
from typing import Any

from django.core.management import BaseCommand, CommandError, CommandParser
from django.core.serializers.json import DjangoJSONEncoder

from features.errors import UserError


class QuickCommand(BaseCommand):
    """Skips Django's system checks, which import every view. ``irma`` has run the product's own."""

    requires_system_checks = []
    suppressed_base_arguments = {
        "--force-color",
        "--no-color",
        "--pythonpath",
        "--settings",
        "--traceback",
        "--verbosity",
        "--version",
    }

    def create_parser(self, prog_name: str, subcommand: str, **kwargs: Any) -> CommandParser:
        # Otherwise --set would pass for Django's hidden --settings, and be ignored.
        return super().create_parser(prog_name, subcommand, allow_abbrev=False, **kwargs)

    def execute(self, *args: Any, **options: Any) -> Any:
        """Prints a ``UserError`` as its message alone, and exits with status 1."""
        try:
            return super().execute(*args, **options)
        except UserError as error:
            raise CommandError(str(error)) from error


class Command(QuickCommand):
    """A command with a result, which ``--json`` prints for programs instead of people."""

    json = False

    def create_parser(self, prog_name: str, subcommand: str, **kwargs: Any) -> CommandParser:
        parser = super().create_parser(prog_name, subcommand, **kwargs)
        parser.add_argument("--json", action="store_true", help="print the result as JSON")
        return parser

    def execute(self, *args: Any, **options: Any) -> Any:
        self.json = options["json"]
        return super().execute(*args, **options)

    def emit(self, result: Any, text: str) -> None:
        """Prints ``result`` as one line of JSON under ``--json``, and otherwise ``text``."""
        self.stdout.write(json.dumps(result, cls=DjangoJSONEncoder) if self.json else text)
        self.stdout.flush()
