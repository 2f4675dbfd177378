"""Indexing: a hierarchy of regions, each kept as a blob (after Carson et al. 1997)."""

from dataclasses import dataclass
from typing import Annotated, Any

import numpy as np
from numba import njit
from numpy.typing import NDArray

from features.descriptors.encoder import to_int8
from features.distances import simd
from features.distances.scan import scan
from features.distances.shortlist import anchored
from features.engine.methods import Range, method
from features.engine.types import ARRAY, Box, FeatureType
from features.engine.values import Candidates, References
from features.regions.boxes import Floats, pool, unit
from features.regions.local import BLOB_CHANNELS, GREY, Patches, Statistics

#: A blob's row: x, y, its spread along each, their correlation, its parent, 24 bits for its
#: neighbours within its scale, and then its mean features at length 127.
Blobs = Annotated[NDArray[np.int8], FeatureType("blobs", "Regions at four scales.", ARRAY)]
HEADER = 9
WIDTH = HEADER + BLOB_CHANNELS
#: How many blobs each scale has, coarsest first, and the row of each scale's first.
SCALES = (1, 3, 8, 20)
FIRST = np.cumsum([0, *SCALES]).tolist()
BYTES = FIRST[-1] * WIDTH
#: Fewer than other shortlists have, because each costs a search for a window.
ANCHORS = 32


@dataclass(frozen=True)
class Blob:
    number: int
    scale: int
    x: float
    y: float
    #: Half the width and half the height of the ellipse, and how they are correlated.
    across: float
    down: float
    slant: float
    parent: int | None
    neighbours: list[int]

    @property
    def box(self) -> Floats:
        reach = np.array([-self.across, -self.down, self.across, self.down])
        return np.asarray((np.array([self.x, self.y] * 2) + reach).clip(0, 1))

    def outline(self) -> Floats:
        angles = np.linspace(0, 2 * np.pi, 32, endpoint=False)
        x, y = np.cos(angles), np.cos(angles - np.arccos(self.slant))
        return np.stack([self.x + self.across * x, self.y + self.down * y], axis=1)


@method()
def blobs(
    patches: Patches,
    statistics: Statistics,
    *,
    grey_weight: Annotated[float, Range(0, 100)] = 1.0,
    compactness: Annotated[float, Range(0, 100)] = 2.0,
) -> Blobs:
    """Merges neighbouring patches that are alike, by Ward's rule, into 20, 8, 3 regions and one."""
    rows = np.zeros((FIRST[-1], WIDTH), np.int8)
    side = len(patches)
    points = (np.indices((side, side))[::-1].reshape(2, -1).T + 0.5) / side
    features = _whitened(patches, statistics).reshape(side * side, -1)
    cells = patches.reshape(side * side, -1).astype(np.float64)
    look, grey = _standardised(cells @ statistics["axes"]), _standardised(cells[:, [GREY]])
    history = _merged(np.hstack([look, grey_weight * grey, compactness * points]), side)
    regions = [np.unique_inverse(history[count])[1] for count in SCALES]
    for scale, region in enumerate(regions):
        members = np.eye(SCALES[scale])[region].T
        shares, part = members / members.sum(axis=1)[:, None], rows[FIRST[scale] : FIRST[scale + 1]]
        part[:, :5] = to_int8(127 * _ellipses(shares, points, side))
        part[:, 5] = FIRST[scale - 1] + regions[scale - 1][members.argmax(axis=1)] if scale else -1
        part[:, 6:HEADER] = _touching(region.reshape(side, side), SCALES[scale])
        part[:, HEADER : HEADER + features.shape[1]] = to_int8(127 * unit(shares @ features))
    return rows


def read_blobs(rows: Blobs) -> list[Blob]:
    found = []
    for number, row in enumerate(rows):
        scale = int(np.searchsorted(FIRST, number, "right")) - 1
        touching = np.flatnonzero(np.unpackbits(row[6:HEADER].view(np.uint8))) + FIRST[scale]
        x, y, across, down, slant = (row[:5] / 127).tolist()
        parent = int(row[5]) if scale else None
        found.append(Blob(number, scale, x, y, across, down, slant, parent, touching.tolist()))
    return found


@method()
def blob_shortlist(
    patches: Patches,
    box: Box,
    statistics: Statistics,
    references: References[Blobs],
    candidates: Candidates,
    *,
    keep: Annotated[int, Range(1, 100_000)] = 256,
) -> Candidates:
    """The ``keep`` candidates whose blobs are most like the box and each of its quarters."""
    if len(candidates) <= keep:
        return candidates
    grid = _whitened(patches, statistics)
    means = np.vstack([*pool(grid, box, 1), *pool(grid, box, 2)])
    parts = np.zeros((len(means), WIDTH), np.int8)
    parts[:, HEADER : HEADER + means.shape[1]] = to_int8(127 * unit(means))
    distances = scan(_closest_blobs, references, candidates, parts)
    return anchored(distances.nearest(keep)[0], len(references), ANCHORS)


def _whitened(patches: Patches, statistics: Statistics) -> Floats:
    return np.asarray((patches - statistics["mean"]) @ statistics["axes"])


def _standardised(vectors: Floats) -> Floats:
    return np.asarray((vectors - vectors.mean(axis=0)) / (np.sqrt(vectors.var(axis=0).sum()) or 1))


@njit(nogil=True, cache=True, fastmath={"reassoc", "contract"})
def _merged(means: Any, side: int) -> Any:
    """Row n gives each patch's region when there are n. Only regions that touch are merged.

    Ward's cost of a merger is |mean_a - mean_b|^2 / (1 / size_a + 1 / size_b).
    """
    count = len(means)
    history, sizes = np.empty((count + 1, count), np.intp), np.ones(count)
    for patch in range(count):  # An assignment between arrays would take seconds to compile.
        history[count, patch] = patch
    for left in range(count, 1, -1):
        region, least, kept, gone = history[left], np.inf, 0, 0
        for patch in range(count):
            for beside in (patch + ((patch + 1) % side > 0), patch + side * (patch + side < count)):
                a, b, cost = region[patch], region[beside], 0.0
                if a != b:
                    for k in range(means.shape[1]):
                        cost += (means[a, k] - means[b, k]) ** 2
                    cost /= 1 / sizes[a] + 1 / sizes[b]
                    if cost < least:
                        least, kept, gone = cost, a, b
        sizes[kept] += sizes[gone]
        for k in range(means.shape[1]):
            means[kept, k] += (means[gone, k] - means[kept, k]) * (sizes[gone] / sizes[kept])
        for patch in range(count):
            history[left - 1, patch] = kept if region[patch] == gone else region[patch]
    return history


def _ellipses(shares: Floats, points: Floats, side: int) -> Floats:
    """A filled ellipse reaches two standard deviations from its centre."""
    centre = shares @ points
    spread = np.sqrt(shares @ points**2 - centre**2 + 1 / (12 * side**2))
    slant = (shares @ points.prod(axis=1) - centre.prod(axis=1)) / spread.prod(axis=1)
    return np.column_stack([centre, 2 * spread, slant])


def _touching(region: NDArray[np.intp], count: int) -> NDArray[np.int8]:
    touch = np.zeros((24, 24), bool)
    touch[region[1:], region[:-1]] = touch[region[:, 1:], region[:, :-1]] = True
    return np.packbits(((touch | touch.T) & ~np.eye(24, dtype=bool))[:count], axis=1).view(np.int8)


@njit(nogil=True, cache=True, error_model="numpy")
def _closest_blobs(data: Any, slots: Any, out: Any, parts: Any) -> None:
    """1 minus the mean cosine of each part with its closest blob. Parts are 0 in the header."""
    for n in range(len(slots)):
        simd.fetch_ahead(data, slots, n)
        reference, total = simd.address(data, slots[n] * BYTES), 0
        for part in range(len(parts)):
            query = simd.widen(simd.load(parts[part], 0, WIDTH), np.int16)
            best = -(127**2)
            for start in range(0, BYTES, WIDTH):
                blob = simd.widen(simd.load(reference, start, WIDTH), np.int16)
                best = max(best, simd.total(simd.pair_products(query, blob)))
            total += best
        out[n] = 1 - total / (len(parts) * 127**2)
