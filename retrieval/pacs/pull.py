"""Imports what a search finds on a PACS, over DICOMweb or DIMSE alike."""

from collections.abc import Callable, Generator
from collections.abc import Collection as Several

from django.db.models import Q

from features.imaging import PROJECTION_MODALITIES
from retrieval.archive.identity import LOOKUPS, pseudonym
from retrieval.core.batching import chunks
from retrieval.ingest.models import Outcome
from retrieval.jobs.runner import Run
from retrieval.pacs.client import (
    Match,
    NotDelivered,
    Pacs,
    ServerUnavailable,
    SourceFailed,
    TooLarge,
)
from retrieval.pacs.configuration import DimseServer, Server, WebServer
from retrieval.pacs.inlet import Delivery, Inlet, Versioned, feed, mark_of
from retrieval.pacs.listing import CutShort, Lister, uids_of
from retrieval.pacs.models import Arrival

#: When this many instances in a row get no answer, the server counts as away, and the job stops.
PATIENCE = 5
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
    wanted = [modality] if modality else taken

    def files() -> Generator[Versioned, None, None]:
        """It hangs up after the last file, and so before the images are prepared for search."""
        with connect(server, lambda: run.report(run.job.done, 0, STAGE)) as pacs:
            yield from _missing(run, server, pacs, filters, wanted, taken)

    run.report(0, 0, STAGE)
    return feed(run, inlet, files()) | {"found": run.job.done}


def _missing(
    run: Run, server: Server, pacs: Pacs, filters: Match, wanted: Several[str], taken: Several[str]
) -> Generator[Versioned, None, None]:
    """Fetches every new or corrected instance that it can, and only then raises any failure."""
    # What failed is tried again by the next import, but not by this one.
    settled = Q(entry__image__isnull=False) | Q(entry__outcome=Outcome.SKIPPED)
    settled |= Q(created__gte=run.job.created)
    found, unanswered = 0, 0
    postponed: SourceFailed | None = None
    pages = Lister(pacs).instances(filters, wanted)
    try:
        for some in (some for page in pages for some in chunks(page, LOOKUPS)):
            listed = {mark_of(server, uids_of(instance)): instance for instance in some}
            had = Arrival.objects.filter(settled, mark__in=list(listed)).order_by("pk")
            versions = dict(had.values_list("mark", "version"))
            for mark, instance in listed.items():
                run.report(found := found + 1, 0, STAGE)
                # One that was skipped for its modality is fetched once the collection takes that.
                version = version_of(instance, instance.get("Modality") in taken)
                if versions.get(mark) == version:
                    continue
                try:
                    yield _fetch(pacs, instance, mark), version
                    unanswered = 0
                except ServerUnavailable as error:
                    postponed, unanswered = error, unanswered + 1
                    if unanswered == PATIENCE:
                        raise
    except CutShort as error:
        postponed = error
    if postponed:
        raise postponed


def _fetch(pacs: Pacs, instance: Match, mark: str) -> Delivery:
    try:
        return Delivery.of(pacs.fetch(instance), mark)
    except TooLarge:
        return Delivery.too_large(mark)
    except NotDelivered as error:
        return Delivery.unread(str(error), mark)
