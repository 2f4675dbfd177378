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
import sys
import tempfile
import threading
from collections.abc import Awaitable, Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager, suppress
from typing import IO, Any, ClassVar
from urllib.parse import unquote_to_bytes

import uvicorn
from django.conf import settings
from uvicorn.protocols.http.h11_impl import H11Protocol

from irma_web.uploads import ALLOWANCE, ASKING, FORM_BYTES, LARGE_BYTES

THREADS = 8
#: A connection is dropped when its client has kept the server waiting for this long at a stretch.
PATIENCE_SECONDS = 120
#: Bodies wait in memory while they take no more than this together. Others wait in files.
MEMORY_BYTES = 2**27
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
        loop="uvloop",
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
    """Adds a timeout, as uvicorn would wait for ever, and a short cut for large bodies."""

    #: The open connections, by the addresses of their two ends.
    by_ends: ClassVar[dict[Any, "Connection"]] = {}

    def connection_made(self, transport: Any) -> None:
        super().connection_made(transport)
        self._ends = (
            transport.get_extra_info("peername")[:2],
            transport.get_extra_info("sockname")[:2],
        )
        self._transport, self._new = transport, True
        self._timer: asyncio.TimerHandle | None = None
        self.by_ends[self._ends] = self
        self.start_waiting()

    def connection_lost(self, exc: Exception | None) -> None:
        super().connection_lost(exc)
        self.stop_waiting()
        self.by_ends.pop(self._ends, None)

    def fill(self, room: memoryview) -> None:
        """Receive the next bytes straight into ``room``, as uvicorn would copy them five times.

        Not having seen them, it cannot tell where another request begins, so the answer must close
        the connection. The view is released at the end, as it keeps its file from being written.
        """
        self._transport.set_protocol(_Filler(self, self._transport, room))

    def data_received(self, data: bytes) -> None:
        # Some monitors send no Host, which only HTTP/1.0 allows.
        if self._new and _PROBE.match(data) and b"\nhost:" not in data.lower():
            data = data.replace(b"HTTP/1.1", b"HTTP/1.0", 1)
        self._new = False
        super().data_received(data)

    def start_waiting(self) -> None:
        self.stop_waiting()
        self._timer = asyncio.get_running_loop().call_later(PATIENCE_SECONDS, self._transport.abort)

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


class _Filler(asyncio.BufferedProtocol):
    """Stands in for a connection until a buffer is full."""

    def __init__(self, connection: Connection, transport: asyncio.Transport, room: memoryview):
        self._connection, self._transport, self._room, self._filled = connection, transport, room, 0

    def get_buffer(self, sizehint: int) -> memoryview:
        return self._room[self._filled :]

    def buffer_updated(self, nbytes: int) -> None:
        self._connection.start_waiting()
        self._filled += nbytes
        if self._filled == len(self._room):
            self._room.release()
            self._transport.set_protocol(self._connection)

    def connection_lost(self, exc: Exception | None) -> None:
        self._room.release()
        self._connection.connection_lost(exc)


class Gateway:
    """The ASGI application that receives a request and hands it to a WSGI application."""

    def __init__(self, application: Any) -> None:
        self.application = application
        self._threads = ThreadPoolExecutor(THREADS, "request")
        self._free_memory = MEMORY_BYTES

    async def __call__(self, scope: Message, receive: Receive, send: Send) -> None:
        if not (connection := Connection.by_ends.get((scope["client"], scope["server"]))):
            return  # The client has left.
        connection.stop_waiting()
        try:
            if scope["path"] == "/livez":
                await _say_alive(send)
            else:
                await self._handle(scope, connection, receive, connection.timed(send))
        finally:
            connection.start_waiting()

    async def _handle(
        self, scope: Message, connection: Connection, receive: Receive, send: Send
    ) -> None:
        headers = dict(scope["headers"])
        chunked = b"transfer-encoding" in headers
        size = 0 if chunked else int(headers.get(b"content-length", 0))
        allowed = FORM_BYTES
        if chunked or size > allowed:
            allowed = await self._ask(scope, size, send)
            if not allowed:
                return
        with self._room_for(allowed if chunked else size) as body, suppress(_ClientLeft):
            if chunked:
                await _receive_chunks(connection.timed(receive), body, allowed)
            elif await _receive_sized(connection, connection.timed(receive), body, size):
                send = _closing(send)
            size = body.truncate()
            body.seek(0)
            await self._run(scope, size, body, send)

    @contextmanager
    def _room_for(self, size: int) -> Iterator[IO[bytes]]:
        in_memory = size <= max(FORM_BYTES, self._free_memory)
        taken = size if in_memory else 0
        self._free_memory -= taken
        try:
            with io.BytesIO(bytes(size)) if in_memory else tempfile.TemporaryFile() as body:
                yield body
        finally:
            self._free_memory += taken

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
        """Most answers are one piece, and then cost one switch to a thread and one back."""
        loop, room = asyncio.get_running_loop(), threading.Semaphore(WAITING_PIECES)
        waiting = asyncio.Queue[list[Message] | BaseException]()
        abandoned = threading.Event()
        given = {"CONTENT_LENGTH": str(size), "wsgi.input": body or io.BytesIO(), ASKING: not body}

        def answer() -> None:
            try:
                for messages in _pieces(self.application, _environ(scope) | given):
                    room.acquire()
                    if abandoned.is_set():
                        break
                    loop.call_soon_threadsafe(waiting.put_nowait, messages)
            except BaseException as error:
                loop.call_soon_threadsafe(waiting.put_nowait, error)

        self._threads.submit(answer)
        try:
            more = True
            while more:
                if isinstance(messages := await waiting.get(), BaseException):
                    raise messages
                room.release()
                for message in messages:
                    await send(message)
                more = messages[-1]["more_body"]
        finally:
            abandoned.set()
            room.release()


class _ClientLeft(Exception):
    pass


async def _receive_piece(receive: Receive, body: IO[bytes]) -> bool:
    """Writes what has arrived, and says whether more is to come."""
    message = await receive()
    if message["type"] == "http.disconnect":
        raise _ClientLeft
    body.write(message["body"])
    return bool(message["more_body"])


async def _receive_chunks(receive: Receive, body: IO[bytes], allowed: int) -> None:
    """Stops when the body is too large, and Django then refuses it for its size."""
    while await _receive_piece(receive, body) and body.tell() <= allowed:
        pass


async def _receive_sized(
    connection: Connection, receive: Receive, body: IO[bytes], size: int
) -> bool:
    """Says whether it used ``Connection.fill``."""
    filled = False
    while body.tell() < size:
        await _receive_piece(receive, body)
        if size - body.tell() > LARGE_BYTES and isinstance(body, io.BytesIO):
            # uvicorn gets the last byte, so `receive` returns once the buffer is full.
            connection.fill(body.getbuffer()[body.tell() : size - 1])
            body.seek(size - 1)
            filled = True
    # After `fill`, uvicorn passes whatever follows the body on as a part of it.
    body.seek(size)
    return filled


def _closing(send: Send) -> Send:
    """``send`` for the last answer of a connection."""

    async def send_last(message: Message) -> None:
        if "headers" in message:
            message["headers"].append((b"connection", b"close"))
        await send(message)

    return send_last


def _environ(scope: Message) -> Message:
    """A request's WSGI variables (PEP 3333), short of its body."""
    environ = {
        "REQUEST_METHOD": scope["method"],
        "SCRIPT_NAME": "",
        "PATH_INFO": unquote_to_bytes(scope["raw_path"]).decode("latin-1"),
        "QUERY_STRING": scope["query_string"].decode("latin-1"),
        "SERVER_NAME": scope["server"][0],
        "SERVER_PORT": str(scope["server"][1]),
        "SERVER_PROTOCOL": f"HTTP/{scope['http_version']}",
        "REMOTE_ADDR": scope["client"][0],
        "wsgi.version": (1, 0),
        "wsgi.url_scheme": "https" if settings.IRMA_HTTPS else "http",
        "wsgi.errors": sys.stderr,
        "wsgi.multithread": True,
        "wsgi.multiprocess": False,
        "wsgi.run_once": False,
    }
    for name, value in scope["headers"]:
        # WSGI spells X_Remote_User as it spells X-Remote-User, and a proxy removes only the latter.
        if b"_" in name or name in (b"transfer-encoding", b"content-length"):
            continue
        key, text = name.decode("latin-1").upper().replace("-", "_"), value.decode("latin-1")
        key = key if key == "CONTENT_TYPE" else f"HTTP_{key}"
        environ[key] = f"{environ[key]},{text}" if key in environ else text
    return environ


def _pieces(application: Any, environ: Message) -> Iterator[list[Message]]:
    """The answer's messages. A download's rows are joined, as each piece costs a thread switch."""
    start: list[Message] = []

    def start_response(status: str, headers: list[tuple[str, str]]) -> None:
        encoded = [(k.lower().encode("latin-1"), v.strip().encode("latin-1")) for k, v in headers]
        start.append({"type": "http.response.start", "status": int(status[:3]), "headers": encoded})

    def piece(more: bool) -> list[Message]:
        body = {"type": "http.response.body", "body": b"".join(parts), "more_body": more}
        messages = [*start, body]
        start.clear()
        parts.clear()
        return messages

    parts: list[bytes] = []
    size = 0
    with closing(application(environ, start_response)) as response:
        for part in response:
            parts.append(part)
            if (size := size + len(part)) >= PIECE_BYTES:
                yield piece(more=True)
                size = 0
    yield piece(more=False)


async def _say_alive(send: Send) -> None:
    """Needs no thread, so a busy server is not taken for a dead one."""
    headers = {"content-type": "text/plain", "content-length": "3", "cache-control": "no-store"}
    encoded = [(name.encode(), value.encode()) for name, value in headers.items()]
    await send({"type": "http.response.start", "status": 200, "headers": encoded})
    await send({"type": "http.response.body", "body": b"ok\n"})
