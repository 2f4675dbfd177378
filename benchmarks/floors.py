"""The least that a query could cost."""

from collections.abc import Sequence
from functools import cache

from benchmarks.measure import pictures
from benchmarks.serving import median_time
from features.codes import Level
from features.encoder import weights
from features.encoder.graph import dinov2
from features.encoder.session import Encoder
from features.engine.executor import answer
from features.engine.network import CANDIDATES, ROOT
from features.engine.values import Candidates
from features.imaging import read_reduced
from features.parallel import cores
from retrieval.archive.models import Collection
from retrieval.pipeline.experiments import current_default
from retrieval.pipeline.searcher import searcher_for


def bare_query(collection: Collection, files: Sequence[bytes]) -> float:
    """Seconds to decode a file and call the default experiment's methods, in this process."""
    searcher = searcher_for(collection, current_default(collection))
    plan = searcher.models[Level.LABEL].plan
    shared = searcher.shared(Level.LABEL) | {CANDIDATES: Candidates.all(len(searcher.roster))}

    def query(file: bytes) -> object:
        picture = read_reduced(file).pixels
        found = answer(plan, shared, {ROOT: picture}, lambda: picture)
        return found.distances.nearest(10), found.posteriors, found.unfamiliar

    query(files[0])
    return median_time(query, files)


@cache
def float_pass() -> float:
    """Seconds for all twelve layers of DINOv2-small in float32, on onnxruntime and all cores."""
    from safetensors.numpy import load_file

    whole = Encoder(dinov2(load_file(weights.on_disk()), [12], int8=False), cores())
    return median_time(whole, pictures(30))
