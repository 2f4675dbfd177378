"""The state of each source, for the page and the API."""

from dataclasses import dataclass
from datetime import datetime, timedelta

from django.db.models import OuterRef, QuerySet, Subquery
from django.utils import timezone

from retrieval.ingest.report import in_words
from retrieval.pacs.configuration import Folder, Receiver, Server, Source, configured
from retrieval.pacs.models import Arrival, Feed

BEAT_SECONDS = 10
#: Without a sign of life for so long, a source counts as stopped.
SILENCE = {Receiver: timedelta(seconds=4 * BEAT_SECONDS), Folder: timedelta(minutes=10)}
AT_WORK = {Receiver: "listening", Folder: "watching", Server: "ready"}


@dataclass(frozen=True)
class SourceState:
    key: str
    title: str
    address: str
    callers: list[str]
    collection: str
    #: Whether everyone who logs in sees the collection.
    open: bool
    state: str
    problem: str
    refusal: str
    counts: dict[str, int]
    last_arrival: datetime | None

    @property
    def in_words(self) -> list[tuple[int, str]]:
        return in_words({"imported": 0} | self.counts)


def overview() -> list[SourceState]:
    """Raises BadConfiguration."""
    latest = Arrival.objects.filter(feed=OuterRef("pk")).order_by("-pk").values("created")[:1]
    feeds = {feed.key: feed for feed in Feed.objects.annotate(last=Subquery(latest))}
    return [_state(source, feeds.get(source.key) or Feed()) for source in configured(Source)]


def arrivals(failed: bool = False) -> QuerySet[Arrival]:
    """The newest first, without those whose image has been deleted."""
    listed = Arrival.objects.exclude(entry=None).select_related("feed", "entry").order_by("-pk")
    return listed.filter(failed=True) if failed else listed


def _state(source: Source, feed: Feed) -> SourceState:
    collection = source.destination
    patience = SILENCE.get(type(source))
    silent = patience and (feed.alive is None or timezone.now() - feed.alive > patience)
    return SourceState(
        key=source.key,
        title=str(source),
        address=source.address,
        callers=source.callers if isinstance(source, Receiver) else [],
        collection=collection.name if collection else source.collection,
        open=bool(collection and collection.open),
        state="stopped" if silent else "failing" if feed.problem else AT_WORK[type(source)],
        problem=feed.problem,
        refusal=feed.refusal,
        counts=feed.counts,
        last_arrival=getattr(feed, "last", None),
    )
