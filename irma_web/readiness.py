"""Whether this process can answer a query without delay."""

import threading

from django.db import connection

warm = threading.Event()


def warm_up() -> None:
    from retrieval.search import warmup

    try:
        warmup.warm_up()
    finally:
        connection.close()
    warm.set()
