"""The job that imports what a DICOMweb search finds."""

from collections.abc import Generator

from django.db.models import Q

from features.imaging import PROJECTION_MODALITIES
from retrieval.jobs.runner import Run
from retrieval.pacs.arriving import Delivery, Inlet, mark_of
from retrieval.pacs.configuration import Server, named
from retrieval.pacs.dicomweb import Client, Instance, NotDelivered, Session, TooLarge
from retrieval.pacs.feeding import feed, shown_failures
from retrieval.pacs.models import Arrival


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
) -> Generator[Delivery, None, None]:
    # What failed or was skipped is tried again by the next import, but not by this one.
    settled = Q(entry__image__isnull=False) | Q(created__gte=run.job.created)
    found = 0
    run.report(found, 0, "Fetching images")
    for page in (page for filters in searches for page in client.pages(filters)):
        listed = {mark_of(server, instance): instance for instance in page}
        had = Arrival.objects.filter(settled, mark__in=list(listed))
        old = set(had.values_list("mark", flat=True))
        for mark, instance in listed.items():
            run.report(found := found + 1, 0, "Fetching images")
            if mark not in old:
                yield _fetch(client, instance, mark)


def _fetch(client: Client, instance: Instance, mark: str) -> Delivery:
    try:
        return Delivery.of(client.file_of(instance), mark)
    except TooLarge:
        return Delivery.too_large(mark)
    except NotDelivered as error:
        return Delivery.unread(str(error), mark)
