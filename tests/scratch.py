"""Keeps the tests' temporary files in memory, where flushing a file does not wait for the disk."""

import atexit
import os
import shutil
import tempfile
from pathlib import Path

MEMORY = "/dev/shm"
NEEDED_BYTES = 4 * 2**30


def use_memory():
    """For this process and those that it starts, unless TMPDIR is set or there is too little."""
    if "TMPDIR" in os.environ or not os.access(MEMORY, os.W_OK):
        return
    if shutil.disk_usage(MEMORY).free >= NEEDED_BYTES:
        folder = tempfile.mkdtemp(prefix="irma-", dir=MEMORY)
        Path(folder).chmod(0o711)  # PostgreSQL may run as another user.
        os.environ["TMPDIR"] = tempfile.tempdir = folder
        atexit.register(shutil.rmtree, folder, ignore_errors=True)
