"""A file in the data folder that keeps IRMA from starting until a restore is complete.

It is read before the database is ready, so this module imports no models.
"""

import json
import os
from enum import StrEnum
from pathlib import Path

from django.conf import settings
from django.db import connection

NAME = "restore.json"


class RestoreStep(StrEnum):
    #: The database, the keys and the files may not belong together.
    LOADING = "loading"
    #: The archive is as at the backup, with all that has been deleted since.
    AWAITING_LOG = "awaiting log"


ADVICE = {
    RestoreStep.LOADING: (
        "A restore into this data folder was interrupted. Run irma restore FILE again."
    ),
    RestoreStep.AWAITING_LOG: """\
The restore is not complete: what was deleted, masked or held after the backup is back.
IRMA will not start until you run one of these:
  irma redo_deletions OLD_DATA_FOLDER/deletions.log
  irma restore --no-later-log    (if there is no such file)""",
}


def current() -> RestoreStep | None:
    """None unless a restore is unfinished."""
    state = _read()
    return RestoreStep(state["step"]) if state else None


def owns_database() -> bool:
    """Whether an unfinished restore has filled this very database, and so may fill it again."""
    return _read().get("database") == _database()


def enter(step: RestoreStep) -> None:
    """All that was written before is on the disk first, in case the power fails."""
    draft = _file().with_suffix(".draft")
    draft.write_text(json.dumps({"step": step, "database": _database()}))
    os.sync()
    draft.replace(_file())
    os.sync()


def complete() -> None:
    if current() is RestoreStep.AWAITING_LOG:
        os.sync()
        _file().unlink()


def _file() -> Path:
    return Path(settings.IRMA_DATA_DIR, NAME)


def _read() -> dict[str, str]:
    try:
        return dict(json.loads(_file().read_text()))
    except FileNotFoundError:
        return {}


def _database() -> str:
    return "{HOST}:{PORT}/{NAME}".format_map(connection.settings_dict)
