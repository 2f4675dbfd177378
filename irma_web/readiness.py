"""Whether this process can answer a query without delay."""

import gc
import threading

from django.db import connection
from django.urls import reverse

warm = threading.Event()


def warm_up() -> None:
    # Loading makes many objects and little garbage, so collecting it would only slow the start.
    usual = gc.get_threshold()
    gc.set_threshold(10**6)
    try:
        from retrieval.search import warmup

        reverse("healthz")  # This imports every view and compiles every URL pattern.
        warmup.warm_up()
    finally:
        gc.set_threshold(*usual)
        connection.close()
    # Otherwise every full collection would walk the compiler's objects in the middle of a query.
    gc.collect()
    gc.freeze()
    warm.set()
