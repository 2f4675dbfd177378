"""A hook through which later apps take part in a query."""

from django.dispatch import Signal

#: Sent with ``searcher`` and ``level``. Each receiver returns values that replace the shared ones.
sharing = Signal()
