"""Random keys that are kept in files."""

import os
import secrets
import tempfile
from pathlib import Path

from filelock import FileLock


def read_or_create_key(path: Path) -> str:
    """The key in ``path``. Processes that race to create it all get the same, whole key."""
    if not path.exists():
        with FileLock(path.with_name("keys.lock"), mode=0o600):
            if not path.exists():
                _write_key(path)
    return path.read_text().strip()


def _write_key(path: Path) -> None:
    with tempfile.NamedTemporaryFile("w", dir=path.parent, delete=False) as draft:
        draft.write(secrets.token_hex(32))
        draft.flush()
        os.fsync(draft.fileno())
    Path(draft.name).replace(path)
