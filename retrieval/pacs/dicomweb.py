"""The client for a DICOMweb server: QIDO-RS and WADO-RS."""

import io
import json
import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from email.message import Message
from itertools import takewhile
from typing import Any
from urllib.parse import quote, urlencode

import requests
from django.conf import settings
from pydicom.datadict import keyword_for_tag
from requests.exceptions import ChunkedEncodingError, ContentDecodingError
from urllib3.exceptions import InvalidHeader
from urllib3.util import Retry

from features.imaging.errors import silence
from retrieval.pacs.client import (
    ANSWER_SECONDS,
    CONNECT_SECONDS,
    KEYS,
    UID,
    Level,
    Match,
    Matches,
    NotDelivered,
    NotOffered,
    ServerBusy,
    ServerUnavailable,
    SourceFailed,
    TooLarge,
    connection_failure,
)
from retrieval.pacs.configuration import WebServer

#: Room for the multipart wrapping around a file.
ENVELOPE = 4096
#: These statuses ask to try again, and say nothing about what was asked for.
BUSY = 408, 429, 503, 504
AS_STORED = 'multipart/related; type="application/dicom"; transfer-syntax=*'
_RESOURCES: dict[Level, str] = {"STUDY": "studies", "SERIES": "series", "IMAGE": "instances"}
_BROKEN_OFF = "The server's answer broke off before the end of the file."


class HttpRefusal(Exception):
    """An error status that concerns this one request."""

    def __init__(self, status: int) -> None:
        self.status = status


class WebClient:
    pages = True

    def __init__(self, server: WebServer) -> None:
        silence("urllib3")  # It logs addresses.
        server.tls_context()  # It says which file is at fault, and requests would not.
        self._server, self._session = server, requests.Session()
        self._session.trust_env = False  # No proxy or .netrc that was meant for the internet.
        # Orthanc would gzip each film, which takes longer than sending it.
        self._session.headers["Accept-Encoding"] = "identity"
        self._session.verify = server.ca_file or True
        if server.certificate_file:
            self._session.cert = server.certificate_file, server.key_file or server.certificate_file
        if server.user:
            self._session.auth = server.user.encode(), server.password.encode()  # type: ignore[assignment]
        if server.token:
            self._session.headers["Authorization"] = f"Bearer {server.token}"

    def close(self) -> None:
        self._session.close()

    def search(self, level: Level, filters: Match, offset: int, limit: int | None) -> Matches:
        path, query, keys = _search_of(level, filters)
        fields = [("includefield", key) for key in keys]
        page = [("limit", limit or self._server.page_size), ("offset", offset)]
        # Orthanc knows the wildcard only if it is not escaped.
        text = urlencode([*query.items(), *fields, *page], safe="*", quote_via=quote)
        try:
            _, body = self._get(f"{path}?{text}", "application/dicom+json, application/json")
            return Matches([_match(each) for each in json.loads(body or b"[]")])
        except HttpRefusal as refusal:
            if refusal.status == 413:  # The search has too many matches.
                return Matches([], capped=True)
            advice = "credentials" if refusal.status == 403 else "url and its log"
            raise NotOffered(f"The server answered {refusal.status}. Check its {advice}.") from None
        except TooLarge:
            raise SourceFailed("A page of the search is too large. Lower page_size.") from None
        except NotDelivered:
            raise ServerUnavailable("The server's answer to a search broke off.") from None
        except (ValueError, LookupError, TypeError, AttributeError):
            raise NotOffered("The answer is not DICOMweb's. Check the server's url.") from None

    def prefetch(self, instances: list[Match]) -> None:
        """A request over a kept connection costs little, so each instance has its own."""

    def fetch(self, instance: Match) -> bytes:
        uids = [instance.get(keyword, "") for keyword in UID.values()]
        if not all(map(_is_sound, uids)):
            raise NotDelivered("The server lists it without sound UIDs.")
        try:
            return _file_in(
                *self._get("studies/{}/series/{}/instances/{}".format(*uids), AS_STORED)
            )
        except HttpRefusal as refusal:
            raise NotDelivered(f"The server answered {refusal.status} for it.") from None

    def _get(self, path: str, accept: str) -> tuple[str, bytes]:
        """The answer's content type and body."""
        with (
            _plain_errors(),
            self._session.get(
                f"{self._server.url.rstrip('/')}/{path}",
                headers={"Accept": accept},
                timeout=(CONNECT_SECONDS, ANSWER_SECONDS),
                allow_redirects=False,  # It could lead to a server that the operator has not named.
                stream=True,
            ) as response,
        ):
            _check_status(response)
            body = io.BytesIO()
            for piece in response.iter_content(1 << 20):
                body.write(piece)
                if body.tell() > settings.IRMA_MAX_UPLOAD_BYTES + ENVELOPE:
                    raise TooLarge("The file is too large.")
        return response.headers.get("Content-Type", ""), body.getvalue()


def _is_sound(uid: str) -> bool:
    return bool(re.fullmatch(r"\w[\w.-]*", uid, re.ASCII))


def _search_of(level: Level, filters: Match) -> tuple[str, Match, list[str]]:
    """The path, the filters that are not part of it, and the attributes to ask for."""
    path, query = "", dict(filters)
    higher = list(UID)[: list(UID).index(level)]
    for each in takewhile(lambda each: _is_sound(filters.get(UID[each], "")), higher):
        path += f"{_RESOURCES[each]}/{query.pop(UID[each])}/"
    # Counts and lists of a higher level would be computed anew for each match.
    summaries = "NumberOf", "ModalitiesIn"
    keys = [key for each in higher for key in KEYS[each] if not key.startswith(summaries)]
    return path + _RESOURCES[level], query, [*keys, *KEYS[level]]


def _match(attributes: dict[str, Any]) -> Match:
    def text(value: Any) -> str:
        return str(value.get("Alphabetic", "") if isinstance(value, dict) else value or "")

    return {
        keyword_for_tag(int(tag, 16)): "\\".join(map(text, each.get("Value") or [])).strip()
        for tag, each in attributes.items()
    }


def _check_status(response: requests.Response) -> None:
    status = response.status_code
    if 300 <= status < 400:
        raise SourceFailed("The server redirects. Configure the address that it leads to.")
    if status == 401:
        raise SourceFailed("The server answered 401. Check its credentials.")
    if status in BUSY:
        seconds = None
        with suppress(InvalidHeader, ValueError):
            seconds = Retry(0).parse_retry_after(response.headers.get("Retry-After", ""))
        raise ServerBusy(f"The server is busy, and answered {status}. Try again later.", seconds)
    if status == 502:
        raise ServerUnavailable("The server answered 502: its gateway cannot reach the PACS.")
    if not response.ok:
        raise HttpRefusal(status)


def _file_in(content_type: str, body: bytes) -> bytes:
    """The first part of the answer, which is whole only if a boundary follows it (RFC 2046)."""
    header = Message()
    header["Content-Type"] = content_type
    if header.get_content_type() not in ("application/dicom", "multipart/related"):
        raise NotDelivered("The server's answer holds no file.")
    if not (boundary := header.get_boundary()):
        return body
    delimiter = f"--{boundary}".encode()
    try:
        start = body.index(b"\r\n\r\n", body.index(delimiter)) + 4
        return body[start : body.index(b"\r\n" + delimiter, start)]
    except ValueError:
        raise NotDelivered(_BROKEN_OFF) from None


@contextmanager
def _plain_errors() -> Iterator[None]:
    """The libraries' own messages quote addresses, with their UIDs."""
    try:
        yield
    except (ChunkedEncodingError, ContentDecodingError):
        raise NotDelivered(_BROKEN_OFF) from None
    except OSError as error:
        cause: BaseException = error
        while earlier := cause.__context__:  # The first error is the socket's.
            cause = earlier
        failure = connection_failure(cause)
        # A server may close a kept connection just as a request is sent over it.
        dropped = isinstance(cause, ConnectionResetError)
        raise (ServerBusy(str(failure), 0) if dropped else failure) from None
