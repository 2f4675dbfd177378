"""Shows a job's progress on standard error."""

import sys
import time
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager

from retrieval.jobs.models import Job
from retrieval.jobs.run import Watcher

LINE_SECONDS = 5


def progress_on_stderr(title: str) -> AbstractContextManager[Watcher]:
    return _bar(title) if sys.stderr.isatty() else _lines(title)


@contextmanager
def _bar(title: str) -> Iterator[Watcher]:
    from rich.console import Console
    from rich.progress import BarColumn, Progress, TextColumn

    with Progress(
        TextColumn("{task.description}", markup=False),
        BarColumn(20),
        TextColumn("{task.fields[text]}", markup=False),
        console=Console(stderr=True),
        transient=True,
        redirect_stdout=False,
    ) as bar:
        task = bar.add_task(title, total=None, text="")
        yield lambda job: bar.update(
            task, completed=job.done, total=job.total or None, text=job.progress
        )


@contextmanager
def _lines(title: str) -> Iterator[Watcher]:
    printed = float("-inf")

    def show(job: Job) -> None:
        nonlocal printed
        if job.progress and time.monotonic() - printed >= LINE_SECONDS:
            printed = time.monotonic()
            print(f"{title}: {job.progress}", file=sys.stderr, flush=True)

    yield show
