"""A DICOMweb client that talks to one configured server, and holds no more than the limit."""

import io
import json
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from datetime import date
from email.message import Message
from functools import partial
from typing import Any, Literal, NamedTuple, TypeVar

import requests
from dicomweb_client import DICOMwebClient
from django.conf import settings
from pydicom.tag import Tag
from requests.adapters import HTTPAdapter, Retry
from requests.exceptions import ChunkedEncodingError, ContentDecodingError

from features.imaging.errors import silence
from retrieval.pacs.configuration import Server
from retrieval.pacs.inlet import SourceFailed

#: To connect, and between two pieces of an answer. A PACS may fetch a study from tape.
SECONDS = 10, 120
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
    """One instance fails, and the others go on."""


class Away(SourceFailed):
    """The server does not answer now, and may later."""


class NotOffered(SourceFailed):
    """The server refuses this kind of request, or does not know it."""


class Instance(NamedTuple):
    study: str
    series: str
    uid: str
    #: What the search says of it besides. This holds the patient's name, and is never stored.
    facts: str

    @property
    def uids(self) -> tuple[str, str, str]:
        return self.study, self.series, self.uid


class Series(NamedTuple):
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

    def series(self, filters: dict[str, str]) -> list[Series]:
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


def _series(match: Match) -> Series:
    size, day = _first(match.get(_SERIES_SIZE, {})), None
    with suppress(ValueError):
        day = date.fromisoformat(_first(match.get(_STUDY_DATE, {})))
    sound_day = day if day and date.min < day < date.max else None
    known_size = int(size) if size.isdecimal() else None
    patient = _first(match.get(_PATIENT, {}))
    return Series(_first(match[_STUDY]), _first(match[_SERIES]), known_size, sound_day, patient)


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
        kind = Away if status in AWAY else SourceFailed if status == 401 else NotOffered
        raise kind(f"The server answered {status}. Check its {advice}.") from None
    except requests.exceptions.SSLError:
        raise SourceFailed("TLS with the server failed. Check its url and ca_file.") from None
    except requests.JSONDecodeError:
        raise
    except requests.RequestException:
        raise Away("The server does not answer. Resume the job when it does.") from None
    except OSError:
        raise SourceFailed("The server's ca_file cannot be read.") from None
