"""Nearest-neighbour error on the USPS digits, the usual check of these distances."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.measure import Row, datasets
from features.descriptors.gradients import sobel
from features.distances.euclidean import euclidean
from features.distances.idm import idm
from features.distances.tangent import tangent
from features.engine.values import Candidates, References
from features.parallel import spread

SHORTLIST = 500
#: The most errors allowed, in per cent.
BARS = {"tangent": 3.6, "idm": 2.7}


def rows(quick: bool) -> Iterator[Row]:
    if not (folder := datasets()):
        yield Row("USPS, 1-NN error", "needs IRMA_DATASETS")
        return
    floor = error_rate(folder, "euclidean")
    for name, bar in BARS.items():
        error = error_rate(folder, name)
        what, peer = f"USPS, 1-NN error, {name}", f"Euclidean {floor:.2f} %"
        yield Row(what, f"{error:.2f} %", peer, floor / error, f"{bar} %", error <= bar)


def error_rate(folder: Path, name: str) -> float:
    """Per cent of test digits misread. The IDM ranks only the Euclidean nearest, as is usual."""
    with np.load(folder / "usps" / "usps.npz") as usps:
        train, test = _grey(usps["x_train"]), _grey(usps["x_test"])
        known, truth = usps["y_train"], usps["y_test"]
    icons, everyone = References.of(train), Candidates.all(len(train))
    gradients = References.of([_gradients(digit) for digit in train])
    distance = partial(tangent, seventh="thickness") if name == "tangent" else euclidean

    def nearest(digit: Any) -> int:
        distances = distance(digit, icons, everyone)
        if name == "idm":
            shortlist = Candidates(np.sort(distances.nearest(SHORTLIST)[0]))
            distances = idm(_gradients(digit), gradients, shortlist)
        return distances.nearest(1)[0][0]

    return 100 * float(np.mean(known[spread(nearest, test)] != truth))


def _grey(digits: Any) -> Any:
    return np.rint((digits + 1) * 127.5).astype(np.uint8)


def _gradients(digit: Any) -> Any:
    """Digits touch their frame, so they get a margin of background first."""
    return sobel(np.pad(digit, 2))
