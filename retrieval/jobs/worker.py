"""The worker process: Celery's consumer, and the loops that feed it from the job table."""

import logging
import os
import signal
import sys
import threading
import time
from collections.abc import Callable
from typing import NoReturn

from django.conf import settings
from django.db import close_old_connections

from retrieval.jobs import chores, leases, tasks
from retrieval.jobs.models import Job, State

RESEND_SECONDS = 2

log = logging.getLogger(__name__)


def work(*, until_end_of_input: bool) -> NoReturn:
    """Runs jobs until a signal arrives or, if asked, standard input is closed."""
    stop = threading.Event()
    for number in signal.SIGINT, signal.SIGTERM:
        signal.signal(number, lambda *_: stop.set())
    consumer = tasks.app.WorkController(
        pool_cls="threads",
        concurrency=tasks.THREADS,
        without_gossip=True,
        without_heartbeat=True,
        without_mingle=True,
    )
    _vital(consumer.start, stop)
    _vital(lambda: _repeat(Feeder().feed, 2 if settings.REDIS_URL else 0.2), stop)
    if until_end_of_input:
        _vital(sys.stdin.read, stop)
    chores.start(stop)
    stop.wait()
    try:
        leases.hand_back()
    finally:
        # Jobs go on from their checkpoints, so their threads are not waited for.
        os._exit(0)


class Feeder:
    """Sends queued jobs, oldest first, to the broker."""

    def __init__(self) -> None:
        self._sent: dict[int, float] = {}

    def feed(self) -> None:
        leases.sweep()
        now = time.monotonic()
        self._sent = {job: at for job, at in self._sent.items() if now - at < RESEND_SECONDS}
        queued = Job.objects.filter(state=State.QUEUED).order_by("id")
        for job, handler in queued.values_list("id", "handler"):
            if job not in self._sent and tasks.has_room(handler):
                self._sent[job] = now
                tasks.send(job)


def _vital(function: Callable[[], object], stop: threading.Event) -> None:
    """Runs ``function`` in a thread whose end is the worker's end."""

    def run() -> None:
        try:
            function()
        finally:
            stop.set()

    threading.Thread(target=run, daemon=True).start()


def _repeat(function: Callable[[], None], seconds: float) -> None:
    while True:
        try:
            close_old_connections()
            function()
        except Exception:
            log.exception("The worker could not read the job table.")
            time.sleep(5)
        time.sleep(seconds)
