"""Runs a job on the tests' database, and is killed when it has stored two files."""

import json
import os
import signal
import sys

import django
from django.conf import settings

if __name__ == "__main__":
    job, overrides = json.loads(sys.argv[1])
    for name, value in overrides.items():
        setattr(settings, name, value)
    django.setup()

    from retrieval.archive.models import Image
    from retrieval.ingest import reader
    from retrieval.jobs.handlers import attempt
    from retrieval.pipeline import experiments

    experiments.PREFERRED = ("euclidean",)
    reader.BATCH["files"] = 1
    attempt(job, lambda _: Image.objects.count() >= 2 and os.kill(os.getpid(), signal.SIGKILL))
