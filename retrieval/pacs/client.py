"""What the two clients of a PACS have in common, and how they are called without blocking."""

import socket
import ssl
import threading
import time
from collections.abc import Callable
from concurrent.futures import Future, wait
from contextlib import suppress
from typing import Any, Literal, NamedTuple, Protocol, Self, TypeVar

from features.errors import UserError

T = TypeVar("T")
Level = Literal["STUDY", "SERIES", "IMAGE"]
#: DICOM attributes by keyword. They may name a patient, and are never stored or logged.
Match = dict[str, str]

UID: dict[Level, str] = {
    "STUDY": "StudyInstanceUID",
    "SERIES": "SeriesInstanceUID",
    "IMAGE": "SOPInstanceUID",
}
#: What a search asks for at each level, besides the UID.
KEYS: dict[Level, tuple[str, ...]] = {
    "STUDY": (
        *("PatientID", "IssuerOfPatientID", "PatientName", "PatientBirthDate", "PatientSex"),
        *("StudyDate", "StudyTime", "AccessionNumber"),
        *("ModalitiesInStudy", "NumberOfStudyRelatedSeries", "NumberOfStudyRelatedInstances"),
    ),
    "SERIES": ("Modality", "BodyPartExamined", "NumberOfSeriesRelatedInstances"),
    "IMAGE": ("SOPClassUID", "ViewPosition", "Rows", "Columns"),
}

#: Between two pieces of an answer, a PACS may fetch a study from tape.
CONNECT_SECONDS, ANSWER_SECONDS = 10, 120
#: The seconds before each further try at a busy server that does not say how long to wait.
BACKOFF = 1, 2, 4
#: A server that asks for a longer wait counts as away.
LONGEST_WAIT = 3600
TICK_SECONDS = 0.25


class SourceFailed(UserError):
    """The source as a whole cannot be read. The message names no file, address or password."""

    status = 502


class ServerUnavailable(SourceFailed):
    """The server does not answer now, and may later."""


class ServerBusy(ServerUnavailable):
    """The server asks to be asked again, after ``seconds`` if it says when."""

    def __init__(self, message: str, seconds: float | None = None) -> None:
        super().__init__(message)
        self.seconds = seconds


class NotOffered(SourceFailed):
    """The server refuses this kind of request, or does not know it."""


class NotDelivered(SourceFailed):
    """One instance cannot be fetched. An import goes on with the others."""


class TooLarge(NotDelivered):
    """An answer is larger than IRMA_MAX_UPLOAD_BYTES."""


class Matches(NamedTuple):
    found: list[Match]
    #: The server says that it has left some out.
    capped: bool = False


class PacsClient(Protocol):
    """Its methods raise SourceFailed. ``close`` may be called while another thread is in one."""

    #: Whether it lists in pages, and lists instances without being given their study.
    pages: bool

    def search(self, level: Level, filters: Match, offset: int, limit: int | None) -> Matches: ...

    def prefetch(self, instances: list[Match]) -> None: ...

    def fetch(self, instance: Match) -> bytes: ...

    def close(self) -> None: ...


class Pacs:
    """A client whose caller keeps control while the server hangs or asks it to wait.

    ``tick`` is called a few times a second meanwhile, and stops the wait by raising.
    """

    def __init__(self, client: PacsClient, tick: Callable[[], object]) -> None:
        self._client, self._tick = client, tick
        self.pages = client.pages

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self._client.close()

    def search(
        self, level: Level, filters: Match, offset: int = 0, limit: int | None = None
    ) -> Matches:
        return self._retried(self._client.search, level, filters, offset, limit)

    def prefetch(self, instances: list[Match]) -> None:
        """Names those that are fetched next, in case the client gets them quicker together."""
        with suppress(SourceFailed):  # Each fetch reports its own failure.
            self._retried(self._client.prefetch, instances)

    def fetch(self, instance: Match) -> bytes:
        """The instance's file, as the server holds it."""
        return self._retried(self._client.fetch, instance)

    def _retried(self, call: Callable[..., T], *arguments: Any) -> T:
        for pause in BACKOFF:
            try:
                return self._awaited(call, *arguments)
            except ServerBusy as busy:
                seconds = pause if busy.seconds is None else busy.seconds
                if seconds > LONGEST_WAIT:
                    raise
                self._sleep(seconds)
        return self._awaited(call, *arguments)

    def _awaited(self, call: Callable[..., T], *arguments: Any) -> T:
        self._tick()
        return awaited(in_background(call, *arguments), self._tick)

    def _sleep(self, seconds: float) -> None:
        end = time.monotonic() + seconds
        while (left := end - time.monotonic()) > 0:
            time.sleep(min(left, TICK_SECONDS))
            self._tick()


def awaited(outcome: Future[T], tick: Callable[[], object]) -> T:
    while not wait([outcome], TICK_SECONDS).done:
        tick()
    return outcome.result()


def in_background(call: Callable[..., T], *arguments: Any) -> Future[T]:
    """Unlike an executor's thread, this one does not keep the process from ending if it hangs."""
    outcome = Future[T]()

    def run() -> None:
        try:
            outcome.set_result(call(*arguments))
        except Exception as error:
            outcome.set_exception(error)

    threading.Thread(target=run, daemon=True).start()
    return outcome


#: OpenSSL's codes for a certificate that is sound, but for another name or address.
_OTHER_NAME = 62, 64
_EXPIRED = 10


def connection_failure(error: BaseException) -> SourceFailed:
    """What a socket's error means for an admin. The error's own text may quote an address."""
    if isinstance(error, ssl.SSLCertVerificationError):
        if error.verify_code in _OTHER_NAME:
            return SourceFailed("The server's certificate is for another host name.")
        if error.verify_code == _EXPIRED:
            return SourceFailed("The server's certificate has expired.")
        return SourceFailed("The server's certificate is not trusted. Check ca_file.")
    # A server that refuses IRMA's certificate may hang up before its alert is read.
    if isinstance(error, ssl.SSLError) and not isinstance(error, ssl.SSLEOFError):
        if any(word in (error.reason or "") for word in ("CERTIFICATE", "UNKNOWN_CA")):
            return SourceFailed(
                "The server wants a client certificate that it trusts. Check certificate_file."
            )
        return SourceFailed("TLS could not be agreed. Check that the server uses TLS on this port.")
    if isinstance(error, socket.gaierror):
        return ServerUnavailable("The server's host name is not known. Check its spelling.")
    if isinstance(error, ConnectionRefusedError):
        return ServerUnavailable(
            "Nothing listens on that port. Check the port, and that the server is running."
        )
    if isinstance(error, ConnectionError | ssl.SSLEOFError):
        return ServerUnavailable(
            "The server hung up. Check the port, whether it uses TLS, and whether it wants a "
            "client certificate."
        )
    return ServerUnavailable("The server does not answer. Check its address and any firewall.")
