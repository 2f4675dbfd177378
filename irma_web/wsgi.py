"""For a WSGI server such as gunicorn, without ``--preload``. Run ``irma worker`` beside it."""

import os
import sys
import threading

from django.core.wsgi import get_wsgi_application

from features.allocation import keep_buffers
from irma_web import database, readiness

keep_buffers()
os.environ["DJANGO_SETTINGS_MODULE"] = "irma_web.settings"
application = get_wsgi_application()
database.prepare()

from retrieval.accounts import first_admin  # noqa: E402  (It needs the apps loaded.)
from retrieval.operations.jobs import keep_sweeping  # noqa: E402

if link := first_admin.link():
    print(f"Create the admin at this server's {link}", file=sys.stderr, flush=True)
# In a thread, because a server kills a process that takes minutes to load.
threading.Thread(target=readiness.warm_up, name="warm-up", daemon=True).start()
threading.Thread(target=keep_sweeping, name="index", daemon=True).start()
