"""Starts imports from a PACS, and gives the state of each source."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import date, datetime, timedelta
from typing import Any

from django import forms
from django.db.models import OuterRef, QuerySet, Subquery
from django.utils import timezone

from features.imaging.modalities import MODALITIES, PROJECTION_MODALITIES
from retrieval.accounts.models import User
from retrieval.ingest.report import in_words
from retrieval.jobs.models import Job
from retrieval.jobs.runner import submit
from retrieval.pacs.configuration import Folder, Receiver, Server, Source, configured, named
from retrieval.pacs.inlet import PAGE
from retrieval.pacs.models import Arrival, Feed

HANDLER = "pull-dicomweb"
BEAT_SECONDS = 10
#: Without a sign of life for this long, a source counts as stopped.
SILENCE = {Receiver: timedelta(seconds=4 * BEAT_SECONDS), Folder: timedelta(minutes=10)}
AT_WORK = {Receiver: "listening", Folder: "watching"}
_DAY = forms.DateInput({"type": "date"})


class SearchForm(forms.Form):
    """It has no field for a patient, because a search is kept with its job."""

    server = forms.ChoiceField(error_messages={"invalid_choice": "No such server is configured."})
    since = forms.DateField(label="Studies from", required=False, widget=_DAY)
    until = forms.DateField(label="to", required=False, widget=_DAY)
    modality = forms.ChoiceField(choices=[(name, name) for name in MODALITIES], required=False)

    def __init__(self, data: Any = None) -> None:
        super().__init__(data)
        servers = configured(Server)
        self.servers = [(server.name, server.name) for server in servers]
        self.fields["server"].choices = self.servers  # type: ignore[attr-defined]
        # Any other modality would be fetched only to be skipped.
        taken = {name for server in servers for name in _modalities(server)}
        offered = [("", "Any"), *((name, name) for name in sorted(taken))]
        self.fields["modality"].widget.choices = offered

    def clean(self) -> None:
        since, until = self.cleaned_data.get("since"), self.cleaned_data.get("until")
        if since and until and since > until:
            self.add_error("until", "The last day is before the first.")


def _modalities(server: Server) -> Sequence[str]:
    collection = server.destination
    return collection.modalities if collection and collection.modalities else PROJECTION_MODALITIES


def start_search(
    owner: User | None,
    server: str,
    since: date | None = None,
    until: date | None = None,
    modality: str = "",
) -> Job:
    """Queues the import, or gives the unfinished job that has the same search."""
    source = named(Server, server)
    collection = source.destination
    days = [day.isoformat().replace("-", "") if day else "" for day in (since, until)]
    search = {"name": server, "dates": "-".join(days) if any(days) else "", "modality": modality}
    limits = [modality, f"since {since}" if since else "", f"until {until}" if until else ""]
    title = f"Importing from {server} into {collection or source.collection}"
    return submit(
        HANDLER,
        search,
        title=", ".join([title, *filter(None, limits)]),
        owner=owner,
        key=f"{source.key} {json.dumps(search)}",
        link=PAGE,
    )


@dataclass(frozen=True)
class SourceState:
    key: str
    title: str
    #: Its name, if it is a server that IRMA can ask.
    server: str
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
    working = AT_WORK.get(type(source), "ready")
    return SourceState(
        key=source.key,
        title=str(source),
        server=source.name if isinstance(source, Server) else "",
        address=source.address,
        callers=source.callers if isinstance(source, Receiver) else [],
        collection=collection.name if collection else source.collection,
        open=bool(collection and collection.open),
        state="stopped" if silent else "failing" if feed.problem else working,
        problem=feed.problem,
        refusal=feed.refusal,
        counts=feed.counts,
        last_arrival=getattr(feed, "last", None),
    )
