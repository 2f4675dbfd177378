"""What the receiver and the DIMSE client both need of pynetdicom: limits, TLS and silence."""

import socket
import ssl
import threading
from functools import cache
from socketserver import BaseServer
from typing import Any

from django.conf import settings
from pydicom import config, uid
from pynetdicom import AE, AllStoragePresentationContexts, _config, build_context, evt
from pynetdicom.pdu import P_DATA_TF
from pynetdicom.presentation import PresentationContext
from pynetdicom.sop_class import Verification  # type: ignore[attr-defined]
from pynetdicom.transport import ThreadedAssociationServer

from features.imaging.decoding import decodable_syntaxes
from features.imaging.errors import silence

ASSOCIATIONS = 10
PDU_BYTES = 1 << 20
IDLE_SECONDS = 300
HANDSHAKE_SECONDS = 10

_CLASSES = {Verification, *(context.abstract_syntax for context in AllStoragePresentationContexts)}
# Video is taken in order to be skipped: a sender that cannot convert it would try for ever.
SYNTAXES: list[str] = [*decodable_syntaxes(), *uid.MPEGTransferSyntaxes]


def entity(title: str) -> AE:
    silence("pydicom")
    silence("pynetdicom")
    # Despite its underscore, this module is pynetdicom's documented place for settings.
    _config.LOG_HANDLER_LEVEL = "none"
    _config.LOG_REQUEST_IDENTIFIERS = _config.LOG_RESPONSE_IDENTIFIERS = False
    # pydicom's checks would only warn, and take long over the UIDs of each association.
    config.settings.reading_validation_mode = config.IGNORE
    made = AE(title)
    made.add_supported_context(Verification)
    made.require_called_aet = True
    made.maximum_associations = ASSOCIATIONS
    made.maximum_pdu_size = PDU_BYTES
    made.network_timeout = IDLE_SECONDS
    return made


class StoreServer(ThreadedAssociationServer):
    """Takes every storage class. A subclass says from whom, and binds ``EVT_C_STORE``."""

    def __init__(self, *arguments: Any, tls: ssl.SSLContext | None, **options: Any) -> None:
        self._tls = tls
        super().__init__(*arguments, **options)
        for event, handler in LIMITS:
            self.bind(event, handler)
        self.bind(evt.EVT_REQUESTED, self.negotiate)

    def knows(self, address: str) -> bool:
        raise NotImplementedError

    def note_refusal(self, caller: str, reason: str) -> None:
        raise NotImplementedError

    def start(self, poll_seconds: float) -> None:
        threading.Thread(target=self.serve_forever, args=[poll_seconds], daemon=True).start()

    def stop(self) -> None:
        """Open associations go on. pynetdicom's shutdown is for servers that it has started."""
        BaseServer.shutdown(self)
        self.server_close()

    def verify_request(self, request: Any, client_address: Any) -> bool:
        """Not a byte is read from an address that is not known."""
        if known := self.knows(client_address[0].removeprefix("::ffff:")):
            return known
        self.note_refusal(client_address[0], "the address is not listed")
        return False

    def finish_request(self, request: Any, client_address: Any) -> None:
        """pynetdicom would shake hands in the accepting thread, which a silent caller blocks."""
        if self._tls:
            try:
                request.settimeout(HANDSHAKE_SECONDS)
                request = self._tls.wrap_socket(request, server_side=True)
            except OSError as error:
                self.note_refusal(client_address[0], _handshake_failure(error))
                request.close()
                return
        request.settimeout(IDLE_SECONDS)
        super().finish_request(request, client_address)

    def negotiate(self, event: evt.Event) -> None:
        """Offers only what is asked for, because pynetdicom copies each class for each caller."""
        asked = {str(each.abstract_syntax) for each in event.assoc.requestor.requested_contexts}
        event.assoc.acceptor.supported_contexts = list(map(_context_of, asked & _CLASSES))


@cache
def _context_of(sop_class: str) -> PresentationContext:
    """A PACS proposes dozens of classes for each C-MOVE, and building one is slow."""
    return build_context(sop_class, SYNTAXES)


def _handshake_failure(error: OSError) -> str:
    if isinstance(error, ssl.SSLCertVerificationError):
        return f"its certificate is not trusted ({error.verify_message})"
    reason = getattr(error, "reason", None) or ""
    if reason == "PEER_DID_NOT_RETURN_A_CERTIFICATE":
        return "it showed no certificate"
    if "CERTIFICATE" in reason or "UNKNOWN_CA" in reason:
        return "it does not trust IRMA's certificate"
    return "it does not use TLS 1.2 or later"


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


def _tune_socket(event: evt.Event) -> None:
    """pynetdicom would read a PDU of any length that its header claims, and 4 KB at a time."""
    channel: Any = event.assoc.dul.socket
    connection = channel.socket
    connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)

    def bounded(size: int) -> bytearray:
        if size > 2 * PDU_BYTES:
            raise OSError("The PDU is longer than was agreed.")
        # DCMTK sends a message in pieces, and waits 40 ms for a delayed acknowledgement of each.
        if hasattr(socket, "TCP_QUICKACK"):
            connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_QUICKACK, 1)
        data, filled = bytearray(size), 0
        while filled < size and (count := connection.recv_into(memoryview(data)[filled:])):
            filled += count
        return data if filled == size else data[:filled]

    channel.recv = bounded


#: The handlers that every association is given.
LIMITS = [(evt.EVT_CONN_OPEN, _tune_socket), (evt.EVT_PDU_RECV, _drop_excess)]
