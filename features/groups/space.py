"""Each image as a short unit vector, with its nearest neighbours. Nothing here reads a label."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import scipy  # It loads a subpackage at its first use. Those here would slow the server's start.
from numpy.typing import NDArray

from features.engine.values import References, Rows

Vectors = NDArray[np.float32]

AXES = 128
#: The principal axes come from this many images, and this many rows are multiplied at a time.
SAMPLE, BLOCK = 4096, 2048
#: This many neighbours are listed. A vector is averaged with the nearest few, this many times.
LISTED, NEIGHBOURS, ROUNDS = 16, 3, 3
#: Up to this many images are all compared. More are divided into cells of about ``CELL``, and each
#: is found from its ``PROBES`` nearest cells.
EXACT, CELL, PROBES = 8192, 512, 3
#: Ward's method joins at most this many points. Among more images, landmarks stand for the rest.
LANDMARKS = 2048


@dataclass(frozen=True, eq=False)
class Space:
    vectors: Vectors
    #: For each row, the rows that are nearest to it, nearest first. It may list itself.
    neighbours: Rows
    #: The vectors averaged over their neighbourhoods, which draws each kind of image together.
    smooth: Vectors

    @classmethod
    def of(cls, features: References[Any]) -> "Space":
        vectors = _reduced(features)
        neighbours = nearest(vectors, LISTED + 1)
        near = neighbours[:, : NEIGHBOURS + 1]
        count, width = near.shape
        starts, ones = np.arange(0, near.size + 1, width), np.ones(near.size, np.float32)
        graph = scipy.sparse.csr_array((ones, near.flatten(), starts), (count, count))
        graph, smooth = graph + graph.T, vectors
        for _ in range(ROUNDS):
            # Among a handful of images, all are neighbours and averaging would make them equal.
            smooth = unit(graph @ smooth) if count > 4 * width else smooth
        return cls(vectors, neighbours, smooth)

    def __len__(self) -> int:
        return len(self.vectors)

    def cut(self, rows: Rows, count: int, fine: bool = False) -> list[Rows]:
        """Divides the rows into at most ``count`` parts by Ward's method.

        ``fine`` uses the images' own vectors, whose differences smoothing has not removed.
        """
        if len(rows) < 2 or count < 2:
            return [rows] if len(rows) else []
        points, point = (self.vectors if fine else self.smooth)[rows], np.arange(len(rows))
        if len(rows) > LANDMARKS:
            homes = _homes(points) if fine else self._homes[rows]
            point = np.unique_inverse(homes).inverse_indices
            sums = scipy.sparse.csr_array(
                (np.ones(len(rows), np.float32), (point, np.arange(len(rows))))
            )
            points = unit(sums @ points)
        if len(points) < 2:
            return [rows]
        tree = scipy.cluster.hierarchy.linkage(_between(points), "ward")
        # Ranks in place of heights give exactly ``count`` parts, even where distances are equal.
        tree[:, 2] = np.arange(1, len(tree) + 1)
        parts = scipy.cluster.hierarchy.fcluster(tree, len(points) - count + 0.5, "distance")[point]
        return [rows[each] for each in positions(parts)]

    @cached_property
    def _homes(self) -> Rows:
        return _homes(self.smooth)


def unit(vectors: NDArray[Any]) -> Vectors:
    lengths = np.linalg.norm(vectors, axis=-1, keepdims=True)
    return np.asarray(vectors / np.maximum(lengths, 1e-12), np.float32)


def spaced(rows: Rows, count: int) -> Rows:
    """At most ``count`` of the rows, at even steps."""
    return rows if len(rows) <= count else rows[np.arange(count) * len(rows) // count]


def positions(keys: NDArray[Any]) -> list[Rows]:
    """For each distinct key, in ascending order, the positions that hold it."""
    order = np.argsort(keys, kind="stable")
    ordered = keys[order]
    return np.split(order, np.flatnonzero(ordered[1:] != ordered[:-1]) + 1) if len(keys) else []


def nearest(vectors: Vectors, count: int) -> Rows:
    """Each unit vector's ``count`` nearest, of which it is one. Approximate above ``EXACT``."""
    if len(vectors) <= EXACT:
        return best_of(vectors, vectors, min(count, len(vectors)))
    cells = best_of(vectors, vectors[_drawn(len(vectors), len(vectors) // CELL)], PROBES)
    found = np.repeat(np.arange(len(vectors))[:, None], count, axis=1)
    for own in positions(cells[:, 0]):
        near = np.flatnonzero((cells == cells[own[0], 0]).any(axis=1))
        best = near[best_of(vectors[own], vectors[near], min(count, len(near)))]
        found[own, : best.shape[1]] = best
    return found


def best_of(queries: Vectors, references: Vectors, count: int) -> Rows:
    """For each query, the references with the greatest products, the greatest first."""
    found = np.empty((len(queries), count), np.intp)
    step = max(1, BLOCK * 512 // len(references))
    for start in range(0, len(queries), step):
        products = queries[start : start + step] @ references.T
        for rank in range(count):
            found[start : start + step, rank] = best = products.argmax(axis=1)
            products[np.arange(len(best)), best] = -np.inf
    return found


def _between(points: Vectors) -> NDArray[np.float64]:
    """As SciPy's ``pdist``, but by a product of matrices, which is far quicker."""
    exact = points.astype(np.float64)
    products = exact @ exact.T
    squares = products.diagonal()
    rows = (squares[at] + squares[at + 1 :] - 2 * row[at + 1 :] for at, row in enumerate(products))
    return np.sqrt(np.concatenate([*rows]).clip(0))


def _homes(vectors: Vectors) -> Rows:
    """Each vector's landmark. Some are the vectors that the others cover worst: the rare kinds."""
    drawn = _drawn(len(vectors), LANDMARKS * 3 // 4)
    cover = np.einsum(
        "ij,ij->i", vectors, vectors[drawn[best_of(vectors, vectors[drawn], 1)[:, 0]]]
    )
    landmarks = np.union1d(drawn, np.argsort(cover)[: LANDMARKS // 4])
    return best_of(vectors, vectors[landmarks], 1)[:, 0]


def _drawn(total: int, count: int) -> Rows:
    return np.sort(np.random.default_rng(0).permutation(total)[:count])


def _reduced(features: References[Any]) -> Vectors:
    """The directions of the features' first principal components."""

    def read(rows: Rows) -> Vectors:
        return features[rows].reshape(len(rows), -1).astype(np.float32)

    sample = read(_drawn(len(features), SAMPLE))
    mean = sample.mean(axis=0)
    sample -= mean
    width = sample.shape[1]
    largest = [max(width - AXES, 0), width - 1]
    _, axes = scipy.linalg.eigh(sample.T @ sample, subset_by_index=largest)
    blocks = np.split(np.arange(len(features)), range(BLOCK, len(features), BLOCK))
    return np.concatenate([unit((read(rows) - mean) @ axes) for rows in blocks])
