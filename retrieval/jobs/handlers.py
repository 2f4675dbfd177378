"""The registry of job handlers, and one attempt at running a job."""

import logging
import time
from collections.abc import Callable
from functools import cache
from typing import Any, TypeVar

from django.apps import apps
from django.db.models import QuerySet
from django.utils.module_loading import autodiscover_modules

from features.errors import UserError
from retrieval.core.errors import DATABASE_AWAY, outage
from retrieval.jobs import leases
from retrieval.jobs.models import Job, State

REPORT_SECONDS = 0.25
COLLECTION_DELETED = "Its collection has been deleted."

Watcher = Callable[[Job], None]
Handler = TypeVar("Handler", bound=Callable[..., Any])

log = logging.getLogger(__name__)
_handlers: dict[str, Callable[..., dict[str, Any] | None]] = {}
_shards: set[str] = set()


def handler(name: str, shard: bool = False) -> Callable[[Handler], Handler]:
    """Registers ``def function(run: Run, **arguments) -> dict`` in an app's ``jobs`` module.

    Jobs are stored under ``name``, so it must never change. After a crash a job starts again from
    ``run.checkpoint``, so the function must be safe to run twice. A ``shard`` is a short part of
    another job that fills all cores.
    """

    def register(function: Handler) -> Handler:
        _handlers[name] = function
        if shard:
            _shards.add(name)
        return function

    return register


def shard_names() -> set[str]:
    _discover()
    return _shards


def handler_named(name: str) -> Callable[..., dict[str, Any] | None]:
    if name not in _handlers:
        _discover()
    if name not in _handlers:
        raise UserError(f"This release has no job called {name}.")
    return _handlers[name]


@cache
def _discover() -> None:
    autodiscover_modules("jobs")


class Cancelled(Exception):
    """The job was cancelled, or another process has taken it over."""


class Run:
    """A running job as its handler sees it.

    ``checkpoint`` is the last one that was reported, by this attempt or an earlier one.
    """

    def __init__(self, row: QuerySet[Job], watcher: Watcher | None = None) -> None:
        self.job = row.get()
        self.checkpoint: dict[str, Any] = self.job.checkpoint
        self._row = row
        self._watcher = watcher
        self._written = float("-inf")
        self._stage_start: tuple[float, int] | None = None

    def report(
        self, done: int, total: int, stage: str = "", checkpoint: dict[str, Any] | None = None
    ) -> None:
        """Records progress, and raises ``Cancelled`` when the handler should stop.

        A checkpoint is always written; mere progress only a few times a second.
        """
        job, now = self.job, time.monotonic()
        if self._stage_start is None or stage != job.stage or done < job.done:
            self._stage_start = now, done
            self._written = float("-inf")
        job.done, job.total, job.stage = done, total, stage
        if checkpoint is None and now - self._written < REPORT_SECONDS:
            return
        self._written = now
        seconds, advance = now - self._stage_start[0], done - self._stage_start[1]
        known = seconds >= 1 and advance > 0 and total > done
        job.seconds_left = (total - done) * seconds / advance if known else None
        self._write(checkpoint)
        if self._watcher:
            self._watcher(job)

    @property
    def progress(self) -> dict[str, Any]:
        return {"done": self.job.done, "total": self.job.total, "stage": self.job.stage}

    def _write(self, checkpoint: dict[str, Any] | None) -> None:
        fields = {**self.progress, "seconds_left": self.job.seconds_left}
        if checkpoint is not None:
            self.checkpoint = checkpoint
            fields.update(checkpoint=checkpoint, attempts=1)
        if not self._row.filter(cancelling=False).update(**fields):
            self._row.update(**fields)
            raise Cancelled


def attempt(job_id: int, watcher: Watcher | None = None) -> None:
    """Runs a job only if it is still queued, so a message that arrives twice is harmless."""
    with leases.claim(job_id) as row:
        if row is None:
            return
        run = None
        try:
            run = Run(row, watcher)
            result = handler_named(run.job.handler)(run, **run.job.arguments)
            leases.release(row, State.DONE, result=result or {}, **run.progress)
        except Cancelled:
            leases.release(row, State.CANCELLED)
        except KeyboardInterrupt:
            leases.release(row, State.CANCELLED)
            raise
        except UserError as error:
            leases.release(row, State.FAILED, error=str(error))
        except Exception as error:
            if outage(error) == DATABASE_AWAY:
                raise  # The sweep queues it again, as after a crash.
            if _lost_its_collection(run, error):
                leases.release(row, State.FAILED, error=COLLECTION_DELETED)
                return
            log.exception("Job %d failed.", job_id)
            message = f"An unexpected error stopped it. See the server's log, under job {job_id}."
            leases.release(row, State.FAILED, error=outage(error) or message)


def _lost_its_collection(run: Run | None, error: Exception) -> bool:
    """Whatever the job then stumbled over, such as a foreign key, is no fault."""
    model = apps.get_model("archive", "Collection")
    own = run and run.job.collection_id
    return isinstance(error, model.DoesNotExist) or bool(own and not model.objects.filter(pk=own))
