"""The data folder and its keys. The settings import this, so it must not need them."""

import os
from pathlib import Path

from django.core.exceptions import ImproperlyConfigured

from retrieval.accounts.keys import read_or_create_key

DATABASE = "irma.sqlite3"


def require_data_folder() -> None:
    """Refuses a mistyped IRMA_DATA_DIR, which loading the settings would set up as a new folder."""
    given = os.environ.get("IRMA_DATA_DIR")
    if given and not os.path.exists(Path(given, "patient.key").expanduser()):  # noqa: PTH110
        raise ImproperlyConfigured(
            f"There is no archive in {given}: it has no patient.key. Check IRMA_DATA_DIR."
        )


def open_data_folder(folder: Path) -> tuple[str, bytes]:
    """Sets up a new or empty folder for its owner alone. Returns the secret and patient keys."""
    try:
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        # A folder that holds other things, such as /tmp, is not ours to close.
        if not any(folder.iterdir()):
            folder.chmod(0o700)
        if not (folder / DATABASE).exists():
            (folder / DATABASE).touch(0o600)  # SQLite gives its journals the same mode.
        secret = read_or_create_key(folder / "secret.key")
        return secret, read_or_create_key(folder / "patient.key").encode()
    except OSError as error:
        raise ImproperlyConfigured(
            f"The data folder {folder} cannot be used: {error.strerror}. "
            "Set IRMA_DATA_DIR to a folder that you may write to."
        ) from error
