"""Starts the web server, and keeps its worker and its DICOM receivers running."""

import errno
import ipaddress
import logging
import signal
import socket
import subprocess
import sys
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

from django.conf import settings
from django.core.handlers.wsgi import WSGIHandler
from django.core.management import CommandError, CommandParser, call_command

from features.allocation import keep_buffers
from irma_web import readiness
from irma_web.server import web_server
from retrieval.accounts import first_admin
from retrieval.core.commands import QuickCommand
from retrieval.operations.jobs import keep_sweeping
from retrieval.pacs.configuration import Receiver, configured

# -P keeps a `features` or `retrieval` folder in the working directory from shadowing ours.
IRMA = [sys.executable, "-P", "-m", "irma_web"]
WORKER = [*IRMA, "worker", "--supervised"]
RECEIVER = [*IRMA, "receive_dicom", "--supervised"]
RESTART_SECONDS = 1
EXIT_SECONDS = 5

log = logging.getLogger(__name__)


class Command(QuickCommand):
    help = "Start the web server and its worker."

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument(
            "--host",
            default="127.0.0.1",
            help="default: %(default)s, this computer only; 0.0.0.0 lets others connect",
        )
        parser.add_argument(
            "--port", type=int, default=8000, help="default: %(default)s; 0 takes a free one"
        )
        parser.add_argument("--demo", action="store_true", help="add synthetic images to try")
        parser.add_argument(
            "--web-only",
            action="store_true",
            help="be one of several machines: start no worker or receiver, and guess no host names",
        )

    def handle(self, *, host: str, port: int, demo: bool, web_only: bool, **options: Any) -> None:
        signal.signal(signal.SIGTERM, lambda *_: sys.exit(0))
        keep_buffers()
        listener = _listen(host, port)
        host, port = listener.getsockname()[:2]
        url = admit(host, port, guess=not web_only)
        web = web_server(WSGIHandler(), listener)
        server = threading.Thread(target=web.run, args=[[listener]], name="http", daemon=True)
        server.start()
        if demo:
            call_command("demo")
        self._say(f"Data folder: {settings.IRMA_DATA_DIR}")
        if link := first_admin.link():
            self._say(f"\nCreate the admin with this one-time link:\n  {url}{link}\n\n")
        self._say("Warming up. The first start compiles the kernels, which takes a while.")
        with ExitStack() as children:
            if web_only:  # A worker would sweep this machine's index.
                threading.Thread(target=keep_sweeping, name="index", daemon=True).start()
            else:
                children.enter_context(supervised(WORKER))
                if configured(Receiver):
                    children.enter_context(supervised(RECEIVER))
            readiness.warm_up()
            self._say(f"IRMA is ready at {url}/")
            server.join()

    def _say(self, text: str) -> None:
        self.stdout.write(text)
        self.stdout.flush()


def _listen(host: str, port: int) -> socket.socket:
    if not 0 <= port <= 65535:
        raise CommandError("--port must be from 0 to 65535.")
    try:
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        return socket.create_server((host.strip("[]"), port), family=family)
    except OSError as error:
        if error.errno == errno.EADDRINUSE:
            raise CommandError(
                f"Port {port} is in use, perhaps by another IRMA. Choose another with --port."
            ) from error
        raise CommandError(f"Cannot listen on {host}, port {port}: {error.strerror}") from error


def admit(host: str, port: int, *, guess: bool = True) -> str:
    """Allows the host names under which others reach this address, and returns its URL."""
    address = ipaddress.ip_address(host)
    if address.is_unspecified:
        host = "localhost"
    elif address.version == 6:
        host = f"[{host}]"
    # Which names lead here is unknown unless the operator has listed them.
    unlisted = guess and settings.ALLOWED_HOSTS == settings.IRMA_LOOPBACK_HOSTS
    settings.ALLOWED_HOSTS.append("*" if unlisted and not address.is_loopback else host)
    return f"http://{host}:{port}"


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
