"""A real ``irma serve`` on the benchmarks' data folder, and a client that times it."""

import re
import statistics
import subprocess
import sys
import time
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from dataclasses import dataclass, replace
from functools import cache
from http.client import HTTPConnection
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

from benchmarks.clock import clocked
from benchmarks.installation import install

T = TypeVar("T")
IRMA = [sys.executable, "-m", "irma_web"]
BOUNDARY = "e3b0c44298fc1c149afbf4c8996fb924"


class Request(NamedTuple):
    method: str
    path: str
    body: bytes = b""
    kind: str = "text/plain"


def multipart(path: str, file: bytes) -> Request:
    head = f'--{BOUNDARY}\r\nContent-Disposition: form-data; name="image"; filename="q"\r\n\r\n'
    body = b"".join([head.encode(), file, f"\r\n--{BOUNDARY}--\r\n".encode()])
    return Request("POST", path, body, f"multipart/form-data; boundary={BOUNDARY}")


@cache
def credentials(api: bool) -> dict[str, str]:
    """An admin's headers: a token for the API, and a browser's cookies for pages."""
    install()
    from django.conf import settings
    from django.test import Client

    from retrieval.accounts.models import Token, User
    from retrieval.accounts.roles import Role

    admin = User.objects.get_or_create(username="bench", role=Role.ADMIN)[0]
    if api:
        return {"Authorization": f"Token {Token.objects.issue(admin, Role.ADMIN)}"}
    (client := Client()).force_login(admin)
    session = f"{settings.SESSION_COOKIE_NAME}={client.session.session_key}"
    return {"Cookie": f"{session}; csrftoken={BOUNDARY}", "X-CSRFToken": BOUNDARY}


def follow(request: Request, send: Callable[[Request, dict[str, str]], tuple[int, str]]) -> None:
    """Send a request and follow its redirection. ``send`` gives the status and the location."""
    status, location = send(request, credentials(request.path.startswith("/api/")))
    if status == 302 and (request.method == "POST" or request.path.startswith("/open?")):
        follow(Request("GET", location), send)
    elif status not in (200, 204):
        raise RuntimeError(f"{request.method} {request.path} answered {status}.")


@dataclass
class Served:
    connection: HTTPConnection
    process: int
    seconds_to_ready: float

    def ask(self, request: Request) -> None:
        follow(request, self._send)

    def upload(self, path: str, file: bytes) -> None:
        self.ask(multipart(path, file))

    def answers_a_second(self, path: str, files: list[bytes], clients: int) -> float:
        """Each client uploads its share of the files, one after the other."""

        def upload(share: list[bytes]) -> None:
            with closing(HTTPConnection(self.connection.host, self.connection.port)) as own:
                for file in share:
                    replace(self, connection=own).upload(path, file)

        with ThreadPoolExecutor(clients) as threads:
            shares = [files[client::clients] for client in range(clients)]
            return len(files) / clocked(lambda: list(threads.map(upload, shares)))[0]

    def _send(self, request: Request, headers: dict[str, str]) -> tuple[int, str]:
        method, path, body, kind = request
        self.connection.request(method, path, body, headers | {"Content-Type": kind})
        response = self.connection.getresponse()
        response.read()
        return response.status, response.getheader("Location", "")

    def megabytes(self) -> float:
        """The peak of the server's resident memory, less mapped files. It needs Linux."""
        status = Path(f"/proc/{self.process}/status").read_text()
        sizes = {name: int(size) for name, size in re.findall(r"(\w+):\s+(\d+) kB", status)}
        return (sizes["VmHWM"] - sizes["RssFile"]) / 1024


@contextmanager
def served() -> Iterator[Served]:
    credentials(api=True), credentials(api=False)
    start = time.perf_counter()
    with subprocess.Popen(
        [*IRMA, "serve", "--port", "0"], stdout=subprocess.PIPE, text=True
    ) as run:
        try:
            assert run.stdout
            ready = next(line for line in run.stdout if "is ready at" in line)
            seconds, port = time.perf_counter() - start, int(re.findall(r":(\d+)/", ready)[0])
            with closing(HTTPConnection("127.0.0.1", port)) as connection:
                yield Served(connection, run.pid, seconds)
        finally:
            run.terminate()


def median_time(work: Callable[[T], Any], inputs: Iterable[T]) -> float:
    """The median seconds of one call for each input."""
    return statistics.median(clocked(work, given)[0] for given in inputs)
