"""The icon distances per pair of 32 x 32 icons: one query against an archive."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from typing import Any

import faiss
import numpy as np

from benchmarks import loops
from benchmarks.measure import Row, best_time, core_time, on_cores, pictures, race
from features.descriptors.gradients import pad, sobel
from features.descriptors.icons import scale, stretch
from features.descriptors.tangents import tangents
from features.distances.ccf import ccf
from features.distances.distortion import distorted_tangent, distortion
from features.distances.euclidean import euclidean
from features.distances.idm import idm
from features.engine.values import Candidates, Distances, References
from features.parallel import cores

ARCHIVE = 12_000


def rows(quick: bool) -> Iterator[Row]:
    sources, repeats = (pictures(60), 5) if quick else (pictures(300), 20)
    icons = [scale(picture) for picture in sources]
    square = [sobel(stretch(icon)) for icon in icons]
    any_width = [pad(sobel(scale(picture, keep_aspect=True))) for picture in sources]
    versus = partial(_against_loop, repeats)

    yield from _against_faiss(icons, repeats)
    distorted = _search(distortion, icons, cost="euclidean", cost_weight=25, threshold=3500)
    loop: tuple[Any, ...] = (loops.distortion, icons, 1, 25, 3500)
    yield versus("distortion, 3 x 3, cost and threshold", distorted, *loop, must=20, goal=50)
    loop = (loops.unrolled_distortion, icons, 25, 3500)
    yield versus("the same, against a loop that vectorises", distorted, *loop)
    projected = _search(distorted_tangent, icons, threshold=3500)
    loop = (loops.distorted_tangent, icons, tangents(icons[0]), 0.7, 3500)
    yield versus("distorted tangent, r = 0.7, threshold", projected, *loop)
    for shape, gradients in (("32 x 32", square), ("X x 32", any_width)):
        for cap in (1500, 0):
            what, search = f"gradient IDM, {shape}, cap {cap}", _search(idm, gradients, cap=cap)
            yield versus(what, search, loops.idm, gradients, cap, must=45, goal=60)
    yield versus("CCF, 9 x 9", _search(ccf, icons), loops.ccf, icons, 4, must=20, goal=25)

    if cores() > 1:
        yield _two_cores("distortion", distorted, repeats)
        yield _two_cores("distorted tangent", projected, repeats)
        yield _two_cores("gradient IDM", _search(idm, square, cap=1500), repeats)


def _archive(features: list[Any]) -> Any:
    return np.resize(features, (ARCHIVE, *features[0].shape))


def _search(distance: Callable[..., Distances], features: list[Any], **parameters: Any) -> Any:
    references = References.of(_archive(features))
    return partial(distance, features[0], references, Candidates.all(ARCHIVE), **parameters)


def _against_loop(
    repeats: int, what: str, search: Any, loop: Any, features: Any, *arguments: Any, **bars: float
) -> Row:
    def plain() -> Any:
        return np.array([loop(features[0], other, *arguments) for other in features], np.float32)

    row = race(
        what,
        core_time(search, repeats) / ARCHIVE,
        core_time(plain, repeats) / len(features),
        "loop",
        **bars,
    )
    # Rounding may swap two references only if the loop puts them this close together.
    expected = plain()
    ranked = expected[search().values[: len(features)].argsort()]
    if np.allclose(ranked, np.sort(expected), rtol=1e-4):
        return row
    return replace(row, bar="the same ranking", met=False)


def _against_faiss(icons: list[Any], repeats: int) -> Iterator[Row]:
    faiss.omp_set_num_threads(1)
    vectors = _archive(icons).reshape(ARCHIVE, -1).astype(np.float32)
    size, search = vectors.shape[1], _search(euclidean, icons)
    ours = core_time(lambda: search().nearest(10), 5 * repeats) / ARCHIVE
    for name, index, must in (
        ("Faiss flat", faiss.IndexFlatL2(size), 4),
        (
            "Faiss 8-bit",
            faiss.IndexScalarQuantizer(size, faiss.ScalarQuantizer.QT_8bit_direct),
            0.9,
        ),
    ):
        index.add(vectors)
        peer = core_time(partial(index.search, vectors[:1], 10), 5 * repeats) / ARCHIVE
        yield race("Euclidean, ten nearest", ours, peer, name, must)


def _two_cores(what: str, search: Any, repeats: int) -> Row:
    times = []
    for count in (2, 1):
        with on_cores(count):
            times.append(best_time(search, 3 * repeats) / ARCHIVE)
    return race(f"{what} on two cores", times[0], times[1], "one core", 1.7)
