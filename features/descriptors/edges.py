"""Which way an icon's edges run, in each of a few overlapping cells."""

import numpy as np

from features.descriptors.gradients import derivatives
from features.descriptors.icons import check_picture
from features.descriptors.pooling import gaussian_cells
from features.engine.methods import method
from features.engine.types import Maps, Picture

CELLS, DIRECTIONS = 6, 8


@method()
def edge_histograms(icon: Picture) -> Maps:
    """Histograms of the gradient's direction, directions x rows x columns, centred, of length 1."""
    check_picture(icon)
    across, down = derivatives(icon.copy())
    strength = np.hypot(across, down) + np.float32(1e-6)
    angles = np.linspace(0, 2 * np.pi, DIRECTIONS, endpoint=False, dtype=np.float32)[:, None, None]
    cosines = np.maximum(across * np.cos(angles) - down * np.sin(angles), 0) / strength
    shares = np.square(np.square(cosines)) * np.sqrt(strength)
    rows, columns = (gaussian_cells(CELLS, size) for size in icon.shape)
    histograms = np.sqrt(rows @ shares @ columns.T)
    histograms -= histograms.mean()
    return np.asarray(histograms / (np.linalg.norm(histograms) or 1))


def turned_edges(edges: Maps, turn: int) -> Maps:
    """The edges of the turned icon. A negative reverses every gradient, as half a turn does."""
    quarters = turn % 4 + 2 * (turn // 4)
    return np.roll(np.rot90(edges, turn % 4, axes=(1, 2)), quarters * DIRECTIONS // 4, axis=0)
