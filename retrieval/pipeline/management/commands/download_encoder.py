from typing import Any

from django.core.management import CommandParser

from features.encoder import fetch, fingerprint
from features.encoder.registry import DEFAULT
from retrieval.core import commands


class Command(commands.Command):
    help = "Download an encoder's weights to this machine, and check that it runs."

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument("encoder", nargs="?", default=DEFAULT, help="such as dinov2-base")

    def handle(self, encoder: str, **_: Any) -> None:
        fetch(encoder=encoder)
        result = {"encoder": encoder, "fingerprint": fingerprint(encoder)}
        self.emit(result, f"The encoder {encoder} is ready.")
