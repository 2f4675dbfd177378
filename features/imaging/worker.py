"""The program that each process of the decoder pool runs."""

import fcntl
import importlib
import os
import pickle
import resource
import signal
import socket
import sys
import traceback
from contextlib import suppress
from typing import Any

from features.allocation import keep_buffers
from features.imaging.channel import Channel, pack
from features.imaging.errors import UnreadableImage

#: A call that waits without computing is ended after this many times its limit, by the clock.
PATIENCE = 20


def serve(descriptor: int, memory: int) -> None:
    """Answers calls until the parent closes the socket."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    for fatal in (signal.SIGPROF, signal.SIGALRM, signal.SIGIO):
        signal.signal(fatal, signal.SIG_DFL)  # A parent that ignores one would pass that on.
    _end_with_parent()
    keep_buffers()
    _limit(resource.RLIMIT_CORE, 0)  # A core dump would hold the file's header.
    # Unlike the address space, this leaves out libraries and what allocators merely reserve.
    _limit(resource.RLIMIT_DATA, memory)
    channel = Channel(socket.socket(fileno=descriptor))
    while True:
        channel.send(_answer(*channel.receive()))


def load(modules: tuple[str, ...]) -> None:
    for module in modules:
        importlib.import_module(module)


def _end_with_parent() -> None:
    """Only the parent holds the far end of stdin, and its closing raises SIGIO, which is fatal.

    This works while a decoder holds the GIL, which a watching thread would not. Linux's
    parent-death signal would come as soon as the thread that started this process ends.
    """
    fcntl.fcntl(sys.stdin, fcntl.F_SETOWN, os.getpid())
    fcntl.fcntl(sys.stdin, fcntl.F_SETFL, os.O_ASYNC)


def _limit(kind: int, amount: int) -> None:
    with suppress(ValueError):  # The limit is lower already.
        resource.setrlimit(kind, (amount, amount))


def _answer(
    pickled_function: bytes, args: tuple[Any, ...], kwargs: dict[str, Any], seconds: float
) -> list[bytes]:
    try:
        function = pickle.loads(pickled_function)  # Its imports do not count against the time.
        # Either timer's signal ends the process. CPU time is the same on a busy machine.
        signal.setitimer(signal.ITIMER_PROF, seconds)
        signal.setitimer(signal.ITIMER_REAL, PATIENCE * seconds)
        return pack((function(*args, **kwargs), None))
    except Exception as error:
        return pack((None, _portable(error)))
    finally:
        signal.setitimer(signal.ITIMER_PROF, 0)
        signal.setitimer(signal.ITIMER_REAL, 0)


def _portable(error: Exception) -> Exception:
    """The error as the parent can rebuild it."""
    try:
        copy: Exception = pickle.loads(pickle.dumps(error))
    except Exception:
        copy = RuntimeError(f"{type(error).__name__}: {error}")
    if not isinstance(error, UnreadableImage):
        copy.add_note(
            "In the decoder process:\n" + "".join(traceback.format_tb(error.__traceback__))
        )
    return copy
