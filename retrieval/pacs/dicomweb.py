"""Imports from a DICOMweb server: lists all instances that match a search, and fetches them.

Some servers end every list after a fixed number of matches, whatever the offset, and do not say so.
Orthanc does this under LimitFindInstances and LimitFindResults.
"""

import io
import json
import re
from collections import defaultdict
from collections.abc import Callable, Generator, Iterator
from contextlib import contextmanager, suppress
from datetime import date, timedelta
from email.message import Message
from functools import partial
from string import digits
from typing import Any, Literal, NamedTuple, TypeVar

import requests
from dicomweb_client import DICOMwebClient
from django.conf import settings
from django.db.models import Q
from pydicom.tag import Tag
from requests.adapters import HTTPAdapter, Retry
from requests.exceptions import ChunkedEncodingError, ContentDecodingError

from features.imaging import PROJECTION_MODALITIES
from features.imaging.errors import silence
from retrieval.archive.identity import pseudonym
from retrieval.jobs.runner import Run
from retrieval.pacs.configuration import Server
from retrieval.pacs.inlet import (
    Delivery,
    Inlet,
    SourceFailed,
    Versioned,
    feed,
    mark_of,
)
from retrieval.pacs.models import Arrival

#: To connect, and between two pieces of an answer. A PACS may fetch a study from tape.
SECONDS = 10, 120
#: When this many instances in a row get no answer, the server counts as away, and the job stops.
PATIENCE = 5
RETRY = Retry(
    3,
    backoff_factor=1,
    status_forcelist=(408, 429, 503, 504),
    raise_on_status=False,
    respect_retry_after_header=False,
)
#: Room for the multipart wrapping around a file.
ENVELOPE = 4096
#: These statuses say that the server is busy or away, and nothing about what was asked for.
AWAY = 408, 429, 502, 503, 504
AS_STORED = 'multipart/related; type="application/dicom"; transfer-syntax=*'
_STUDY, _SERIES, _INSTANCE = "0020000D", "0020000E", "00080018"
_STUDY_DATE, _SERIES_SIZE, _PATIENT = "00080020", "00201209", "00100020"
#: A search does not return these by default.
_ASKED_FOR = ["IssuerOfPatientID", "BodyPartExamined", "ViewPosition"]
#: An instance is fetched again when the search gives another value for one of these.
_CORRECTABLE = [
    *_ASKED_FOR,
    *("PatientID", "PatientName", "PatientBirthDate", "PatientSex", "StudyDate", "Rows", "Columns"),
]
_BROKEN_OFF = "The server's answer broke off before the end of the file."

T = TypeVar("T")
Match = dict[str, Any]
Search = Callable[..., list[Match]]


class TooLarge(Exception):
    """An answer is larger than IRMA_MAX_UPLOAD_BYTES."""


class NotDelivered(Exception):
    """One instance cannot be fetched. The import goes on with the others."""


class ServerUnavailable(SourceFailed):
    """The server does not answer now, and may later."""


class NotOffered(SourceFailed):
    """The server refuses this kind of request, or does not know it."""


class Instance(NamedTuple):
    study: str
    series: str
    uid: str
    #: The search's other attributes. They hold the patient's name, and are never stored.
    facts: str

    @property
    def uids(self) -> tuple[str, str, str]:
        return self.study, self.series, self.uid


class RemoteSeries(NamedTuple):
    study: str
    uid: str
    #: The number of its instances, if the server tells.
    size: int | None
    day: date | None
    patient: str


class Session(requests.Session):
    def __init__(self, server: Server) -> None:
        super().__init__()
        self.trust_env = False  # No proxy or .netrc that was meant for the internet.
        self.verify = server.ca_file or True
        self.mount(server.url.rstrip("/"), HTTPAdapter(max_retries=RETRY))
        if server.user:
            self.auth = server.user.encode(), server.password.encode()  # type: ignore[assignment]
        if server.token:
            self.headers["Authorization"] = f"Bearer {server.token}"

    def get_redirect_target(self, resp: requests.Response) -> None:
        """A redirect could lead to a server that the operator has not named."""

    def send(self, request: requests.PreparedRequest, **options: Any) -> requests.Response:
        request.headers.pop("Host", None)  # dicomweb-client's lacks the port.
        request.url = str(request.url).replace("%2A", "*")  # Orthanc knows only this wildcard.
        with super().send(request, **options | {"stream": True}) as response:
            if 300 <= response.status_code < 400:
                raise SourceFailed("The server redirects. Configure the address that it leads to.")
            body = io.BytesIO()
            for piece in response.iter_content(1 << 20):
                body.write(piece)
                if body.tell() > settings.IRMA_MAX_UPLOAD_BYTES + ENVELOPE:
                    raise TooLarge
        body.seek(0)
        # The stream can be read only once, so the client gets a copy that reads from memory.
        copy = requests.Response()
        copy.status_code, copy.reason = response.status_code, response.reason
        copy.headers, copy.encoding = response.headers, response.encoding
        copy.request, copy.url, copy.raw = request, response.url, body
        return copy


class Client(DICOMwebClient):
    def __init__(self, server: Server, session: Session) -> None:
        silence("dicomweb_client")  # It logs addresses and headers,
        silence("urllib3")  # and so does this.
        super().__init__(server.url.rstrip("/"), session, timeout=SECONDS)
        self.set_http_retry_params(retry=False)  # It would repeat even a refused download.
        self._connection, self._page_size = session, server.page_size

    def instances(self, filters: dict[str, str]) -> Iterator[list[Instance]]:
        """QIDO-RS, in pages."""
        search = partial(self.search_for_instances, search_filters=filters, fields=_ASKED_FOR)
        return self._pages(search, _instance)

    def series(self, filters: dict[str, str]) -> list[RemoteSeries]:
        """Empty also if the server does not offer a search for series."""
        search = partial(self.search_for_series, search_filters=filters)
        try:
            return [each for page in self._pages(search, _series) for each in page]
        except NotOffered:
            return []

    def lists_more_than(self, count: int, level: Literal["instances", "series"]) -> bool:
        """True proves that a list of ``count`` matches is below any limit of the server's."""
        search = self.search_for_instances if level == "instances" else self.search_for_series
        try:
            return bool(_page(partial(search, limit=1, offset=count), _series))
        except SourceFailed:  # A server may refuse a search without filters.
            return False

    def _pages(self, search: Search, read: Callable[[Match], T]) -> Iterator[list[T]]:
        """A server may send fewer than were asked for, so only an empty page ends it."""
        offset, last = 0, None
        while page := _page(partial(search, limit=self._page_size, offset=offset), read):
            if page == last:
                raise SourceFailed("The server cannot page: it ignores the offset of a search.")
            yield page
            offset, last = offset + len(page), page

    def file_of(self, instance: Instance) -> bytes:
        """WADO-RS. ``retrieve_instance`` would parse the file here, outside the decoders' limits,
        and lose its bytes. Raises TooLarge, NotDelivered or SourceFailed.
        """
        if not all(re.fullmatch(r"\w[\w.-]*", part, re.ASCII) for part in instance.uids):
            raise NotDelivered("The server lists it without sound UIDs.")
        url = "{}/studies/{}/series/{}/instances/{}".format(self.base_url, *instance.uids)
        with _plain_errors():
            try:
                response = self._connection.get(url, headers={"Accept": AS_STORED}, timeout=SECONDS)
            except (ChunkedEncodingError, ContentDecodingError):
                raise NotDelivered(_BROKEN_OFF) from None
            if not response.ok and response.status_code not in (401, *AWAY):
                raise NotDelivered(f"The server answered {response.status_code} for it.")
            response.raise_for_status()
        return _file_in(response)


def _page(search: Search, read: Callable[[Match], T]) -> list[T]:
    try:
        with _plain_errors():
            found = search()
        return list(map(read, found))
    except TooLarge:
        raise SourceFailed("A page of the search is too large. Lower page_size.") from None
    except (ValueError, LookupError, TypeError, AttributeError):
        raise NotOffered("The answer is not DICOMweb's. Check the server's url.") from None


def _instance(match: Match) -> Instance:
    study, series, uid = (_first(match[tag]) for tag in (_STUDY, _SERIES, _INSTANCE))
    facts = [match.get(f"{Tag(name):08X}", {}).get("Value") or [] for name in _CORRECTABLE]
    return Instance(study, series, uid, json.dumps(facts, sort_keys=True))


def _series(match: Match) -> RemoteSeries:
    size, day = _first(match.get(_SERIES_SIZE, {})), None
    with suppress(ValueError):
        day = date.fromisoformat(_first(match.get(_STUDY_DATE, {})))
    sound_day = day if day and date.min < day < date.max else None
    known_size = int(size) if size.isdecimal() else None
    patient = _first(match.get(_PATIENT, {}))
    return RemoteSeries(
        _first(match[_STUDY]), _first(match[_SERIES]), known_size, sound_day, patient
    )


def _first(attribute: dict[str, Any]) -> str:
    return str((attribute.get("Value") or [""])[0])


def _file_in(response: requests.Response) -> bytes:
    """The first part of the answer, which is whole only if a boundary follows it (RFC 2046)."""
    header = Message()
    header["Content-Type"] = response.headers.get("Content-Type", "")
    if header.get_content_type() not in ("application/dicom", "multipart/related"):
        raise NotDelivered("The server's answer holds no file.")
    if not (boundary := header.get_boundary()):
        return response.content
    body, delimiter = response.content, f"--{boundary}".encode()
    try:
        start = body.index(b"\r\n\r\n", body.index(delimiter)) + 4
        return body[start : body.index(b"\r\n" + delimiter, start)]
    except ValueError:
        raise NotDelivered(_BROKEN_OFF) from None


def _status(error: requests.HTTPError) -> int:
    assert error.response is not None
    return error.response.status_code


@contextmanager
def _plain_errors() -> Iterator[None]:
    """The libraries' own messages quote addresses, with their UIDs."""
    try:
        yield
    except requests.HTTPError as error:
        status = _status(error)
        advice = "credentials" if status in (401, 403) else "url and its log"
        kind = (
            ServerUnavailable if status in AWAY else SourceFailed if status == 401 else NotOffered
        )
        raise kind(f"The server answered {status}. Check its {advice}.") from None
    except requests.exceptions.SSLError:
        raise SourceFailed("TLS with the server failed. Check its url and ca_file.") from None
    except requests.JSONDecodeError:
        raise
    except requests.RequestException:
        raise ServerUnavailable(
            "The server does not answer. Resume the job when it does."
        ) from None
    except OSError:
        raise SourceFailed("The server's ca_file cannot be read.") from None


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


def _is_cut(
    client: Client, filters: dict[str, str], series: list[RemoteSeries], doubt: bool
) -> bool:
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


def _by_date(filters: dict[str, str], series: list[RemoteSeries]) -> list[dict[str, str]]:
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


def _by_patient(series: list[RemoteSeries]) -> list[dict[str, str]]:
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
                    except ServerUnavailable as error:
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
