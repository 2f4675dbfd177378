"""The least that a query could cost."""

import statistics
from collections.abc import Sequence
from functools import cache

from benchmarks.clock import clocked
from benchmarks.measure import pictures
from benchmarks.serving import median_time
from features.codes import Level
from features.encoder.graph import dinov2
from features.encoder.layout import Layout
from features.encoder.registry import SMALL
from features.encoder.session import Encoder
from features.engine.executor import answer
from features.engine.network import CANDIDATES, ROOT
from features.engine.types import Picture
from features.engine.values import Candidates
from features.imaging import read_reduced
from features.parallel import cores
from retrieval.archive.decoding import decoders
from retrieval.archive.models import Collection
from retrieval.pipeline.experiments import current_default
from retrieval.pipeline.searcher import searcher_for


def bare_query(collection: Collection, files: Sequence[bytes]) -> float:
    """Seconds to decode a file and call the default experiment's methods."""
    searcher = searcher_for(collection, current_default(collection))
    plan = searcher.models[Level.LABEL].plan
    shared = searcher.shared(Level.LABEL) | {CANDIDATES: Candidates.all(len(searcher.roster))}

    def kernels(picture: Picture) -> object:
        found = answer(plan, shared, {ROOT: picture}, lambda: picture)
        return found.distances.nearest(10), found.posteriors, found.unfamiliar

    def seconds(file: bytes) -> float:
        # A decoder keeps its buffers, so it is quicker at a large file than this process would be.
        decoding, radiograph = decoders().call(clocked, read_reduced, file)
        return float(decoding + clocked(kernels, radiograph.pixels)[0])

    seconds(files[0])
    return statistics.median(map(seconds, files))


@cache
def float_pass() -> float:
    """Seconds for all twelve layers of DINOv2-small in float32, on onnxruntime and all cores."""
    from safetensors.numpy import load_file

    whole = Encoder(dinov2(load_file(SMALL.on_disk()), Layout([12]), int8=False), cores())
    return median_time(whole, pictures(30))
