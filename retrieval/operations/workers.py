"""Which workers are alive."""

import os
import socket
from datetime import timedelta

from django.db.models import QuerySet
from django.utils import timezone

from retrieval.operations.models import Worker

SILENCE = timedelta(seconds=60)


def report_alive() -> None:
    """A chore, and so run by workers alone."""
    now = timezone.now()
    Worker.objects.update_or_create({"seen": now}, host=socket.gethostname(), process=os.getpid())
    Worker.objects.filter(seen__lt=now - SILENCE).delete()


def alive() -> QuerySet[Worker]:
    return Worker.objects.filter(seen__gte=timezone.now() - SILENCE).order_by("host", "process")
