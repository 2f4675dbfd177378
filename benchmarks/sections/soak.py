"""A server on SQLite beside idle connections, many clients and an import, and its memory."""

import re
import resource
import socket
import statistics
import subprocess
import tempfile
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing
from dataclasses import replace
from functools import partial
from http.client import HTTPConnection
from itertools import count, cycle
from pathlib import Path

from benchmarks.collections import augmented, filled
from benchmarks.measure import Row, duration, race
from benchmarks.serving import IRMA, Served, median_time, served
from features.imaging.pictures import png

CLIENTS = 16
SIZE = 500
IDLE = 1000
#: What the connections have sent before they fall silent.
SILENCES = {
    "idle connections": b"",
    "half-sent headers": b"GET / HTTP/1.1\r\nHo",
    "half-sent bodies": b"POST /login/ HTTP/1.1\r\nHost: localhost\r\nContent-Length: 99\r\n\r\na=",
}


def rows(quick: bool) -> Iterator[Row]:
    seconds, queries, files = (10, 1000, 1000) if quick else (60, 10_000, 6000)
    collection = filled(SIZE)
    path = f"/api/v1/queries/?collection={collection.name}"
    uploads = [png(augmented(number)[::4, ::4]) for number in range(SIZE, SIZE + 50)]
    with tempfile.TemporaryDirectory() as folder, served() as server:
        yield from _beside_idle(server, path, uploads)
        yield _memory(server, path, uploads, queries)
        for number in range(files):
            Path(folder, f"{number}.png").write_bytes(png(augmented(1000 + number)[::2, ::2]))
        command = [*IRMA, "import_archive", folder, "--collection", collection.name]
        with subprocess.Popen(command, stdout=subprocess.DEVNULL) as importing:
            while collection.images.count() == SIZE and importing.poll() is None:
                time.sleep(0.1)
            times, errors = _crowd(server, path, uploads, seconds)
            came, lasted = collection.images.count() - SIZE, importing.poll() is None
        what = f"{CLIENTS} clients for {seconds} s, while {came:,} images came in"
        outcome = (
            f"{len(times):,} answers, {errors} errors, median {duration(statistics.median(times))}"
        )
        note = "" if lasted else "the import ended first"
        yield Row(what, outcome, note, bar="no error", met=not errors and importing.returncode == 0)


def _beside_idle(server: Served, path: str, uploads: list[bytes]) -> Iterator[Row]:
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, 2 * IDLE), hard))
    search = partial(server.upload, path)
    median_time(search, uploads)
    for what, sent in SILENCES.items():
        usual = median_time(search, uploads)
        with ExitStack() as connections:
            for _ in range(IDLE):
                idle = socket.create_connection(("127.0.0.1", server.connection.port))
                connections.enter_context(idle).sendall(sent)
            beside = median_time(search, uploads)
        yield race(f"a search beside {IDLE:,} {what}", beside, usual, "alone", must=0.5)


def _memory(server: Served, path: str, uploads: list[bytes], queries: int) -> Row:
    """From the end of the first tenth, in which caches and threads come to their size."""
    sizes = []
    for number, file in zip(range(queries), cycle(uploads)):
        server.upload(path, file)
        if number in (queries // 10, queries - 1):
            status = Path(f"/proc/{server.process}/status").read_text()
            sizes.append(int(re.findall(r"RssAnon:\s+(\d+)", status)[0]) / 1024)
    first, last = sizes
    what = f"the server's memory after {queries:,} queries"
    return Row(
        what, f"{last:.0f} MB", f"{first:.0f} MB at first", None, "+5%", last <= 1.05 * first
    )


def _crowd(
    server: Served, path: str, uploads: list[bytes], seconds: int
) -> tuple[list[float], int]:
    """The time of each answer, and how many were errors."""
    end, times, errors = time.monotonic() + seconds, [], count()

    def client(number: int) -> None:
        with closing(HTTPConnection("127.0.0.1", server.connection.port)) as connection:
            own = replace(server, connection=connection)
            while (start := time.monotonic()) < end:
                try:
                    own.upload(path, uploads[number])
                except RuntimeError:
                    next(errors)
                times.append(time.monotonic() - start)

    with ThreadPoolExecutor(CLIENTS) as threads:
        list(threads.map(client, range(CLIENTS)))
    return times, next(errors)
