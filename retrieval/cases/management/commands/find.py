from typing import Any

from django.core.management import CommandParser

from retrieval.archive.cards import cards
from retrieval.archive.collections import collection_named
from retrieval.archive.models import DEFAULT_COLLECTION
from retrieval.cases.forms import FindOptions
from retrieval.core import commands
from retrieval.core.batching import chunks

BATCH = 2000


class Command(commands.Command):
    help = "List the images that match words and filters."

    def add_arguments(self, parser: CommandParser) -> None:
        FindOptions.add_flags(parser)

    def handle(self, *args: Any, **flags: Any) -> None:
        from retrieval.cases.hits import Hits

        given = FindOptions.from_flags(flags)
        hits = Hits(collection_named(given["collection"] or DEFAULT_COLLECTION), given, None)
        for some in chunks(hits.ids.tolist(), BATCH):
            for card in cards(some, None).values():
                labels, findings = [label.text for label in card.voting], card.findings
                guessed = [label.text for label in card.labels if label not in card.voting]
                line = {"id": card.id, "name": card.name, "labels": labels, "findings": findings}
                shown = ", ".join([*labels, *(f"{text}?" for text in guessed)])
                shown += f"  with {', '.join(findings)}" if findings else ""
                self.emit(line | {"predicted": guessed}, f"{card.id:7}  {card.name}  {shown}")
        if not self.json:
            for term in hits.terms:
                self.stderr.write(str(term), str)
            self.stderr.write(f"Images found: {len(hits.ids):,}", str)
