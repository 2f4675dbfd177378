"""Keeps this node's index free of pictures that were deleted on another."""

import logging
import time
from functools import lru_cache

import numpy as np
from django.db import connection
from django.db.models.functions import Left

from features.engine.store import Numbers
from retrieval.archive.models import Collection, Image
from retrieval.pipeline.index import ERASED, Index
from retrieval.pipeline.models import Context
from retrieval.pipeline.roster import numbers

SECONDS = 60

log = logging.getLogger(__name__)


def sweep() -> int:
    """Returns how many rows it found of pictures that no image has."""
    known, strays = np.append(_pictures(), ERASED), 0
    for key, index in Index.all().items():
        if not Context.objects.filter(key=key).exists():
            index.drop()
        elif not np.isin(index.map().keys, known).all():
            strays += index.keep_only(_pictures)
    return strays


def sweep_if_changed() -> None:
    """A chore."""
    _sweep_once(tuple(Collection.objects.values_list("uuid", "revision")), Context.objects.count())


def keep_sweeping() -> None:
    """For a thread of a web server, whose node may have no worker."""
    while True:
        try:
            sweep_if_changed()
        except Exception:
            log.exception("The index could not be swept.")
        finally:
            connection.close()
        time.sleep(SECONDS)


@lru_cache(maxsize=1)
def _sweep_once(*state: object) -> None:
    sweep()


def _pictures() -> Numbers:
    return numbers(list(Image.objects.values_list(Left("digest", 16), flat=True)))
