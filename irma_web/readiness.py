"""Whether this process can answer a query without delay."""

import threading

warm = threading.Event()
