"""The alignment of a patient's film with the previous one of the same view, on nih.

Its thresholds were chosen on the patients with even numbers, so the pairs come from the odd. The
landmarks are the independent measure. Mutual information is also among the alignment's own checks.
"""

import csv
import math
from collections import defaultdict
from collections.abc import Iterator
from itertools import pairwise, product
from pathlib import Path

import numpy as np
from skimage.feature import match_template
from skimage.filters import difference_of_gaussians
from skimage.metrics import normalized_mutual_information
from skimage.transform import AffineTransform, warp

from benchmarks.measure import Row, best_time, datasets, duration
from features.descriptors.icons import scale
from features.engine.types import Picture
from features.imaging import read_reduced
from features.imaging.pictures import jpeg
from features.intake import THUMBNAIL
from features.regions.boxes import Floats
from features.regions.registration import align_films

#: Landmarks are blocks of this side on icons of that one, which correlate at least this well.
BLOCK, SIDE, SURE = 32, 128, 0.6
FEWEST_LANDMARKS = 5
#: A loss of mutual information that cannot be seen.
SLIGHT = 0.005


def rows(quick: bool) -> Iterator[Row]:
    if not (folder := datasets()):
        yield Row("Aligning the previous film", "skipped: IRMA_DATASETS is not set")
        return
    files = follow_ups(folder / "nih", parity=1)[:: 10 if quick else 1]
    pairs = [list(map(thumbnail, pair)) for pair in files]
    moved = [(*pair, matrix) for pair in pairs if (matrix := align_films(*pair)) is not None]
    yield Row(
        "Pairs that are aligned; the others stay as they are", f"{len(moved)} of {len(pairs)}"
    )
    gaps = 100 * np.array([gap for each in moved if (gap := landmark_gaps(*each))])
    before, after = np.median(gaps, axis=0)
    what = f"Gap between landmarks in % of the side, median of {len(gaps)} pairs"
    yield Row(what, f"{after:.1f}", f"unaligned {before:.1f}", before / after)
    growth = gaps[:, 1] - gaps[:, 0]
    worse = f"{(growth > 0).sum()}, by at most {max(growth.max(), 0):.1f} % of the side"
    yield Row("Pairs whose gap grows", worse)
    shared = np.array([information(*each) for each in moved])
    before, after = np.median(shared, axis=0)
    yield Row("Normalised mutual information, median", f"{after:.3f}", f"unaligned {before:.3f}")
    loss = shared[:, 0] - shared[:, 1]
    worse = f"{(loss > 0).sum()}, by at most {max(loss.max(), 0):.3f}"
    yield Row("Pairs in which it falls", worse, bar=f"by {SLIGHT}", met=loss.max() <= SLIGHT)
    yield Row("Aligning a pair", duration(best_time(lambda: align_films(*pairs[0]), 5)))


def thumbnail(file: Path) -> Picture:
    """What the viewer aligns."""
    return read_reduced(jpeg(read_reduced(file.read_bytes()).pixels, THUMBNAIL)).pixels


def follow_ups(folder: Path, parity: int) -> list[tuple[Path, Path]]:
    """Each film, and the one before it."""
    series = defaultdict(list)
    for row in csv.DictReader((folder / "labels.csv").read_text().splitlines()):
        if int(row["patient"]) % 2 == parity:
            film = int(row["follow_up"]), folder / "images" / row["image"]
            series[row["patient"], row["label"]].append(film)
    return [(b, a) for films in series.values() for (_, a), (_, b) in pairwise(sorted(films))]


def landmark_gaps(current: Picture, previous: Picture, matrix: Floats) -> list[float]:
    """The median distance between matching blocks before and after, if enough of them match."""
    one, other = (difference_of_gaussians(scale(f, size=SIDE), 0.7, 6) for f in (current, previous))
    found = []
    for top, left in product(range(BLOCK // 4, SIDE - BLOCK, BLOCK // 2), repeat=2):
        # One rib looks like the next, so a match counts only if it leads back to its start.
        place, fit = _match(one, other, left, top)
        if fit >= SURE and math.dist(_match(other, one, *place)[0], (left, top)) <= 2:
            found.append([(left, top), place])
    if len(found) < FEWEST_LANDMARKS:
        return []
    here, there = (np.swapaxes(found, 0, 1) + BLOCK / 2) / SIDE
    places = here, here @ matrix[:2, :2].T + matrix[:2, 2]
    return [float(np.median(np.linalg.norm(each - there, axis=1))) for each in places]


def _match(own: Floats, other: Floats, left: int, top: int) -> tuple[tuple[int, int], float]:
    """Where a block lies in the other picture, within its own side, and how well it fits there."""
    x, y = max(left - BLOCK, 0), max(top - BLOCK, 0)
    around = other[y : top + 2 * BLOCK, x : left + 2 * BLOCK]
    fits = match_template(around, own[top : top + BLOCK, left : left + BLOCK])
    down, across = np.unravel_index(fits.argmax(), fits.shape)
    return (x + int(across), y + int(down)), fits.max()


def information(current: Picture, previous: Picture, matrix: Floats) -> list[float]:
    """Before and after, over the part of the current film that both show."""
    one, other = (scale(film, size=SIDE).astype(float) for film in (current, previous))
    pixels = np.array([[SIDE, 0, -0.5], [0, SIDE, -0.5], [0, 0, 1]])
    moved = warp(other, AffineTransform(pixels @ matrix @ np.linalg.inv(pixels)), cval=np.nan)
    both = ~np.isnan(moved)
    return [normalized_mutual_information(one[both], b[both], bins=32) for b in (other, moved)]
