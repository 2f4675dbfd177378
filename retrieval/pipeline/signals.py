"""What the pipeline asks of later apps."""

from django.dispatch import Signal

#: Sent with ``pk`` and ``request``. A receiver returns the name and the network of that evaluation
#: run, or None unless there is one that the request's user may see.
finding_run = Signal()
