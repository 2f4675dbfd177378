"""Who holds a job, and how it is taken from a holder that has died.

Every write to a running job is conditional on its holder, so a holder that was given up for dead
cannot disturb its successor.
"""

import logging
import threading
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import datetime, timedelta
from pathlib import Path
from typing import Any

from django.conf import settings
from django.db import DatabaseError, connection
from django.db.models import F, QuerySet
from django.utils import timezone
from filelock import FileLock, Timeout

from retrieval.jobs.models import Job, State

LEASE = timedelta(seconds=60)
HEARTBEAT_SECONDS = 10.0
MAX_ATTEMPTS = 3

log = logging.getLogger(__name__)
_holders_here: set[str] = set()


@contextmanager
def claim(job_id: int) -> Iterator[QuerySet[Job] | None]:
    """Takes the lease of a queued job, or gives None if the job is not queued.

    It gives a query set of the job's row, which becomes empty if the lease is lost.
    """
    holder = uuid.uuid4().hex
    with _sign_of_life(holder):
        claimed = Job.objects.filter(pk=job_id, state=State.QUEUED).update(
            state=State.RUNNING, holder=holder, lease_expires=_expiry(), attempts=F("attempts") + 1
        )
        if not claimed:
            yield None
            return
        row = Job.objects.filter(pk=job_id, holder=holder)
        stop = threading.Event()
        threading.Thread(target=_beat, args=(row, stop), name="heartbeat", daemon=True).start()
        try:
            yield row
        finally:
            stop.set()


def release(rows: QuerySet[Job], state: State, **fields: Any) -> int:
    ended = None if state == State.QUEUED else timezone.now()
    idle = {"holder": "", "lease_expires": None, "cancelling": False, "seconds_left": None}
    return rows.update(state=state, ended=ended, **idle, **fields)


def sweep() -> None:
    """Frees the jobs of dead processes: at once if they were local, else when their leases end."""
    now = timezone.now()
    for job in Job.objects.filter(state=State.RUNNING).values("holder", "lease_expires"):
        row = Job.objects.filter(state=State.RUNNING, holder=job["holder"])
        if job["lease_expires"] and job["lease_expires"] < now:
            _recover(row.filter(lease_expires__lt=now))
        elif _lock_file(job["holder"]).exists():
            with suppress(Timeout), _sign_of_life(job["holder"]):
                _recover(row)


def hand_back() -> None:
    """Requeues this process's jobs just before it exits. That is no failed attempt."""
    rows = Job.objects.filter(holder__in=list(_holders_here))
    if rows.update(attempts=0):
        _recover(rows)


def _recover(rows: QuerySet[Job]) -> None:
    release(rows.filter(cancelling=True), State.CANCELLED)
    release(
        rows.filter(attempts__gte=MAX_ATTEMPTS),
        State.FAILED,
        error=f"Its process died {MAX_ATTEMPTS} times in a row, perhaps for lack of memory.",
    )
    release(rows, State.QUEUED)


@contextmanager
def _sign_of_life(holder: str) -> Iterator[None]:
    """A lock that the system frees when its process dies. Process ids would be reused."""
    path = _lock_file(holder)
    path.parent.mkdir(mode=0o700, exist_ok=True)
    with FileLock(path, timeout=0, mode=0o600):
        _holders_here.add(holder)
        try:
            yield
        finally:
            _holders_here.discard(holder)
    path.unlink(missing_ok=True)


def _lock_file(holder: str) -> Path:
    return settings.IRMA_DATA_DIR / "running" / f"{holder}.lock"


def _expiry() -> datetime:
    return timezone.now() + LEASE


def _beat(row: QuerySet[Job], stop: threading.Event) -> None:
    while not stop.wait(HEARTBEAT_SECONDS):
        try:
            row.update(lease_expires=_expiry())
        except DatabaseError:
            log.warning("A job's lease could not be renewed.")
        finally:
            connection.close()
