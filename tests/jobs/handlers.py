"""Job handlers for tests. ``conftest`` registers them here, and ``celeryconfig`` in a worker."""

import os
import time
from pathlib import Path

from features.errors import UserError
from retrieval.jobs import runner
from retrieval.jobs.handlers import handler


@handler("test-count")
def count(run, to, cancel_at=None, interrupt_at=None):
    start = run.checkpoint.get("next", 0)
    for number in range(start, to):
        if start == 0 and number == cancel_at:
            runner.cancel(run.job)
        if start == 0 and number == interrupt_at:
            raise KeyboardInterrupt
        run.report(number + 1, to, "Counting", {"next": number + 1})
    return {"started_at": start}


@handler("test-refuse")
def refuse(run):
    raise UserError("Doe_Jane.zip is empty.")


@handler("test-crash")
def crash(run, name):
    try:
        Path(name).read_bytes()
    except OSError as error:
        raise ValueError(f"cannot read {name}") from error


@handler("test-wait_for")
def wait_for(run, file):
    """Reports its process id as its stage until ``file`` exists."""
    resumed = bool(run.checkpoint)
    run.report(0, 1, str(os.getpid()), {"begun": True})
    while not Path(file).exists():
        run.report(0, 1, str(os.getpid()))
        time.sleep(0.02)
    return {"resumed": resumed, "niceness": os.nice(0)}
