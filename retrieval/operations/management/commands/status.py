import socket
from typing import Any

from django.core.management import CommandError, CommandParser

from retrieval.core import commands
from retrieval.operations.status import live_workers, status


class Command(commands.Command):
    help = "Show the state of the database, disks, Redis, workers and collections."

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument(
            "--worker", action="store_true", help="only check that this host has a live worker"
        )

    def handle(self, *, worker: bool, **options: Any) -> None:
        if worker:
            if not live_workers().filter(host=socket.gethostname()).exists():
                raise CommandError("No worker of this host has reported in the last minute.")
            return
        found = status()
        lines = [
            f"{'ok' if p['ok'] else 'FAULT':<6}{p['name']}: {p['detail']}" for p in found["parts"]
        ]
        last = found["backup"] and "{time:%Y-%m-%d %H:%M %Z}, {file}".format(**found["backup"])
        lines.append(f"      Last backup: {last or 'none'}")
        line = "      {name}: {images:,} images, {experiment}, {state}, {suspicions:,} to look at"
        self.emit(found, "\n".join(lines + [line.format(**row) for row in found["collections"]]))
        if not found["ok"]:
            raise SystemExit(1)
