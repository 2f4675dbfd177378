"""Lists all instances that match a DICOMweb search, and imports them.

Some servers end every list after a fixed number of matches, whatever the offset, and do not say so.
Orthanc does this under LimitFindInstances and LimitFindResults.
"""

from collections import defaultdict
from collections.abc import Generator, Iterator
from datetime import timedelta
from string import digits

from django.db.models import Q

from features.imaging import PROJECTION_MODALITIES
from retrieval.archive.identity import pseudonym
from retrieval.jobs.runner import Run
from retrieval.pacs.configuration import Server
from retrieval.pacs.dicomweb import Away, Client, Instance, NotDelivered, Series, Session, TooLarge
from retrieval.pacs.inlet import (
    Delivery,
    Inlet,
    SourceFailed,
    Versioned,
    feed,
    mark_of,
)
from retrieval.pacs.models import Arrival

#: When this many instances in a row get no answer, the server counts as away, and the job stops.
PATIENCE = 5
ADVICE = (
    "The server ends its lists early, so images may be missing. Those that it listed are kept. "
    "Import shorter ranges of dates, or lift its limit (in Orthanc, LimitFindInstances and "
    "LimitFindResults)."
)


class CutShort(SourceFailed):
    """The server has left matches out of its list."""


def all_instances(client: Client, filters: dict[str, str]) -> Iterator[list[Instance]]:
    """In pages, each instance once. Raises CutShort after the last if some may be missing."""
    seen: dict[str, set[str]] = defaultdict(set)

    def unseen(page: list[Instance]) -> list[Instance]:
        new = [each for each in page if each.uid not in seen[each.series]]
        for each in new:
            seen[each.series].add(each.uid)
        return new

    listed = 0
    for page in client.instances(filters):
        listed += len(page)
        yield unseen(page)
    if not listed or client.lists_more_than(listed, "instances"):
        return

    # Either the server holds nothing else, or this is its limit. Its series tell which.
    if not (series := client.series(filters)):
        return
    for each in series:
        if each.size != len(seen[each.uid]):
            within = {"StudyInstanceUID": each.study, "SeriesInstanceUID": each.uid}
            yield from map(unseen, client.instances(within))
    has_limit = sum(map(len, seen.values())) > listed
    for each in series:
        found = len(seen[each.uid])
        if found >= listed and (has_limit if each.size is None else each.size > found):
            raise CutShort(ADVICE)
    if seen.keys() - {each.uid for each in series} or _is_cut(client, filters, series, has_limit):
        raise CutShort(ADVICE)


def _is_cut(client: Client, filters: dict[str, str], series: list[Series], doubt: bool) -> bool:
    """Whether the list of series was cut short too. Where no search can tell, ``doubt`` decides."""
    if client.lists_more_than(len(series), "series"):
        return False
    # A search for a part of them has room for series that the whole search had none for.
    known = {each.uid for each in series}
    for division in _by_date(filters, series), _by_patient(series):
        parts = [client.series(filters | narrower) for narrower in division]
        found = {each.uid for part in parts for each in part}
        if found - known:
            return not client.lists_more_than(len(series), "series")  # They may just have arrived.
        if found == known and max(map(len, parts)) < len(series):
            return False
    return doubt


def _by_date(filters: dict[str, str], series: list[Series]) -> list[dict[str, str]]:
    """Searches for the middle one of the series' days, and for the days before and after it."""
    if not (days := sorted({each.day for each in series if each.day})):
        return []
    since, _, until = filters.get("StudyDate", "").partition("-")
    middle = days[len(days) // 2]
    ranges = [day := f"{middle:%Y%m%d}"]
    if since != day:
        ranges.append(f"{since}-{middle - timedelta(1):%Y%m%d}")
    if until != day:
        ranges.append(f"{middle + timedelta(1):%Y%m%d}-{until}")
    return [{"StudyDate": dates} for dates in ranges]


def _by_patient(series: list[Series]) -> list[dict[str, str]]:
    """Searches for the patients by the last character of their ids."""
    endings = {each.patient[-1:] for each in series} | set(digits)
    return [{"PatientID": f"*{ending}"} for ending in sorted(endings) if ending.isalnum()]


def import_matches(run: Run, server: Server, dates: str, modality: str) -> dict[str, int]:
    """Searches from the start, also after an interruption, and fetches what is missing.

    An offset cannot be a checkpoint, since the results shift when the server's images change.
    """
    inlet = Inlet(server)
    wanted = [modality] if modality else inlet.collection.modalities or PROJECTION_MODALITIES
    searches = [{"Modality": each} | ({"StudyDate": dates} if dates else {}) for each in wanted]
    with Session(server) as session:
        counts = feed(run, inlet, _missing(run, server, Client(server, session), searches))
    return counts | {"found": run.job.done}


def _missing(
    run: Run, server: Server, client: Client, searches: list[dict[str, str]]
) -> Generator[Versioned, None, None]:
    """Fetches every new or corrected instance that it can, and only then raises any failure."""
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
