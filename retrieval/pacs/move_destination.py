"""The port to which a PACS delivers the files of a C-MOVE."""

import socket
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from ipaddress import ip_address, ip_network
from typing import Any

from django.conf import settings
from filelock import FileLock
from pynetdicom import evt

from retrieval.pacs.associations import StoreServer, entity
from retrieval.pacs.client import SourceFailed
from retrieval.pacs.configuration import DimseServer


@contextmanager
def listening(
    server: DimseServer, store: Callable[[evt.Event], int], refused: Callable[[str], None]
) -> Iterator[None]:
    """Listens for the time of one C-MOVE, so that an import and a link take turns."""
    tls = server.tls_context(listening=True) if server.tls else None
    turn, port = (
        FileLock(settings.IRMA_DATA_DIR / f"move-{name}.lock", mode=0o600)
        for name in ("turn", "port")
    )
    with ExitStack() as stack:
        with turn:  # Whoever waits for the port holds this, and so is not overtaken.
            stack.enter_context(port.acquire(poll_interval=0.005))
        try:
            listener: Any = entity(server.move_title).make_server(
                (server.move_host, server.move_port),
                server_class=MoveDestination,
                server=server,
                refused=refused,
                tls=tls,
            )
        except OSError as error:
            problem = f"IRMA cannot listen on move_host and move_port: {error.strerror}."
            raise SourceFailed(problem) from None
        listener.bind(evt.EVT_C_STORE, store)
        listener.start(0.005)
        stack.callback(listener.stop)
        yield


class MoveDestination(StoreServer):
    def __init__(
        self, *arguments: Any, server: DimseServer, refused: Callable[[str], None], **options: Any
    ) -> None:
        self.server, self.refused = server, refused
        super().__init__(*arguments, **options)

    def service_actions(self) -> None:
        """pynetdicom would collect all garbage, which takes longer than the one C-MOVE."""

    def knows(self, address: str) -> bool:
        if self.server.move_from:
            return ip_address(address) in ip_network(self.server.move_from)
        return any(found[4][0] == address for found in socket.getaddrinfo(self.server.host, None))

    def note_refusal(self, caller: str, reason: str) -> None:
        self.refused(reason.replace("not listed", f"{caller}, which move_from must allow"))
