"""The job that imports what a DICOMweb search finds."""

from collections.abc import Generator

from django.db.models import Q

from features.imaging import PROJECTION_MODALITIES
from retrieval.archive.identity import pseudonym
from retrieval.jobs.runner import Run
from retrieval.pacs.arriving import Delivery, Inlet, mark_of
from retrieval.pacs.configuration import Server, named
from retrieval.pacs.dicomweb import Away, Client, Instance, NotDelivered, Session, TooLarge
from retrieval.pacs.feeding import SourceFailed, Versioned, feed, shown_failures
from retrieval.pacs.listing import CutShort, all_instances
from retrieval.pacs.models import Arrival

#: When so many instances in a row get no answer, the server counts as away, and the job stops.
PATIENCE = 5


def search_job(run: Run, name: str, dates: str, modality: str) -> dict[str, int]:
    """Each attempt searches from the start and fetches what is missing. An offset would be no
    checkpoint, since the results shift when the server gains or loses an image.
    """
    with shown_failures(f"servers.{name}"):
        server = named(Server, name)
        inlet = Inlet(server)
        wanted = [modality] if modality else inlet.collection.modalities or PROJECTION_MODALITIES
        searches = [{"Modality": each} | ({"StudyDate": dates} if dates else {}) for each in wanted]
        with Session(server) as session:
            counts = feed(run, inlet, _missing(run, server, Client(server, session), searches))
        return counts | {"found": run.job.done}


def _missing(
    run: Run, server: Server, client: Client, searches: list[dict[str, str]]
) -> Generator[Versioned, None, None]:
    """Whatever fails the job at the end, all that can be had is fetched first."""
    # What failed or was skipped is tried again by the next import, but not by this one.
    settled = Q(entry__image__isnull=False) | Q(created__gte=run.job.created)
    found, unanswered = 0, 0
    postponed: SourceFailed | None = None
    run.report(found, 0, "Fetching images")
    for filters in searches:
        try:
            for page in all_instances(client, filters):
                listed = {mark_of(server, instance.uids): instance for instance in page}
                had = Arrival.objects.filter(settled, mark__in=list(listed)).order_by("pk")
                versions = dict(had.values_list("mark", "version"))
                for mark, instance in listed.items():
                    run.report(found := found + 1, 0, "Fetching images")
                    if versions.get(mark) == (version := pseudonym(instance.facts)):
                        continue
                    try:
                        yield _fetch(client, instance, mark), version
                        unanswered = 0
                    except Away as error:
                        postponed, unanswered = error, unanswered + 1
                        if unanswered == PATIENCE:
                            raise
        except CutShort as error:
            postponed = error
    if postponed:
        raise postponed


def _fetch(client: Client, instance: Instance, mark: str) -> Delivery:
    try:
        return Delivery.of(client.file_of(instance), mark)
    except TooLarge:
        return Delivery.too_large(mark)
    except NotDelivered as error:
        return Delivery.unread(str(error), mark)
