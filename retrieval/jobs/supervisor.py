"""Keeps a process running beside the server."""

import logging
import subprocess
import threading
from collections.abc import Iterator
from contextlib import contextmanager

RESTART_SECONDS = 1
EXIT_SECONDS = 5

log = logging.getLogger(__name__)


@contextmanager
def supervised(command: list[str]) -> Iterator[None]:
    """Runs ``command``, and again whenever it dies.

    The child is to exit at the end of its input, a pipe that closes however this process ends.
    """
    stop = threading.Event()
    thread = threading.Thread(target=_supervise, args=(command, stop), daemon=True)
    thread.start()
    try:
        yield
    finally:
        stop.set()
        thread.join()


def _supervise(command: list[str], stop: threading.Event) -> None:
    while not stop.is_set():
        child = subprocess.Popen(command, stdin=subprocess.PIPE)
        while child.poll() is None and not stop.wait(0.2):
            pass
        try:
            child.communicate(timeout=EXIT_SECONDS)
        except subprocess.TimeoutExpired:
            child.kill()
            child.wait()
        if not stop.wait(RESTART_SECONDS):
            log.warning("A child process ended with status %d. Starting another.", child.returncode)
