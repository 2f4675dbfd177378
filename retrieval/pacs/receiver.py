"""The DICOM receiver: C-ECHO and C-STORE, for listed callers."""

import logging
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from ipaddress import ip_address
from typing import Any

from django.db import connection
from django.utils import timezone
from pydicom import Dataset
from pynetdicom import evt

from retrieval.core.errors import outage
from retrieval.ingest.models import Entry, Outcome
from retrieval.ingest.options import Refused
from retrieval.pacs.associations import StoreServer, entity
from retrieval.pacs.configuration import Receiver
from retrieval.pacs.inlet import Delivery, Inlet
from retrieval.pacs.models import Feed
from retrieval.review.predictions import submit_categorising

SUCCESS, ELEMENTS_DISCARDED, OUT_OF_RESOURCES, CANNOT_UNDERSTAND = 0, 0xB006, 0xA700, 0xC000
#: A warning ends a transfer as success does, but does not claim that the image is kept.
STATUS_OF = {Outcome.SKIPPED: ELEMENTS_DISCARDED, Outcome.FAILED: CANNOT_UNDERSTAND}
#: The codes of a permanent rejection by the service user, for an unknown calling AE title.
UNKNOWN_CALLER = 1, 1, 3

log = logging.getLogger(__name__)


@contextmanager
def listening(source: Receiver) -> Iterator["Listener"]:
    """Raises OSError if the port cannot be had, and BadConfiguration for a certificate's fault."""
    tls = source.tls_context(listening=True) if source.tls else None
    listener = entity(source.title).make_server(
        (source.host, source.port), server_class=Listener, source=source, tls=tls
    )
    assert isinstance(listener, Listener)
    listener.start(0.1)
    try:
        yield listener
    finally:
        listener.close()


class Listener(StoreServer):
    def __init__(self, *arguments: Any, source: Receiver, **options: Any) -> None:
        self.source = source
        self._allowed = source.allowed
        self._problem = ""
        self._refusal: dict[str, str] = {}
        self._arrived = threading.Event()
        super().__init__(*arguments, **options)
        self.bind(evt.EVT_REJECTED, self._note_rejection)
        self.bind(evt.EVT_C_STORE, self._store)

    def beat(self) -> None:
        """Call now and then: shows that it listens, and has new images categorised."""
        Feed.beat(self.source.key, self._problem, **self._refusal)
        if self._arrived.is_set():
            self._arrived.clear()
            if collection := self.source.destination:
                submit_categorising(collection)

    def close(self) -> None:
        self.stop()
        for association in self.active_associations:
            association.abort()

    def knows(self, address: str) -> bool:
        return bool(self._titles_at(address))

    def _titles_at(self, host: str) -> list[str]:
        address = ip_address(host.removeprefix("::ffff:"))
        return [title for title, network in self._allowed if address in network]

    def negotiate(self, event: evt.Event) -> None:
        """If this raised, pynetdicom would go on, but with nothing except C-ECHO on offer."""
        association, caller = event.assoc, event.assoc.requestor
        request: Any = caller.primitive
        if request.calling_ae_title not in self._titles_at(caller.address):
            association.acse.send_reject(*UNKNOWN_CALLER)
            self._note_rejection(event)
            association.kill()
            return
        super().negotiate(event)

    def _note_rejection(self, event: evt.Event) -> None:
        request: Any = event.assoc.requestor.primitive
        answer: Any = event.assoc.acceptor.primitive
        caller = f"{request.calling_ae_title} at {event.assoc.requestor.address}"
        self.note_refusal(caller, answer.reason_str)

    def note_refusal(self, caller: str, reason: str) -> None:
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
