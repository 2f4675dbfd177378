"""Tamura's and Castelli's features and the Jensen-Shannon divergence, against SciPy."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
from scipy.spatial.distance import cdist

from benchmarks import plain_textures as plain
from benchmarks.measure import Row, core_time, pictures, race
from features.descriptors.castelli import castelli
from features.descriptors.icons import scale
from features.descriptors.tamura import tamura
from features.distances.jensen_shannon import jensen_shannon
from features.engine.types import Picture
from features.engine.values import Candidates, References

QUICK_ENOUGH_SECONDS = 6e-3


def rows(quick: bool) -> Iterator[Row]:
    scaled = [scale(picture, size=256) for picture in pictures(6 if quick else 30)]
    yield _extraction(scaled)
    yield _divergence(scaled, 1_000 if quick else 11_000)


def _extraction(scaled: list[Picture]) -> Row:
    ours = core_time(lambda: [(tamura(p), castelli(p)) for p in scaled], 5) / len(scaled)
    peer = core_time(
        lambda: [(plain.tamura_histogram(plain.tamura_maps(p)), plain.castelli(p)) for p in scaled],
        1,
    ) / len(scaled)
    row = race("Tamura + Castelli, an image", ours, peer, "SciPy", must=8)
    return replace(row, bar=f"{row.bar} or 6 ms", met=row.met or ours <= QUICK_ENOUGH_SECONDS)


def _divergence(scaled: list[Picture], count: int) -> Row:
    distinct = np.array([tamura(picture) for picture in scaled])
    histograms = distinct[np.arange(count) % len(distinct)]
    references, candidates = References.of(histograms), Candidates.all(count)
    ours = core_time(lambda: jensen_shannon(histograms[0], references, candidates), 10)
    doubles = histograms.astype(float)
    peer = core_time(lambda: cdist(doubles[:1], doubles, "jensenshannon"), 3)
    return race("Jensen-Shannon, a pair", ours / count, peer / count, "SciPy cdist", must=1)
