import logging
import os
import signal
import sys
import threading
from argparse import SUPPRESS
from contextlib import ExitStack
from typing import Any

from django.core.management import CommandError, CommandParser
from django.db import close_old_connections

from retrieval.core.commands import QuickCommand
from retrieval.pacs.configuration import BadConfiguration, Receiver, configured
from retrieval.pacs.models import Feed
from retrieval.pacs.services import BEAT_SECONDS

log = logging.getLogger(__name__)


class Command(QuickCommand):
    help = "Receive images from a PACS. `irma serve` does so itself once a receiver is configured."

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument("--supervised", action="store_true", help=SUPPRESS)

    def handle(self, *, supervised: bool, **options: Any) -> None:
        if not (sources := configured(Receiver)):
            raise CommandError("Add a [receiver] to the file that IRMA_PACS_FILE names.")
        for number in signal.SIGINT, signal.SIGTERM:
            signal.signal(number, lambda *_: sys.exit(0))
        orphaned = threading.Event()
        if supervised:
            threading.Thread(target=_set_at_end_of_input, args=[orphaned], daemon=True).start()
        try:
            self._receive(sources[0], orphaned)
        except CommandError:
            if supervised:  # Without a pause, it would be restarted every second.
                orphaned.wait(3 * BEAT_SECONDS)
            raise

    def _receive(self, source: Receiver, orphaned: threading.Event) -> None:
        from retrieval.pacs.receiver import listening

        with ExitStack() as stack:
            try:
                listener = stack.enter_context(listening(source))
            except (OSError, BadConfiguration) as error:
                problem = str(error)
                if isinstance(error, OSError):
                    problem = (
                        f"Cannot listen on {source.host}, port {source.port}: {error.strerror}."
                    )
                Feed.beat(source.key, problem)
                raise CommandError(problem) from None
            port = listener.server_address[1]
            self.stdout.write(f"Receiving DICOM as {source.title} on {source.host}, port {port}.")
            self.stdout.flush()
            while not orphaned.is_set():
                try:
                    close_old_connections()
                    listener.beat()
                except Exception:
                    log.exception("The receiver could not record its state.")
                orphaned.wait(BEAT_SECONDS)


def _set_at_end_of_input(event: threading.Event) -> None:
    os.read(sys.stdin.fileno(), 1)  # Unbuffered: a thread that holds stdin's lock spoils the exit.
    event.set()
