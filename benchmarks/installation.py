"""The product on a scratch data folder, in this process."""

import atexit
import os
import shutil
import tempfile
from functools import cache
from pathlib import Path


@cache
def install() -> Path:
    """Set Django up on an empty data folder, which goes when the process ends."""
    import django
    from threadpoolctl import threadpool_limits

    from features.allocation import keep_buffers
    from irma_web.database import prepare

    keep_buffers(largest=False)  # As the irma command does.
    folder = tempfile.mkdtemp(prefix="irma-bench-")
    atexit.register(shutil.rmtree, folder, ignore_errors=True)
    os.environ.update(
        DJANGO_SETTINGS_MODULE="irma_web.settings",
        IRMA_DATA_DIR=folder,
        IRMA_REQUESTS_PER_MINUTE="1000000",
        DATABASE_URL=os.environ.get("BENCH_DATABASE_URL", ""),
        REDIS_URL="",
    )
    django.setup()
    threadpool_limits(1, "blas")  # As the settings ask, but NumPy was loaded before them.
    prepare()
    return Path(folder)
