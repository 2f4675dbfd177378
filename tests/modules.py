"""The product's modules, and which of them imports which."""

from functools import cache
from importlib import import_module

import grimp

#: Importing it sets up a server.
WSGI = "irma_web.wsgi"


@cache
def import_graph():
    """It includes the imports inside functions."""
    return grimp.build_graph("features", "irma_web", "retrieval", cache_dir=None)


@cache
def import_product():
    """Hypothesis also draws the literals of those of our modules that are imported at the time.

    With all of them imported, a test's examples do not depend on the tests that ran before it.
    """
    for name in sorted(import_graph().modules - {WSGI}):
        import_module(name)
