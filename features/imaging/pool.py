"""Warm child processes, so that a file that crashes or stalls a decoder fails alone."""

import os
import pickle
import signal
import socket
import subprocess
import sys
import threading
import weakref
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from typing import Any, ParamSpec, TypeVar

from features.imaging import worker
from features.imaging.channel import Channel, pack
from features.imaging.errors import UnreadableImage
from features.parallel import cores

P = ParamSpec("P")
R = TypeVar("R")

_PROGRAM = f"import sys, {worker.__name__} as worker; worker.serve(*map(int, sys.argv[1:]))"
_START_SECONDS = 60
# The pool is the parallelism: threads within a process would only compete.
_ONE_THREAD = dict.fromkeys(
    ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "VECLIB_MAXIMUM_THREADS"), "1"
)
# OpenJPEG is the exception, as one search or view would wait long for a single core.
_JPEG_2000_THREADS = 4


class DecoderPool:
    """Up to ``processes`` children, each with ``memory`` bytes, and ``seconds`` of CPU time a call.

    They start on demand. Make the pool after any fork.
    """

    def __init__(self, processes: int, *, seconds: float, memory: int) -> None:
        self.processes = processes
        self._seconds = seconds
        self._memory = memory
        self._preload: tuple[str, ...] = ()
        self._slots = threading.Semaphore(processes)
        self._idle: list[_Child] = []  # A stack: the child used last has the warmest caches.
        self._lock = threading.Lock()
        self._warming = threading.Lock()

    def call(self, function: Callable[P, R], /, *args: P.args, **kwargs: P.kwargs) -> R:
        """Runs an importable function in a child, waiting for a free one.

        A crash, a time-out or the memory limit raises ``UnreadableImage``. The function's own
        exceptions are raised as they are.
        """
        request = pack((pickle.dumps(function), args, kwargs, self._seconds))
        with self._child() as child:
            child.load(self._preload)
            result: R = child.ask(request, self._seconds)
            return result

    def preload(self, *modules: str) -> None:
        """Each child imports these before its next call."""
        self._preload = tuple(dict.fromkeys(self._preload + modules))

    def warm(self, *modules: str) -> None:
        """Starts every child, and returns when all have imported their modules, and these."""
        self.preload(*modules)
        with self._warming, ExitStack() as stack:
            children = [stack.enter_context(self._child()) for _ in range(self.processes)]
            with ThreadPoolExecutor(self.processes) as threads:
                list(threads.map(lambda child: child.load(self._preload), children))

    def warm_in_turn(self, *modules: str) -> None:
        """``warm`` for a pool in use: while one child imports, the others answer calls."""
        for _ in range(self.processes):
            with self._child(longest_idle=True) as child:
                child.load(self._preload + modules)
        self.preload(*modules)

    def close(self) -> None:
        """Ends the idle children. A later call starts new ones."""
        with self._lock:
            children, self._idle = self._idle, []
        for child in children:
            child.end()

    @contextmanager
    def _child(self, *, longest_idle: bool = False) -> Iterator["_Child"]:
        with self._slots:
            with self._lock:
                # One may have been killed while idle, which is no fault of the next file.
                self._idle = [child for child in self._idle if child.is_alive()]
                place = 0 if longest_idle else -1
                child = self._idle.pop(place) if self._idle else _Child(self._memory)
            try:
                yield child
            finally:
                with self._lock:
                    self._idle.append(child)


class _Child:
    def __init__(self, memory: int) -> None:
        path = {"PYTHONPATH": os.pathsep.join(sys.path)}
        threads = _ONE_THREAD | {"OPJ_NUM_THREADS": str(min(cores(), _JPEG_2000_THREADS))}
        ours, theirs = socket.socketpair()
        with theirs:
            self._process = subprocess.Popen(
                [sys.executable, "-P", "-c", _PROGRAM, str(theirs.fileno()), str(memory)],
                stdin=subprocess.PIPE,
                stdout=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,  # Native decoders quote headers there.
                pass_fds=[theirs.fileno()],
                env=os.environ | threads | path,
                # Ctrl-C is for the parent to handle. In a session of its own, Linux would schedule
                # the child apart from the parent, and ignore a worker's niceness.
                process_group=0,
            )
        self._channel = Channel(ours)
        self._memory = memory
        self._loaded: tuple[str, ...] | None = None
        self.end = weakref.finalize(self, _end, self._process, self._channel)

    def is_alive(self) -> bool:
        return self._process.poll() is None

    def load(self, modules: tuple[str, ...]) -> None:
        if self._loaded == modules:
            return
        request = pack((pickle.dumps(worker.load), (modules,), {}, _START_SECONDS))
        try:
            self.ask(request, _START_SECONDS)
        except UnreadableImage as error:  # No image is to blame.
            raise RuntimeError(f"A decoder process could not start. {error}") from None
        self._loaded = modules

    def ask(self, request: list[bytes], seconds: float) -> Any:
        try:
            self._channel.send(request)
            result, error = self._channel.receive()
        except (OSError, EOFError, pickle.UnpicklingError):
            self.end()
            if self._process.returncode == -signal.SIGPROF:
                raise UnreadableImage(
                    f"Decoding passed the limit of {seconds:g} seconds of CPU time."
                ) from None
            if self._process.returncode == -signal.SIGALRM:
                raise UnreadableImage(
                    f"The decoder hung for {worker.PATIENCE * seconds:g} seconds."
                ) from None
            raise UnreadableImage("The decoder crashed on this file.") from None
        except BaseException:
            self.end()  # Its answer would reach the next caller.
            raise
        if isinstance(error, MemoryError):
            self.end()
            raise UnreadableImage(f"Decoding passed the memory limit of {self._memory >> 20} MiB.")
        if error is not None:
            raise error
        return result


def _end(process: subprocess.Popen[bytes], channel: Channel) -> None:
    with process:
        process.kill()
    channel.close()
