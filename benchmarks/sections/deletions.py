"""Searches on a real server while images are deleted or redrawn, and the fits replaced."""

import statistics
import time
from collections import Counter
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from dataclasses import replace
from http.client import HTTPConnection
from typing import Any

from benchmarks.collections import augmented, filled
from benchmarks.measure import Row, duration
from benchmarks.serving import Request, Served, served
from features import encoder
from features.imaging.pictures import png
from retrieval.archive.models import Collection, Image
from retrieval.jobs.models import Job
from retrieval.operations import jobs as clearing

CLIENTS = 16
SIZE = 500
MASKS = b'{"masks": [[0, 0, 0.3, 0.1]]}'


def rows(quick: bool) -> Iterator[Row]:
    seconds = 10 if quick else 60
    if not encoder.available():
        yield Row("Deletions with best", "skipped: it needs the encoder")
    for experiment in ["icons", "best"] if encoder.available() else ["icons"]:
        collection = filled(SIZE, experiment, files=SIZE)
        with served() as server:
            for what, change in ("deletion", _delete), ("redrawn image", _redraw):
                title = f"{experiment}: {CLIENTS} clients and a {what} each second for {seconds} s"
                yield _under(change, title, server, collection, seconds)
        # The next server must not spend its time on this collection.
        collection.delete()


def _delete(server: Served, image: int) -> None:
    """It also asks for a clearing at once, as a patient's deletion does, so fits change often."""
    server.ask(Request("DELETE", f"/api/v1/images/{image}/"))
    clearing.submit_due()


def _redraw(server: Served, image: int) -> None:
    server.ask(Request("PUT", f"/api/v1/images/{image}/masks/", MASKS, "application/json"))


def _under(
    change: Callable[[Served, int], None],
    title: str,
    server: Served,
    collection: Collection,
    seconds: int,
) -> Row:
    path = f"/api/v1/queries/?collection={collection.name}"
    uploads = [png(augmented(SIZE + number)[::4, ::4]) for number in range(CLIENTS)]
    images = list(Image.objects.filter(collection=collection).values_list("pk", flat=True))
    earlier = list(Job.objects.values_list("pk", flat=True))
    start, times, errors = time.monotonic(), [], []

    def connected(work: Callable[[Served, int], Any], number: int) -> None:
        with closing(HTTPConnection("127.0.0.1", server.connection.port)) as connection:
            work(replace(server, connection=connection), number)

    def search(own: Served, client: int) -> None:
        while (asked := time.monotonic()) < start + seconds:
            try:
                own.upload(path, uploads[client])
            except RuntimeError as error:  # Any status but 200, so 202 too.
                errors.append(str(error).split()[-1].rstrip("."))
            times.append(time.monotonic() - asked)

    with ThreadPoolExecutor(CLIENTS + seconds) as threads:
        work = [threads.submit(connected, search, client) for client in range(CLIENTS)]
        for second in range(seconds):
            time.sleep(max(start + second - time.monotonic(), 0))
            work.append(threads.submit(connected, change, images[second]))
        for future in work:
            future.result()
    jobs = Counter(Job.objects.exclude(pk__in=earlier).values_list("state", flat=True))
    statuses = "".join(f", {count} with {status}" for status, count in Counter(errors).items())
    outcome = f"{len(times):,} answers{statuses}, median {duration(statistics.median(times))}"
    note = f"{jobs[Job.State.DONE]} jobs done, {jobs[Job.State.FAILED]} failed"
    return Row(title, outcome, note, bar="all 200", met=not (errors or jobs[Job.State.FAILED]))
