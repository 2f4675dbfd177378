"""Does ahead of time all that would make the first query slow."""

import io
import logging
from contextlib import suppress

from features.engine import memory
from features.imaging.pictures import png
from features.phantoms import phantom
from retrieval.archive.decoding import decoders
from retrieval.archive.models import Collection
from retrieval.pipeline.experiments import current_default, wanted_default
from retrieval.pipeline.searcher import EmptyCollection, Preparing
from retrieval.search.examples import Example, read_upload
from retrieval.search.finding import find_neighbours
from retrieval.search.options import Options

log = logging.getLogger(__name__)


def warm_up() -> None:
    """Start the decoders, and run a query against each collection."""
    decoders().warm("features.imaging.dicom")
    example = Example(read_upload(io.BytesIO(png(phantom("chest", 0).pixels)), None))
    _rehearse(example)
    for collection in Collection.objects.all():
        try:
            with suppress(Preparing, EmptyCollection):
                find_neighbours(example, Options(collection, current_default(collection)), None)
        except Exception:
            log.exception("Collection %d cannot be searched.", collection.pk)


def _rehearse(example: Example) -> None:
    """Load the kernels and the encoder, which a collection that is yet to come will need."""
    try:
        phantoms = memory.Collection([phantom("chest", seed, side=64).pixels for seed in (1, 2)])
        phantoms.searcher(wanted_default(Collection()).network)(example.picture).distances.mean()
    except Exception:
        log.exception("The default experiment cannot run.")
