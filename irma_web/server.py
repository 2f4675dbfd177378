"""The HTTP server of ``irma serve``: uvicorn's event loop in front of Django's threads.

The loop does the waiting. A request gets a thread only once it has arrived whole, so idle and
half-sent ones cost a socket and nothing else. Before a large body is received, Django is asked
whether its sender may send it: see ``uploads.limit_size``.
"""

import asyncio
import io
import re
import resource
import socket
import tempfile
from collections.abc import Awaitable, Callable, Iterator
from contextlib import closing
from typing import IO, Any, ClassVar

import uvicorn
from a2wsgi import WSGIMiddleware
from django.conf import settings
from uvicorn.protocols.http.h11_impl import H11Protocol

from irma_web.uploads import ALLOWANCE, ASKING, FORM_BYTES

THREADS = 8
#: A connection is dropped when its client has kept the server waiting for this long at a stretch.
PATIENCE_SECONDS = 120
#: A body of up to this size stays in memory.
MEMORY_BYTES = 2**21
#: An answer leaves its thread in pieces of this size, of which so many may wait for a slow client.
PIECE_BYTES, WAITING_PIECES = 2**18, 64
OPEN_FILES = 2**16

Message = dict[str, Any]
Receive = Callable[[], Awaitable[Message]]
Send = Callable[[Message], Awaitable[None]]

_PROBE = re.compile(rb"(GET|HEAD) /(health|live|ready)z HTTP/1\.1\r\n")


def web_server(application: Any, listener: socket.socket) -> uvicorn.Server:
    """A server for a WSGI application. ``run([listener])`` starts it."""
    # Each connection is an open file, and the usual limit is 1,024.
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    most = OPEN_FILES if hard == resource.RLIM_INFINITY else min(hard, OPEN_FILES)
    resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, most), hard))
    # Connections inherit this. Without it, an answer's body waits 40 ms behind its headers.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    configuration = uvicorn.Config(
        Gateway(application),
        http=Connection,
        loop="asyncio",
        ws="none",
        lifespan="off",
        log_config=None,
        access_log=False,
        proxy_headers=False,  # accounts.proxy decides whom to believe.
        headers=[("server", "IRMA")],
        timeout_keep_alive=PATIENCE_SECONDS,
    )
    return uvicorn.Server(configuration)


class Connection(H11Protocol):
    """Adds a timeout, because uvicorn would wait for ever for the rest of a request."""

    #: The open connections, by the addresses of their two ends.
    by_ends: ClassVar[dict[Any, "Connection"]] = {}

    def connection_made(self, transport: Any) -> None:
        super().connection_made(transport)
        self._ends = (
            transport.get_extra_info("peername")[:2],
            transport.get_extra_info("sockname")[:2],
        )
        self._abort, self._new = transport.abort, True
        self._timer: asyncio.TimerHandle | None = None
        self.by_ends[self._ends] = self
        self.start_waiting()

    def connection_lost(self, exc: Exception | None) -> None:
        super().connection_lost(exc)
        self.stop_waiting()
        self.by_ends.pop(self._ends, None)

    def data_received(self, data: bytes) -> None:
        # Some monitors send no Host, which only HTTP/1.0 allows.
        if self._new and _PROBE.match(data) and b"\nhost:" not in data.lower():
            data = data.replace(b"HTTP/1.1", b"HTTP/1.0", 1)
        self._new = False
        super().data_received(data)

    def start_waiting(self) -> None:
        self.stop_waiting()
        self._timer = asyncio.get_running_loop().call_later(PATIENCE_SECONDS, self._abort)

    def stop_waiting(self) -> None:
        if self._timer:
            self._timer.cancel()

    def timed(self, exchange: Callable[..., Awaitable[Any]]) -> Callable[..., Awaitable[Any]]:
        """``receive`` or ``send``, with the timeout running for each call."""

        async def call(*message: Message) -> Any:
            self.start_waiting()
            try:
                return await exchange(*message)
            finally:
                self.stop_waiting()

        return call


class Gateway:
    """The ASGI application that receives a request and hands it to a WSGI application."""

    def __init__(self, application: Any) -> None:
        self.application = application
        self.threads: Any = WSGIMiddleware(self._in_thread, THREADS, WAITING_PIECES)  # type: ignore[arg-type]

    async def __call__(self, scope: Message, receive: Receive, send: Send) -> None:
        if not (connection := Connection.by_ends.get((scope["client"], scope["server"]))):
            return  # The client has left.
        connection.stop_waiting()
        try:
            if scope["path"] == "/livez":
                await _say_alive(send)
            else:
                await self._handle(scope, connection.timed(receive), connection.timed(send))
        finally:
            connection.start_waiting()

    async def _handle(self, scope: Message, receive: Receive, send: Send) -> None:
        headers = dict(scope["headers"])
        chunked = b"transfer-encoding" in headers
        size = 0 if chunked else int(headers.get(b"content-length", 0))
        allowed = FORM_BYTES
        if chunked or size > allowed:
            allowed = await self._ask(scope, size, send)
            if not allowed:
                return
        with tempfile.SpooledTemporaryFile(MEMORY_BYTES) as body:
            # A chunked body stops when it is too large, and Django then refuses it for its size.
            more = chunked or size > 0
            while more and body.tell() <= allowed:
                message = await receive()
                if message["type"] == "http.disconnect":
                    return
                body.write(message["body"])
                more = message["more_body"]
            size = body.tell()
            body.seek(0)
            await self._run(scope, size, body, send)

    async def _ask(self, scope: Message, size: int, send: Send) -> int:
        """How many bytes the sender may send, or 0 after Django's refusal has been passed on."""
        allowed = 0

        async def hear(message: Message) -> None:
            nonlocal allowed
            if message.get("status") == 100:
                allowed = int(dict(message["headers"])[ALLOWANCE.encode()])
            if not allowed:
                await send(message)

        await self._run(scope, size, None, hear)
        return allowed

    async def _run(self, scope: Message, size: int, body: IO[bytes] | None, send: Send) -> None:
        # WSGI spells X_Remote_User as it spells X-Remote-User, and a proxy removes only the latter.
        headers = [
            (name, value)
            for name, value in scope["headers"]
            if b"_" not in name and name != b"transfer-encoding"
        ]
        given = {"CONTENT_LENGTH": str(size), "wsgi.input": body or io.BytesIO(), ASKING: not body}
        scheme = "https" if settings.IRMA_HTTPS else "http"
        await self.threads(
            scope | {"headers": headers, "scheme": scheme, "given": given}, None, send
        )

    def _in_thread(self, environ: Message, start_response: Any) -> Iterator[bytes]:
        """Joins the rows of a download, because each piece costs a switch to the loop's thread."""
        environ |= environ["asgi.scope"]["given"]
        with closing(self.application(environ, start_response)) as response:
            piece = bytearray()
            for part in response:
                piece += part
                if len(piece) >= PIECE_BYTES:
                    yield bytes(piece)
                    piece.clear()
        yield bytes(piece)


async def _say_alive(send: Send) -> None:
    """Needs no thread, so a busy server is not taken for a dead one."""
    headers = {"content-type": "text/plain", "content-length": "3", "cache-control": "no-store"}
    encoded = [(name.encode(), value.encode()) for name, value in headers.items()]
    await send({"type": "http.response.start", "status": 200, "headers": encoded})
    await send({"type": "http.response.body", "body": b"ok\n"})
