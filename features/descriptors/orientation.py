"""Which way up a film was scanned, and whether as a negative, judged cheaply from its icon."""

from typing import Annotated

import numpy as np

from features.descriptors.edges import CELLS, DIRECTIONS, edge_histograms, turned_edges
from features.engine.methods import Range, method
from features.engine.types import FIT, FeatureType, Fit, Picture, Scalar, Vector
from features.engine.values import Sample

Upright = Annotated[Fit, FeatureType("upright", "The edges of a sample of upright icons.", FIT)]

#: The most icons that a query is compared with.
ICONS = 2048
#: A turn's cost is its mean distance to this many of them.
NEIGHBOURS = 3
#: The weight of the aspect penalty beside the edges' squared distance.
ASPECT_WEIGHT = 0.3
#: Most films are upright, so a turn must beat the film as given by this factor to be tried,
DOUBT = 1.1
#: and the film as given is passed over only if a turn beats it by this one.
CERTAINTY = 2.0
#: A turn that costs this many times as much as the best one is not tried.
RIVALRY = 1.4
#: For each turn, where the values of the turned edges come from.
_PLACES = np.arange(DIRECTIONS * CELLS**2).reshape(DIRECTIONS, CELLS, CELLS)
_TURNED = np.array([turned_edges(_PLACES, turn).ravel() for turn in range(8)])


@method()
def upright_edges(icons: Sample[Picture], aspects: Sample[Scalar]) -> Upright:
    """Keep the edge directions of a sample of icons, most of which are taken to be upright."""
    edges = np.array([edge_histograms(icon) for icon in icons[:ICONS]], np.float32)
    return {
        "edges": edges.reshape(-1, DIRECTIONS * CELLS**2),
        "aspects": np.array(aspects[:ICONS], np.float32).reshape(-1, 1),
    }


@method()
def turns(
    icon: Picture, aspect: Scalar, upright: Upright, *, passes: Annotated[int, Range(1, 8)] = 3
) -> Vector:
    """How unlike the upright icons this one is after each of eight turns.

    Item t is for t % 4 quarter turns counter-clockwise, and the negative from 4 on. At most
    ``passes`` items are finite: those worth searching with.
    """
    if not len(upright["edges"]):
        return np.where(np.arange(8), np.inf, 0).astype(np.float32)
    products = upright["edges"] @ edge_histograms(icon).ravel()[_TURNED].T
    penalties = np.square(upright["aspects"].T - np.tile([aspect, -aspect], (4, 1)))
    distances = ASPECT_WEIGHT * penalties + np.maximum(2 - 2 * products.T, 1e-4)
    costs = np.sort(distances)[:, :NEIGHBOURS].mean(axis=1)
    best = costs[1:].min()
    worth = [0] if costs[0] <= CERTAINTY * best else []
    limit = min(RIVALRY * best, costs[0] / DOUBT)
    worth += [turn for turn in np.argsort(costs, kind="stable").tolist() if costs[turn] < limit]
    return np.where(np.isin(np.arange(8), worth[:passes]), costs, np.inf).astype(np.float32)
