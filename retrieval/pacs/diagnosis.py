"""Tests the connection to a PACS, step by step, and says what is wrong."""

import time
from collections.abc import Iterator
from dataclasses import dataclass

from retrieval.pacs.client import UID, Match, NotOffered, Pacs, ServerUnavailable, SourceFailed
from retrieval.pacs.configuration import BadConfiguration, Server
from retrieval.pacs.models import Feed
from retrieval.pacs.pull import connect

SECONDS = 25


@dataclass(frozen=True)
class Diagnosis:
    ok: bool
    #: What works, and then what is wrong.
    lines: list[str]


def diagnose(server: Server) -> Diagnosis:
    """Searches, and fetches one image, which is dropped unread. The outcome becomes its state."""
    end, lines = time.monotonic() + SECONDS, list[str]()

    def tick() -> None:
        if time.monotonic() > end:
            raise ServerUnavailable(f"The server did not answer within {SECONDS} seconds.")

    try:
        with connect(server, tick) as pacs:
            for line in _steps(pacs):
                lines.append(line)  # The lines before a failure are kept.
    except (SourceFailed, BadConfiguration) as error:
        Feed.beat(server.key, str(error))
        return Diagnosis(False, [*lines, str(error)])
    Feed.beat(server.key)
    return Diagnosis(True, lines)


def _steps(pacs: Pacs) -> Iterator[str]:
    try:
        found = _first_instance(pacs)
    except NotOffered as refusal:
        if not pacs.pages:
            raise
        try:
            found = next(iter(pacs.search("IMAGE", {}, limit=1).found), None)
        except NotOffered:
            raise refusal from None
    yield "IRMA can connect and search."
    if found is None:
        yield "The server lists no image, so fetching was not tried."
    else:
        pacs.fetch(found)
        yield "IRMA can fetch images. The one that it tried was not kept."


def _first_instance(pacs: Pacs) -> Match | None:
    uids: Match = {}
    for level, keyword in UID.items():
        if not (found := pacs.search(level, dict(uids), limit=1).found):
            return None
        uids[keyword] = found[0].get(keyword, "")
    return found[0] | uids
