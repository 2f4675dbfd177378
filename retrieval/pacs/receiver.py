"""The DICOM receiver: C-ECHO and C-STORE, for listed callers."""

import logging
import socket
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from ipaddress import ip_address
from socketserver import BaseServer
from typing import Any

from django.conf import settings
from django.db import connection
from django.utils import timezone
from pydicom import Dataset, uid
from pynetdicom import AE, AllStoragePresentationContexts, _config, build_context, evt
from pynetdicom.pdu import P_DATA_TF
from pynetdicom.sop_class import Verification  # type: ignore[attr-defined]
from pynetdicom.transport import ThreadedAssociationServer

from features.imaging.decoding import decodable_syntaxes
from features.imaging.errors import silence
from retrieval.core.errors import outage
from retrieval.ingest.models import Entry, Outcome
from retrieval.ingest.options import Refused
from retrieval.pacs.configuration import Receiver
from retrieval.pacs.inlet import Delivery, Inlet
from retrieval.pacs.models import Feed
from retrieval.review.predictions import submit_categorising

SUCCESS, ELEMENTS_DISCARDED, OUT_OF_RESOURCES, CANNOT_UNDERSTAND = 0, 0xB006, 0xA700, 0xC000
#: A warning ends a transfer as success does, but does not claim that the image is kept.
STATUS_OF = {Outcome.SKIPPED: ELEMENTS_DISCARDED, Outcome.FAILED: CANNOT_UNDERSTAND}
#: The codes of a permanent rejection by the service user, for an unknown calling AE title.
UNKNOWN_CALLER = 1, 1, 3
ASSOCIATIONS = 10
PDU_BYTES = 1 << 20
IDLE_SECONDS = 300

_CLASSES = {Verification, *(context.abstract_syntax for context in AllStoragePresentationContexts)}
# Video is taken in order to be skipped: a sender that cannot convert it would try for ever.
_SYNTAXES: list[str] = [*decodable_syntaxes(), *uid.MPEGTransferSyntaxes]

log = logging.getLogger(__name__)


@contextmanager
def listening(source: Receiver) -> Iterator["Listener"]:
    """Raises OSError if the port cannot be had."""
    silence("pydicom")
    silence("pynetdicom")
    # Despite its underscore, this module is pynetdicom's documented place for settings.
    _config.LOG_HANDLER_LEVEL = "none"
    entity = AE(source.title)
    entity.add_supported_context(Verification)
    entity.require_called_aet = True
    entity.maximum_associations = ASSOCIATIONS
    entity.maximum_pdu_size = PDU_BYTES
    entity.network_timeout = IDLE_SECONDS
    listener = entity.make_server((source.host, source.port), server_class=Listener, source=source)
    assert isinstance(listener, Listener)
    threading.Thread(target=listener.serve_forever, args=[0.1], daemon=True).start()
    try:
        yield listener
    finally:
        listener.close()


class Listener(ThreadedAssociationServer):
    def __init__(self, *arguments: Any, source: Receiver, **options: Any) -> None:
        self.source = source
        self._allowed = source.allowed
        self._problem = ""
        self._refusal: dict[str, str] = {}
        self._arrived = threading.Event()
        super().__init__(*arguments, **options)
        self.bind(evt.EVT_CONN_OPEN, _limit_pdus)
        self.bind(evt.EVT_REQUESTED, self._negotiate)
        self.bind(evt.EVT_REJECTED, self._note_rejection)
        self.bind(evt.EVT_PDU_RECV, _drop_excess)
        self.bind(evt.EVT_C_STORE, self._store)

    def beat(self) -> None:
        """Call now and then: shows that it listens, and has new images categorised."""
        Feed.beat(self.source.key, self._problem, **self._refusal)
        if self._arrived.is_set():
            self._arrived.clear()
            if collection := self.source.destination:
                submit_categorising(collection)

    def close(self) -> None:
        # pynetdicom's own shutdown is for the servers that it has started itself.
        BaseServer.shutdown(self)
        self.server_close()
        for association in self.active_associations:
            association.abort()

    def verify_request(self, request: Any, client_address: Any) -> bool:
        """Not a byte is read from an address that is not listed."""
        if not self._titles_at(client_address[0]):
            self._note_refusal(client_address[0], "the address is not listed")
            return False
        request.settimeout(IDLE_SECONDS)
        request.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        return True

    def _titles_at(self, host: str) -> list[str]:
        address = ip_address(host.removeprefix("::ffff:"))
        return [title for title, network in self._allowed if address in network]

    def _negotiate(self, event: evt.Event) -> None:
        """If this raised, pynetdicom would go on, but with nothing except C-ECHO on offer."""
        association, caller = event.assoc, event.assoc.requestor
        request: Any = caller.primitive
        if request.calling_ae_title not in self._titles_at(caller.address):
            association.acse.send_reject(*UNKNOWN_CALLER)
            self._note_rejection(event)
            association.kill()
            return
        # Only what is asked for, because pynetdicom would copy every class for each association.
        asked = {str(each.abstract_syntax) for each in caller.requested_contexts} & _CLASSES
        association.acceptor.supported_contexts = [build_context(c, _SYNTAXES) for c in asked]

    def _note_rejection(self, event: evt.Event) -> None:
        request: Any = event.assoc.requestor.primitive
        answer: Any = event.assoc.acceptor.primitive
        caller = f"{request.calling_ae_title} at {event.assoc.requestor.address}"
        self._note_refusal(caller, answer.reason_str)

    def _note_refusal(self, caller: str, reason: str) -> None:
        """The next ``beat`` stores it, so that a refused caller causes no write to the database."""
        self._refusal = {"refusal": f"{caller}, {timezone.localtime():%Y-%m-%d %H:%M}: {reason}."}

    def _store(self, event: evt.Event) -> Dataset:
        try:
            entry = self._keep(event.encoded_dataset())
        except Exception as error:
            known = str(error) if isinstance(error, Refused) else outage(error)
            self._problem = known or "An unexpected error kept an image out. See the log."
            log.exception("The receiver could not store an image.")
            return _answer(OUT_OF_RESOURCES, self._problem)
        finally:
            connection.close()  # It belongs to this association's thread.
        self._problem = ""
        if entry.outcome == Outcome.IMPORTED:
            self._arrived.set()
        status = STATUS_OF.get(Outcome(entry.outcome), SUCCESS)
        return _answer(status, entry.note if status else "")

    def _keep(self, data: bytes) -> Entry:
        [[stored]] = Inlet(self.source).take(item for item in [Delivery.of(data)])
        assert stored.entry
        return stored.entry


def _answer(status: int, comment: str) -> Dataset:
    answer = Dataset()
    answer.Status = status
    if comment:
        answer.ErrorComment = comment.encode("ascii", "replace").decode()[:64]
    return answer


def _drop_excess(event: evt.Event) -> None:
    """Discards the data of a file beyond the size limit, but keeps each piece's control byte.

    The transfer then ends as usual and is refused with a status. After a broken connection, the
    sender would try again.
    """
    message = event.assoc.dimse.message
    held = message.data_set.tell() if message and message.data_set else 0
    if isinstance(event.pdu, P_DATA_TF) and held > settings.IRMA_MAX_UPLOAD_BYTES:
        for piece in event.pdu.presentation_data_value_items:
            piece.presentation_data_value = (piece.presentation_data_value or b"")[:1]


def _limit_pdus(event: evt.Event) -> None:
    """pynetdicom would read a PDU of any length that its header claims."""
    channel: Any = event.assoc.dul.socket
    receive = channel.recv

    def bounded(size: int) -> Any:
        if size > 2 * PDU_BYTES:
            raise OSError("The PDU is longer than was agreed.")
        return receive(size)

    channel.recv = bounded
