"""A real ``irma serve`` on the benchmarks' data folder, and a client that times it."""

import re
import statistics
import subprocess
import sys
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from http.client import HTTPConnection
from pathlib import Path
from typing import Any, TypeVar

from benchmarks.installation import install

T = TypeVar("T")
IRMA = [sys.executable, "-m", "irma_web"]
BOUNDARY = "e3b0c44298fc1c149afbf4c8996fb924"


@dataclass
class Served:
    connection: HTTPConnection
    token: str
    process: int
    seconds_to_ready: float

    def request(self, method: str, path: str, body: bytes | None = None, kind: str = "") -> bytes:
        headers = {"Authorization": f"Token {self.token}"} | (
            {"Content-Type": kind} if kind else {}
        )
        self.connection.request(method, path, body, headers)
        response = self.connection.getresponse()
        content = response.read()
        if response.status >= 300 or response.status == 202:
            raise RuntimeError(f"{method} {path} answered {response.status}: {content[:300]!r}")
        return content

    def upload(self, path: str, file: bytes) -> bytes:
        head = f'--{BOUNDARY}\r\nContent-Disposition: form-data; name="image"; filename="q"\r\n\r\n'
        body = head.encode() + file + f"\r\n--{BOUNDARY}--\r\n".encode()
        return self.request("POST", path, body, f"multipart/form-data; boundary={BOUNDARY}")

    def megabytes(self) -> float:
        """The peak of the server's resident memory, less mapped files. It needs Linux."""
        status = Path(f"/proc/{self.process}/status").read_text()
        sizes = {name: int(size) for name, size in re.findall(r"(\w+):\s+(\d+) kB", status)}
        return (sizes["VmHWM"] - sizes["RssFile"]) / 1024


@contextmanager
def served() -> Iterator[Served]:
    install()
    from retrieval.accounts.models import Token, User
    from retrieval.accounts.roles import Role

    admin = User.objects.get_or_create(username="bench", role=Role.ADMIN)[0]
    start = time.perf_counter()
    with subprocess.Popen(
        [*IRMA, "serve", "--port", "0"], stdout=subprocess.PIPE, text=True
    ) as run:
        try:
            assert run.stdout
            ready = next(line for line in run.stdout if "is ready at" in line)
            seconds, port = time.perf_counter() - start, int(re.findall(r":(\d+)/", ready)[0])
            with closing(HTTPConnection("127.0.0.1", port)) as connection:
                yield Served(connection, Token.objects.issue(admin, Role.ADMIN), run.pid, seconds)
        finally:
            run.terminate()


def median_time(work: Callable[[T], Any], inputs: Iterable[T]) -> float:
    """The median seconds of one call for each input."""
    times = []
    for given in inputs:
        start = time.perf_counter()
        work(given)
        times.append(time.perf_counter() - start)
    return statistics.median(times)
