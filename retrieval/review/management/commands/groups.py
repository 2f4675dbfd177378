from typing import Any

from django.core.management import CommandParser

from retrieval.archive.collections import add_collection_argument, collection_named
from retrieval.archive.models import Collection, file_name
from retrieval.core import commands
from retrieval.jobs import runner
from retrieval.pipeline.searcher import Preparing
from retrieval.review.groups.offers import DUPLICATES, UNUSUAL, Grouping, Offer, Offers

WORDS = {UNUSUAL: ", unlike the rest", DUPLICATES: ", duplicates"}


class Command(commands.Command):
    help = "List groups of like unlabelled images, the largest first, and then the duplicates."

    def add_arguments(self, parser: CommandParser) -> None:
        add_collection_argument(parser)
        Grouping.add_flags(parser)

    def handle(self, *, collection: str, **flags: Any) -> None:
        given, home = Grouping.from_flags(flags), collection_named(collection)
        found = _offers(
            home, collection_named(given["like"]) if given["like"] else None, given["n"]
        )
        names = {pk: file_name(path) for pk, path in home.images.values_list("pk", "path")}
        for offer in found:
            if not (ids := [pk for pk in offer.members if pk in names]):
                continue
            suggestions = [suggestion.text for suggestion in offer.suggestions]
            line = {
                "kind": offer.kind,
                "typical": names[ids[0]],
                "members": [names[pk] for pk in ids],
                "ids": ids,
                "doubtful": [names[pk] for pk in offer.doubtful if pk in names],
                "suggestions": suggestions,
                "next": offer.next,
            }
            hint = f", perhaps {offer.suggestions[0].name}" if suggestions else ""
            self.emit(line, f"{len(ids):6,} like {names[ids[0]]}{WORDS.get(offer.kind, '')}{hint}")
        if not found:
            self.stderr.write("Every image has a label.")


def _offers(collection: Collection, like: Collection | None, count: int | None) -> list[Offer]:
    """Runs in the foreground the jobs that a page would wait for."""
    while True:
        try:
            offers = Offers(None, collection, like)
            if count:
                return offers.groups(count)
            sets, job = offers.duplicates()
            if job:
                runner.finish(job)
                sets, _ = offers.duplicates()
            return offers.groups() + sets
        except Preparing as preparing:
            runner.finish(preparing.job)
