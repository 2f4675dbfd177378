from typing import Any

from django.core.management import CommandParser

from retrieval.archive.collections import add_collection_argument, collection_named
from retrieval.core import commands
from retrieval.pipeline.signatures import checks_encoder
from retrieval.review.quality import checks, suspicions
from retrieval.review.quality.api import SuspicionSerializer


class Command(commands.Command):
    help = "List the images that are probably misfiled, mirrored, mislabelled, copies or junk."

    def add_arguments(self, parser: CommandParser) -> None:
        add_collection_argument(parser)

    def handle(self, *, collection: str, **flags: Any) -> None:
        home = collection_named(collection)
        serializer = SuspicionSerializer(context={"request": None})
        checks.check_now(home)
        found = list(suspicions.waiting(home))
        for each in found:
            line = serializer.to_representation(each)
            other = f" See {each.other.name}." if each.other else ""
            self.emit(line, f"{each.kind:<17} {line['name']}  {line['text']}{other}")
        if not found:
            self.stderr.write("Nothing looks wrong.")
        if checks_encoder(home) is None:
            self.stderr.write("Without the encoder, only duplicates and body parts are checked.")
