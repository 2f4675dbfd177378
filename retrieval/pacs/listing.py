"""Lists all the instances that match a search, or fails. It never passes a part off as the whole.

Some servers end every list after a fixed number of matches, whatever the offset, and do not say so.
Orthanc does this under LimitFindInstances and LimitFindResults.
"""

from collections import defaultdict
from collections.abc import Iterator
from datetime import timedelta
from string import digits

from retrieval.pacs.dicomweb import Client, Instance, Series
from retrieval.pacs.feeding import SourceFailed

ADVICE = (
    "The server ends its lists early, so images may be missing. Those that it listed are kept. "
    "Import shorter ranges of dates, or lift its limit (in Orthanc, LimitFindInstances and "
    "LimitFindResults)."
)


class CutShort(SourceFailed):
    pass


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
