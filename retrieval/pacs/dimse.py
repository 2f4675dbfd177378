"""The client for a PACS without DICOMweb: C-FIND, and C-GET or C-MOVE.

C-MOVE first asks for several whole studies at once. Every other instance, and any that did not come
then, is asked for alone, so one that cannot be delivered fails alone.
"""

import socket
import threading
import time
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from typing import Any

from django.conf import settings
from pydicom import DataElement, Dataset, config, uid
from pydicom.datadict import dictionary_VR
from pydicom.multival import MultiValue
from pynetdicom import Association, build_context, build_role, evt, sop_class
from pynetdicom.pdu import A_ASSOCIATE_RJ
from pynetdicom.presentation import PresentationContext

from features.imaging.decoding import decodable_syntaxes
from retrieval.pacs.associations import LIMITS, PDU_BYTES, SYNTAXES, entity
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
    in_background,
)
from retrieval.pacs.configuration import DimseServer
from retrieval.pacs.move_destination import listening

FIND = sop_class.StudyRootQueryRetrieveInformationModelFind  # type: ignore[attr-defined]
GET = sop_class.StudyRootQueryRetrieveInformationModelGet  # type: ignore[attr-defined]
MOVE = sop_class.StudyRootQueryRetrieveInformationModelMove  # type: ignore[attr-defined]
SUCCESS, PENDING, CANCELLED, LIMIT_REACHED = 0, (0xFF00, 0xFF01), 0xFE00, 0xB001
OUT_OF_RESOURCES, UNKNOWN_DESTINATION, NOT_AUTHORISED = 0xA700, 0xA801, 0x0124
#: Some servers report a C-MOVE's success before they send.
LATE_SECONDS = 10

#: These have one frame, so that several fit into memory.
STILLS = (
    uid.ComputedRadiographyImageStorage,
    uid.DigitalXRayImageStorageForPresentation,
    uid.DigitalMammographyXRayImageStorageForPresentation,
    uid.DigitalIntraOralXRayImageStorageForPresentation,
    uid.SecondaryCaptureImageStorage,
)
#: For an instance whose class the server does not tell, C-GET offers these in each syntax,
RADIOGRAPHS = (*STILLS, uid.XRayAngiographicImageStorage, uid.XRayRadiofluoroscopicImageStorage)
#: and these in one that the server picks. An association has room for 128 contexts.
OTHERS = (
    uid.DigitalXRayImageStorageForProcessing,
    uid.DigitalMammographyXRayImageStorageForProcessing,
    uid.DigitalIntraOralXRayImageStorageForProcessing,
    uid.BreastTomosynthesisImageStorage,
    uid.CTImageStorage,
    uid.MRImageStorage,
    uid.UltrasoundImageStorage,
)
#: By the source and the reason of a rejection (PS3.8, table 9-21).
_REJECTIONS = {
    (1, 3): "The server does not know IRMA's AE title. Have calling_title registered there.",
    (1, 7): "The server has another AE title. Check title.",
}
_REJECTED = (
    "The server turned IRMA away. Check title, and have calling_title and this computer's "
    "address registered there."
)
_SILENT = "The server stopped answering. Check that it lets IRMA's AE title search and retrieve."


class DimseClient:
    pages = False

    def __init__(self, server: DimseServer) -> None:
        self._server, self._tls = server, server.tls_context() if server.tls else None
        self._entity = entity(server.calling_title)
        self._entity.connection_timeout = self._entity.acse_timeout = CONNECT_SECONDS
        self._entity.dimse_timeout = ANSWER_SECONDS
        self._association: Association | None = None
        self._socket: socket.socket | None = None
        #: The classes that the association's C-GET can bring. None offers the usual ones.
        self._classes: set[str] | None = set()
        self._in_use, self._closed = threading.Lock(), False
        #: The SOPInstanceUIDs that a request waits for, and the files that have come.
        self._wanted, self._files = set[str](), dict[str, bytes]()
        self._arrived = threading.Event()
        self._moves_studies = server.retrieve == "move"
        self._refusal, self._started = "", 0.0
        #: The source and the reason, if the server has rejected the association.
        self._rejection: tuple[int, int] | None = None

    def close(self) -> None:
        self._closed = True
        if self._association and not self._in_use.locked():
            with suppress(TimeoutError):
                in_background(self._association.release).result(1)
        # pynetdicom's abort would wait for a read that may never end.
        if self._socket:
            with suppress(OSError):
                self._socket.shutdown(socket.SHUT_RDWR)

    def search(self, level: Level, filters: Match, offset: int, limit: int | None) -> Matches:
        levels = list(UID)[: list(UID).index(level) + 1]
        asked = dict.fromkeys([*(UID[each] for each in levels), *KEYS[level]], "") | filters
        found, code = list[Match](), None
        with self._request():
            association = self._associated(FIND, "C-FIND")
            for status, identifier in association.send_c_find(_identifier(level, asked), FIND):
                code = status.get("Status")
                if code in PENDING and identifier is not None and len(found) != limit:
                    found.append({key: _text(identifier, key) for key in asked})
                    if len(found) == limit:
                        association.send_c_cancel(1, query_model=FIND)
        if code == SUCCESS or len(found) == limit:
            return Matches(found)
        if code is None:
            raise self._broken_off()
        if code in (CANCELLED, LIMIT_REACHED) or found:
            return Matches(found, capped=True)
        if code == OUT_OF_RESOURCES:
            raise ServerBusy("The server is out of resources. Try later, or with fewer days.")
        raise NotOffered(f"The server refused the search, with status {code:04X}. See its log.")

    def prefetch(self, instances: list[Match]) -> None:
        """Moves the whole studies among them, as the server connects anew for each C-MOVE."""
        whole = _whole_studies(instances)
        if not self._moves_studies or len(whole) < 2:
            return
        studies = "\\".join(dict.fromkeys(each[UID["STUDY"]] for each in whole))
        self._moves_studies = False  # After a miss, the server is not asked in this way again.
        with self._retrieval(whole):
            if self._move(_identifier("STUDY", {UID["STUDY"]: studies})) is None:
                raise self._broken_off()
            self._moves_studies = self._arrived.is_set()

    def fetch(self, instance: Match) -> bytes:
        if not _has_sound_uids(instance):
            raise NotDelivered("The server lists it without sound UIDs.")
        code = None
        if instance[UID["IMAGE"]] not in self._files:
            identifier = _identifier("IMAGE", {key: instance[key] for key in UID.values()})
            with self._retrieval([instance]):
                if self._server.retrieve == "move":
                    code = self._move(identifier)
                else:
                    code = self._get(identifier, instance.get("SOPClassUID", ""))
        file = self._files.pop(instance[UID["IMAGE"]], b"")
        if len(file) > settings.IRMA_MAX_UPLOAD_BYTES:
            raise TooLarge("The file is too large.")
        if file:
            return file
        raise self._undelivered(code)

    @contextmanager
    def _retrieval(self, instances: list[Match]) -> Iterator[None]:
        """A request during which these instances are accepted, and no others."""
        with self._request():
            self._wanted, self._refusal = {each[UID["IMAGE"]] for each in instances}, ""
            self._arrived.clear()
            try:
                yield
            finally:
                self._wanted = set()

    @contextmanager
    def _request(self) -> Iterator[None]:
        with self._in_use:
            self._started = time.monotonic()
            try:
                yield
            except RuntimeError:  # The server ended the association just before the request.
                raise ServerBusy(_SILENT, 0) from None

    def _broken_off(self) -> ServerUnavailable:
        """A server that has hung up is asked again at once, and one that was silent is not."""
        if self._association:
            self._association.abort()
        hung_up = time.monotonic() - self._started < ANSWER_SECONDS
        return ServerBusy(_SILENT, 0) if hung_up else ServerUnavailable(_SILENT)

    def _undelivered(self, code: int | None) -> SourceFailed:
        if self._refusal:  # It may have been a stranger's, so it does not stop an import.
            return NotDelivered(f"IRMA turned a delivery away: {self._refusal}.")
        if code == UNKNOWN_DESTINATION:
            return SourceFailed(
                "The server does not know where to send images. Have move_title registered there, "
                "with this computer's address and move_port."
            )
        if code is None:
            if not isinstance(failure := self._broken_off(), ServerBusy):
                return failure
            # Some servers hang up on a file that they cannot read. If it is away, this raises.
            with self._request():
                self._associated(FIND, "C-FIND")
            return NotDelivered("The server broke off while it was asked for the file.")
        advice = ""
        if self._server.retrieve == "move":
            advice = " If none arrives, check that it sends move_title's images to move_port here."
        return NotDelivered(f"The server did not send it, and gave status {code:04X}.{advice}")

    def _get(self, identifier: Dataset, kind: str) -> int | None:
        if not kind and self._classes is not None:
            self._offer(None)
        elif kind and kind not in (self._classes or ()):
            self._offer({kind, *list(self._classes or ())[: len(RADIOGRAPHS) - 1]})
        association = self._associated(GET, 'C-GET. Try retrieve = "move"')
        return _last(association.send_c_get(identifier, GET)).get("Status")

    def _offer(self, classes: set[str] | None) -> None:
        self._classes = classes
        if self._association:
            self._association.release()

    def _move(self, identifier: Dataset) -> int | None:
        with listening(self._server, self._store, self._note_refusal):
            association = self._associated(MOVE, 'C-MOVE. Try retrieve = "get"')
            status = _last(association.send_c_move(identifier, self._server.move_title, MOVE))
            if status.get("Status") == SUCCESS and status.get("NumberOfCompletedSuboperations"):
                self._arrived.wait(LATE_SECONDS)
        return status.get("Status")

    def _note_refusal(self, reason: str) -> None:
        self._refusal = reason

    def _store(self, event: evt.Event) -> int:
        request: Any = event.request
        if request.AffectedSOPInstanceUID not in self._wanted:
            return NOT_AUTHORISED
        self._files[request.AffectedSOPInstanceUID] = event.encoded_dataset()
        if self._wanted <= self._files.keys():
            self._arrived.set()
        return SUCCESS

    def _associated(self, model: str, service: str) -> Association:
        if not (self._association and self._association.is_established):
            self._association = self._associate()
        if all(each.abstract_syntax != model for each in self._association.accepted_contexts):
            raise NotOffered(f"The server does not offer {service}.")
        return self._association

    def _associate(self) -> Association:
        server = self._server
        if self._closed:
            raise ServerUnavailable("The request was given up.")
        storage = _storage_contexts(self._classes) if server.retrieve == "get" else []
        classes = {str(context.abstract_syntax) for context in storage}
        retrieval = GET if server.retrieve == "get" else MOVE
        handlers: list[Any] = [
            (evt.EVT_C_STORE, self._store),
            (evt.EVT_CONN_OPEN, self._opened),
            (evt.EVT_PDU_RECV, self._note_rejection),
        ]
        self._rejection = None
        try:
            association = self._entity.associate(
                server.host,
                server.port,
                [build_context(FIND), build_context(retrieval), *storage],
                server.title,
                PDU_BYTES,
                [build_role(each, scp_role=True) for each in classes],
                tls_args=(self._tls, server.host) if self._tls else None,
                evt_handlers=[*LIMITS, *handlers],
            )
        except OSError as error:
            raise connection_failure(error) from None
        if not association.is_established:
            raise self._why_not(association)
        return association

    def _opened(self, event: evt.Event) -> None:
        channel: Any = event.assoc.dul.socket
        self._socket = channel.socket
        channel.socket.settimeout(ANSWER_SECONDS)
        _keep_answers(event.assoc)
        if self._closed:
            channel.socket.shutdown(socket.SHUT_RDWR)

    def _note_rejection(self, event: evt.Event) -> None:
        """pynetdicom overlooks one if the server hangs up before the calling thread has woken."""
        if isinstance(event.pdu, A_ASSOCIATE_RJ):
            self._rejection = event.pdu.source or 0, event.pdu.reason_diagnostic or 0

    def _why_not(self, association: Association) -> SourceFailed:
        if reason := self._rejection:
            if reason[0] == 3:
                return ServerBusy("The server has too many connections. Try again later.")
            return SourceFailed(_REJECTIONS.get(reason, _REJECTED))
        if association.rejected_contexts:
            return NotOffered("The server does not let IRMA search. Have it allow C-FIND.")
        # pynetdicom only logs why a connection failed, so one more is made to see the error.
        server = self._server
        try:
            with ExitStack() as stack:
                plain = socket.create_connection((server.host, server.port), CONNECT_SECONDS)
                stack.enter_context(plain)
                if self._tls:
                    secure = self._tls.wrap_socket(plain, server_hostname=server.host)
                    stack.enter_context(secure).settimeout(1)
                    with suppress(TimeoutError):
                        secure.recv(1)  # TLS 1.3 refuses a certificate after the handshake.
        except OSError as error:
            return connection_failure(error)
        return ServerUnavailable(
            "Something listens on that port, but gives no DICOM answer. Check the port, "
            "whether it uses TLS, and whether it wants a client certificate."
        )


def _has_sound_uids(instance: Match) -> bool:
    """A blank, a list or a pattern would ask for more than this instance."""
    uids = [instance.get(keyword, "") for keyword in UID.values()]
    return all(text and set(text).isdisjoint("\\*?") for text in uids)


def _whole_studies(instances: list[Match]) -> list[Match]:
    """The stills whose study has nothing else, by the server's own count."""
    # A file is known by its SOPInstanceUID alone when it arrives.
    if len({each.get(UID["IMAGE"]) for each in instances}) < len(instances):
        return []
    stills = [i for i in instances if _has_sound_uids(i) and i.get("SOPClassUID") in STILLS]
    counts = Counter(each[UID["STUDY"]] for each in stills)
    return [
        each
        for each in stills
        if each.get("NumberOfStudyRelatedInstances") == str(counts[each[UID["STUDY"]]])
    ]


def _keep_answers(association: Association) -> None:
    """Keeps pynetdicom's own thread, which polls for requests, away from the server's messages.

    It is not yet paused when one request follows another at once, and would drop a match unnoticed.
    """
    messages: Any = association.dimse
    take = messages.get_msg
    messages.get_msg = lambda block=False: take(block) if block else (None, None)


def _storage_contexts(classes: set[str] | None) -> list[PresentationContext]:
    """One for each syntax, so that the server can send a file as it holds it."""
    kinds: Iterable[str] = RADIOGRAPHS if classes is None else classes
    contexts = [build_context(kind, syntax) for kind in kinds for syntax in decodable_syntaxes()]
    others = [build_context(kind, SYNTAXES) for kind in (OTHERS if classes is None else classes)]
    return contexts + others


def _identifier(level: Level, values: Match) -> Dataset:
    identifier = Dataset()
    identifier.QueryRetrieveLevel = level
    if not all(text.isascii() for text in values.values()):
        identifier.SpecificCharacterSet = "ISO_IR 192"
    for key, text in values.items():
        element = DataElement(key, dictionary_VR(key), text or None, validation_mode=config.IGNORE)
        identifier.add(element)
    return identifier


def _text(identifier: Dataset, key: str) -> str:
    try:
        value = identifier.get(key)
    except Exception:  # pydicom parses a value when it is read, and its error would quote it.
        return ""
    values = value if isinstance(value, MultiValue) else [value]
    return "\\".join("" if each is None else str(each) for each in values).strip()


def _last(responses: Iterator[tuple[Dataset, Any]]) -> Dataset:
    *_, (status, _) = responses
    return status
