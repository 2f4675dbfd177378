"""Imports what a search finds on a PACS, over DICOMweb or DIMSE alike."""

from collections import deque
from collections.abc import Callable, Generator, Iterator
from collections.abc import Collection as Several
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from itertools import chain, islice

from django.db import connections
from django.db.models import Q

from features.imaging import PROJECTION_MODALITIES
from retrieval.archive.identity import LOOKUPS, pseudonym
from retrieval.core.batching import chunks
from retrieval.ingest.models import Outcome
from retrieval.jobs.runner import Cancelled, Run
from retrieval.pacs.client import (
    Match,
    NotDelivered,
    Pacs,
    ServerUnavailable,
    SourceFailed,
    TooLarge,
    awaited,
)
from retrieval.pacs.configuration import DimseServer, Server, WebServer
from retrieval.pacs.inlet import Delivery, Inlet, feed, mark_of
from retrieval.pacs.listing import Lister, uids_of
from retrieval.pacs.models import Arrival

#: When this many instances in a row get no answer, the server counts as away, and the job stops.
PATIENCE = 5
#: This many files are asked for together, and are fetched before the import needs them.
AHEAD = 8
STAGE = "Fetching images"
#: An instance is fetched again when the search gives another value for one of these.
CORRECTABLE = (
    *("PatientID", "IssuerOfPatientID", "PatientName", "PatientBirthDate", "PatientSex"),
    *("StudyDate", "AccessionNumber", "BodyPartExamined", "ViewPosition", "Rows", "Columns"),
)


def connect(server: Server, tick: Callable[[], object]) -> Pacs:
    """The clients are imported here, because their libraries are slow to load."""
    if isinstance(server, WebServer):
        from retrieval.pacs.dicomweb import WebClient

        return Pacs(WebClient(server), tick)
    from retrieval.pacs.dimse import DimseClient

    assert isinstance(server, DimseServer)
    return Pacs(DimseClient(server), tick)


def version_of(instance: Match, *more: object) -> str:
    """The keyed hash of what a correction changes."""
    return pseudonym(ascii([*(instance.get(key, "") for key in CORRECTABLE), *more]))


def import_matches(run: Run, server: Server, dates: str, modality: str) -> dict[str, int]:
    """Searches from the start, also after an interruption, and fetches what is missing.

    An offset cannot be a checkpoint, since the results shift when the server's images change.
    """
    inlet = Inlet(server)
    taken = inlet.collection.modalities or PROJECTION_MODALITIES
    filters = {"StudyDate": dates} if dates else {}
    fetcher = Fetcher(run, server, filters, [modality] if modality else taken, taken)
    run.report(0, 0, STAGE)
    return feed(run, inlet, fetcher.files()) | {"found": fetcher.found}


@dataclass
class Fetcher:
    """Lists and fetches in a thread of its own, which goes on while the job's thread stores."""

    run: Run
    server: Server
    filters: Match
    #: The modalities to search for, and those that the collection takes.
    wanted: Several[str]
    taken: Several[str]
    found: int = 0
    stopped: bool = False
    postponed: SourceFailed | None = None

    def files(self) -> Generator[Delivery, None, None]:
        """In the order of the search. Only the caller's thread writes to the database."""
        fetched = self._fetched()
        with ThreadPoolExecutor(1, "pull") as thread:
            try:
                ahead = deque(thread.submit(next, fetched, None) for _ in range(AHEAD))
                while step := awaited(ahead.popleft(), self._report):
                    deliver, version = step
                    ahead.append(thread.submit(next, fetched, None))
                    self._report()
                    item = deliver()
                    item.version = version
                    yield item
                self._report()
            finally:
                self.stopped = True
                thread.submit(fetched.close)
                thread.submit(connections.close_all)

    def _report(self) -> None:
        self.run.report(self.found, 0, STAGE)

    def _check_stopped(self) -> None:
        if self.stopped:
            raise Cancelled

    def _fetched(self) -> Generator[tuple[Callable[[], Delivery], str], None, None]:
        """Fetches every missing instance that it can, and only then raises any failure."""
        unanswered = 0
        with connect(self.server, self._check_stopped) as pacs:
            missing = self._missing(pacs)
            # The first group is small, because the decoders are idle until it has come.
            for some in chain([list(islice(missing, 2))], chunks(missing, AHEAD)):
                pacs.prefetch([instance for instance, _, _ in some])
                for instance, mark, version in some:
                    try:
                        yield _fetch(pacs, instance, mark), version
                        unanswered = 0
                    except ServerUnavailable as error:
                        self.postponed, unanswered = self.postponed or error, unanswered + 1
                        if unanswered == PATIENCE:
                            raise
        if self.postponed:
            raise self.postponed

    def _listed(self, pacs: Pacs) -> Iterator[list[Match]]:
        try:
            for page in Lister(pacs).instances(self.filters, self.wanted):
                yield from chunks(page, LOOKUPS)
        except SourceFailed as error:
            self.postponed = error

    def _missing(self, pacs: Pacs) -> Iterator[tuple[Match, str, str]]:
        """Each new or corrected instance, with its mark and its version."""
        # What failed is tried again by the next import, but not by this one.
        settled = Q(entry__image__isnull=False) | Q(entry__outcome=Outcome.SKIPPED)
        settled |= Q(created__gte=self.run.job.created)
        for some in self._listed(pacs):
            listed = {mark_of(self.server, uids_of(instance)): instance for instance in some}
            had = Arrival.objects.filter(settled, mark__in=list(listed)).order_by("pk")
            versions = dict(had.values_list("mark", "version"))
            for mark, instance in listed.items():
                self.found += 1
                # One that was skipped for its modality is fetched once the collection takes that.
                version = version_of(instance, instance.get("Modality") in self.taken)
                if versions.get(mark) != version:
                    yield instance, mark, version


def _fetch(pacs: Pacs, instance: Match, mark: str) -> Callable[[], Delivery]:
    """The job's thread makes the delivery, so that its checksum does not delay the next fetch."""
    try:
        return partial(Delivery.of, pacs.fetch(instance), mark)
    except TooLarge:
        return partial(Delivery.too_large, mark)
    except NotDelivered as error:
        return partial(Delivery.unread, str(error), mark)
