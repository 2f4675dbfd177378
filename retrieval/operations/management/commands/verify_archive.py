from dataclasses import asdict
from pathlib import Path
from typing import Any

from django.core.management import CommandParser

from retrieval.archive.models import Image
from retrieval.core import commands
from retrieval.operations.commands import working
from retrieval.operations.verification import CheckResult, verify

LISTED = 20


class Command(commands.Command):
    help = "Check originals, thumbnails, features and the index, and repair what can be."

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument(
            "--backup", type=Path, metavar="FILE", help="take lost originals from this backup"
        )

    def handle(self, *, backup: Path | None, **options: Any) -> None:
        with working("Verifying") as progress:
            results = verify(backup, progress)
        count, sound = Image.objects.count(), all(result.repaired for result in results)
        verdict = "The archive is sound." if sound else "Not everything could be repaired."
        self.emit(
            {"images": count, "sound": sound, "findings": list(map(asdict, results))},
            "\n".join([*map(_line, results), f"{count:,} images checked. {verdict}"]),
        )
        if not sound:
            raise SystemExit(1)


def _line(result: CheckResult) -> str:
    if not result.images:
        return f"{result.count:,} {result.what}."
    ids = ", ".join(map(str, result.images[:LISTED]))
    more = ", ..." if len(result.images) > LISTED else ""
    return f"{result.count:,} {result.what}: {ids}{more}."
