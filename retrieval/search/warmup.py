"""Does ahead of time all that would make the first query slow."""

import io
import logging
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress

from django.db import DatabaseError, connection

from features.engine import memory
from features.engine.methods import Unavailable
from features.engine.types import Picture
from features.imaging.grey import KERNELS
from features.imaging.pictures import png
from features.phantoms import phantom
from retrieval.archive.decoding import decoders
from retrieval.archive.facets import facets_of
from retrieval.archive.models import Collection
from retrieval.archive.tree import tree_of
from retrieval.pipeline.experiments import current_default, find, wanted_default
from retrieval.pipeline.models import Preparation
from retrieval.pipeline.searcher import EmptyCollection, Preparing, Searcher, searcher_for
from retrieval.search import services
from retrieval.search.queries import Example, Search, read_upload
from retrieval.search.signals import warnings_about

LOOK_SECONDS = 2

#: The collection, plan and revision of each preparation.
Fits = set[tuple[int, str, int]]

log = logging.getLogger(__name__)


def warm_up() -> None:
    """Start the decoders and query each collection, and go on doing so after each new fit."""
    picture = phantom("chest", 0).pixels
    with ThreadPoolExecutor(1) as aside:
        started = aside.submit(decoders().warm, "features.imaging.dicom")
        _load_default(picture)
        started.result()
    example = Example(read_upload(io.BytesIO(png(picture)), None))
    example.source.metadata = {"view": "PA"}  # So that the checks of a header are loaded too.
    seen = _query_refitted(example, set())
    threading.Thread(target=_follow, args=(example, seen), name="warm-up", daemon=True).start()


def _follow(example: Example, seen: Fits) -> None:
    time.sleep(LOOK_SECONDS)  # Only large films need these, so the start does not wait.
    with suppress(RuntimeError):  # The next file reports a decoder that cannot start.
        decoders().warm_in_turn(KERNELS)
    while True:
        time.sleep(LOOK_SECONDS)
        try:
            seen = _query_refitted(example, seen)
        except DatabaseError:  # Requests report an outage; here it is enough to connect anew.
            connection.close()


def _query_refitted(example: Example, seen: Fits) -> Fits:
    fits = set(Preparation.objects.values_list("collection", "plan", "revision"))
    collections = list(Collection.objects.filter(pk__in={fit[0] for fit in fits - seen}))
    searchers = []
    for collection in collections:
        try:
            for experiment in (current_default(collection), find("regions")):
                with suppress(Preparing, EmptyCollection, Unavailable):
                    warnings_about(services.find(Search(collection, experiment).of(example), None))
                    searchers.append(searcher_for(collection, experiment))
        except Exception:
            log.exception("Collection %d cannot be searched.", collection.pk)
    if collections:
        # Any earlier, the queries' rows would wait behind gigabytes from the disk.
        threading.Thread(target=_page_in, args=(searchers,), name="page-in", daemon=True).start()
        threading.Thread(target=_read_trees, args=(collections,), daemon=True).start()
    return fits


def _page_in(searchers: list[Searcher]) -> None:
    for searcher in searchers:
        searcher.page_in()


def _read_trees(collections: list[Collection]) -> None:
    """Runs in a thread of its own, because pages need the tree but the API's queries do not.

    It starts last, as two threads that read rows at once pass the GIL to and fro for each row.
    """
    with suppress(DatabaseError), closing(connection):
        for collection in collections:
            tree_of(collection)
            facets_of(collection)


def _load_default(picture: Picture) -> None:
    """Load the kernels and the encoder, which a collection that is yet to come will need."""
    try:
        phantoms = memory.Collection([phantom("chest", seed, side=64).pixels for seed in (1, 2)])
        phantoms.searcher(wanted_default(Collection()).network)(picture).distances.mean()
    except Exception:
        log.exception("The default experiment cannot run.")
