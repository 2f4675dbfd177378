"""The worker process: the Celery app, its one task, and the loop that feeds it queued jobs.

Messages carry a job's id, and may be lost or repeated.
"""

import logging
import os
import signal
import sys
import threading
import time
from collections import Counter
from collections.abc import Callable
from typing import NoReturn

from celery import Celery
from django.conf import settings
from django.db import close_old_connections, connection
from kombu.exceptions import OperationalError

from retrieval.jobs import chores, leases
from retrieval.jobs.handlers import attempt, shard_names
from retrieval.jobs.models import Job, State

THREADS = 8
# Fewer than the threads, so that a row of imports never keeps another kind of job waiting.
THREADS_PER_HANDLER = 3
# One shard uses all cores, and a second keeps them busy while the first reads or writes. A worker
# that took more would leave other workers idle.
THREADS_PER_SHARD = 2
#: After a failure nothing is sent for this long. Otherwise every job would wait for a timeout.
QUIET_SECONDS = 2
RESEND_SECONDS = 2

log = logging.getLogger(__name__)
_running: Counter[str] = Counter()
_lock = threading.Lock()
_quiet_until = 0.0

# Celery's Django fix-up would run all system checks; the task closes its own connection.
app = Celery("irma", broker=settings.REDIS_URL or "memory://localhost/", fixups=[])
app.conf.update(
    accept_content=["json"],
    task_default_queue="irma",
    task_ignore_result=True,
    task_publish_retry=False,
    broker_connection_max_retries=None,
    broker_transport_options=dict(settings.REDIS_OPTIONS)
    if settings.REDIS_URL
    else {"polling_interval": 0.1},
    worker_enable_remote_control=False,
    # With a limit, the in-memory transport stalls for seconds between messages.
    worker_prefetch_multiplier=1 if settings.REDIS_URL else 0,
)


def send(job_id: int) -> None:
    """A message that is not sent does no harm, as workers send again what is still queued."""
    global _quiet_until
    if time.monotonic() < _quiet_until:
        return
    try:
        run_job.delay(job_id)
    except OperationalError:
        _quiet_until = time.monotonic() + QUIET_SECONDS
        log.warning("The broker cannot be reached. Job %d waits until it can.", job_id)


def has_room(handler: str) -> bool:
    with _lock:
        return _has_room(handler)


def _is_shard(handler: str) -> bool:
    return handler in shard_names()


def _has_room(handler: str) -> bool:
    most = THREADS_PER_SHARD if _is_shard(handler) else THREADS_PER_HANDLER
    return _running[handler] < most and _running.total() < THREADS


@app.task(name="irma.run_job")
def run_job(job_id: int) -> None:
    """Without room the job stays queued, and a worker that has room sends it again."""
    try:
        handler = Job.objects.filter(pk=job_id).values_list("handler", flat=True).first()
        with _lock:
            if handler is None or not _has_room(handler):
                return
            _running[handler] += 1
        try:
            attempt(job_id)
            # Shards are short, and a worker would stand idle until the next one is sent.
            waiting = Job.objects.filter(handler=handler, state=State.QUEUED).order_by("pk")
            while _is_shard(handler) and (shard := waiting.values_list("pk", flat=True).first()):
                attempt(shard)
        finally:
            with _lock:
                _running[handler] -= 1
    finally:
        connection.close()


def work(*, until_end_of_input: bool) -> NoReturn:
    """Runs jobs until a signal arrives or, if asked, standard input is closed."""
    stop = threading.Event()
    for number in signal.SIGINT, signal.SIGTERM:
        signal.signal(number, lambda *_: stop.set())
    consumer = app.WorkController(
        pool_cls="threads",
        concurrency=THREADS,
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
            if job not in self._sent and has_room(handler):
                self._sent[job] = now
                send(job)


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
