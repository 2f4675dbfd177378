"""A DICOMweb client that talks to one configured server, and holds no more than the limit."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

import requests
from dicomweb_client import DICOMwebClient
from django.conf import settings
from requests.adapters import HTTPAdapter, Retry

from features.imaging.errors import silence
from retrieval.pacs.configuration import Server
from retrieval.pacs.feeding import SourceFailed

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
#: These concern one instance. Any other status stops the import.
OF_ONE_INSTANCE = {400, 404, 406, 410, 500}
AS_STORED = 'multipart/related; type="application/dicom"; transfer-syntax=*'
_UID_TAGS = "0020000D", "0020000E", "00080018"


class TooLarge(Exception):
    pass


class NotDelivered(Exception):
    """One instance fails, and the others go on."""


class Instance(NamedTuple):
    study: str
    series: str
    uid: str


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
        with super().send(request, **options | {"stream": True}) as response:
            if 300 <= response.status_code < 400:
                raise SourceFailed("The server redirects. Configure the address that it leads to.")
            pieces, room = [], settings.IRMA_MAX_UPLOAD_BYTES + ENVELOPE
            for piece in response.iter_content(1 << 20):
                pieces.append(piece)
                if (room := room - len(piece)) < 0:
                    raise TooLarge
            response._content = b"".join(pieces)
        return response


class Client(DICOMwebClient):
    def __init__(self, server: Server, session: Session) -> None:
        silence("dicomweb_client")  # It logs addresses and headers,
        silence("urllib3")  # and so does this.
        super().__init__(server.url.rstrip("/"), session, timeout=SECONDS)
        self.set_http_retry_params(retry=False)  # It would repeat even a refused download.
        self._page_size = server.page_size

    def pages(self, filters: dict[str, str]) -> Iterator[list[Instance]]:
        """QIDO-RS. A server may send fewer than were asked for, so only an empty page ends it."""
        offset, last = 0, None
        while page := self._page(filters, offset):
            if page == last:
                raise SourceFailed("The server cannot page: it ignores the offset of a search.")
            yield page
            offset, last = offset + len(page), page

    def _page(self, filters: dict[str, str], offset: int) -> list[Instance]:
        try:
            with _plain_errors():
                found = self.search_for_instances(
                    limit=self._page_size, offset=offset, search_filters=filters
                )
            return [Instance(*(_first(match[tag]) for tag in _UID_TAGS)) for match in found]
        except TooLarge:
            raise SourceFailed("A page of the search is too large. Lower page_size.") from None
        except (ValueError, LookupError, TypeError, AttributeError):
            raise SourceFailed("The answer is not DICOMweb's. Check the server's url.") from None

    def file_of(self, instance: Instance) -> bytes:
        """WADO-RS. ``retrieve_instance`` would parse the file here, outside the decoders' limits,
        and lose its bytes. Raises TooLarge or NotDelivered.
        """
        if not all(re.fullmatch(r"\w[\w.-]*", part, re.ASCII) for part in instance):
            raise NotDelivered("The server lists it without sound UIDs.")
        url = "{}/studies/{}/series/{}/instances/{}".format(self.base_url, *instance)
        with _plain_errors():
            try:
                response = self._http_get(url, headers={"Accept": AS_STORED})
            except requests.HTTPError as error:
                if (status := _status(error)) in OF_ONE_INSTANCE:
                    raise NotDelivered(f"The server answered {status} for it.") from None
                raise
        if response.headers.get("Content-Type", "").startswith("application/dicom"):
            return response.content
        try:
            return bytes(next(self._decode_multipart_message(response, stream=False)))
        except (ValueError, KeyError, StopIteration):
            raise NotDelivered("The server's answer holds no file.") from None


def _first(attribute: dict[str, Any]) -> str:
    return str(attribute.get("Value", [""])[0])


def _status(error: requests.HTTPError) -> int:
    assert error.response is not None
    return error.response.status_code


@contextmanager
def _plain_errors() -> Iterator[None]:
    """The libraries' own messages quote addresses, with their UIDs."""
    try:
        yield
    except requests.HTTPError as error:
        advice = "credentials" if _status(error) in (401, 403) else "url and its log"
        raise SourceFailed(f"The server answered {_status(error)}. Check its {advice}.") from None
    except requests.exceptions.SSLError:
        raise SourceFailed("TLS with the server failed. Check its url and ca_file.") from None
    except requests.JSONDecodeError:
        raise
    except requests.RequestException:
        raise SourceFailed("The server does not answer. Resume the job when it does.") from None
    except OSError:
        raise SourceFailed("The server's ca_file cannot be read.") from None
