"""Counts the database queries of a page."""

from django.db import connection
from django.test.utils import CaptureQueriesContext


def queries_for(client, url):
    """Those of a second visit, as the first also reads what a process then keeps."""
    client.get(url).getvalue()
    with CaptureQueriesContext(connection) as queries:
        client.get(url).getvalue()
    return len(queries)
