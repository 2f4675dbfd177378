"""Whether this process can answer a query without delay."""

import gc
import threading

from django.db import connection
from django.urls import reverse

warm = threading.Event()


def warm_up() -> None:
    from retrieval.search import warmup

    reverse("healthz")  # This imports every view and compiles every URL pattern.
    try:
        warmup.warm_up()
    finally:
        connection.close()
    # Otherwise every full collection would walk the compiler's objects in the middle of a query.
    gc.collect()
    gc.freeze()
    warm.set()
