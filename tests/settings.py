"""The product's settings, on a data folder that lasts for one test run."""

import atexit
import os
import shutil
import tempfile

from tests.scratch import use_memory

use_memory()
for _name in [name for name in os.environ if name.startswith("IRMA_")]:
    if _name not in ("IRMA_CACHE_DIR", "IRMA_DATASETS"):
        del os.environ[_name]
os.environ["IRMA_DATA_DIR"] = tempfile.mkdtemp(prefix="irma-test-")
# Never the user's own services: tests/services.py starts the tests' and names them.
for _name in "DATABASE_URL", "REDIS_URL":
    os.environ[_name] = os.environ.get(f"TEST_{_name}", "")
# Tests need no download. Those of `best` bring a tiny encoder of their own.
os.environ["IRMA_ENCODER"] = "off"
# A test may compile kernels inside a request, on a loaded machine.
os.environ["IRMA_REQUEST_SECONDS"] = "600"
atexit.register(shutil.rmtree, os.environ["IRMA_DATA_DIR"], ignore_errors=True)

from irma_web.settings import *  # noqa: E402, F403
from irma_web.settings import DATABASES, IRMA_DATA_DIR  # noqa: E402

if not os.environ["DATABASE_URL"]:
    # In a file, because threads cannot share a database in memory as they share the real one.
    DATABASES["default"]["TEST"] = {"NAME": str(IRMA_DATA_DIR / "test.sqlite3")}
# The processes that a test starts are installations of their own.
os.environ.update(DATABASE_URL="", REDIS_URL="")
PASSWORD_HASHERS = ["django.contrib.auth.hashers.MD5PasswordHasher"]
