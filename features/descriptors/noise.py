"""A film's finest texture, which tells more about the equipment than about the anatomy."""

from itertools import pairwise

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from features.descriptors.icons import check_picture
from features.engine.methods import method
from features.engine.types import Picture, Vector

#: A grid of so many blocks each way is measured, each with a side of so many pixels.
GRID, SIDE = 24, 16
#: This share of them, the darkest, is taken for air.
AIR = 0.4
#: The ends of the bands. 1 is the highest frequency along one axis.
BANDS = 0, 0.13, 0.26, 0.5, 0.75, 1, 2
#: In grey levels: it keeps the logarithm of a flat block finite.
FLOOR = 0.05

_steps = np.arange(SIDE)
_COSINES = np.cos(np.outer(_steps, _steps + 0.5) * np.pi / SIDE)
_COSINES /= np.linalg.norm(_COSINES, axis=1, keepdims=True)
_frequencies = np.hypot.outer(_steps, _steps).ravel() / SIDE
_MEANS = np.array([(low < _frequencies) & (_frequencies <= high) for low, high in pairwise(BANDS)])
_MEANS = _MEANS / _MEANS.sum(axis=1, keepdims=True)


@method()
def noise_spectrum(picture: Picture) -> Vector:
    """The mean logarithm of the cosine transform's amplitude in six bands, over bright blocks."""
    check_picture(picture)
    if min(picture.shape) < SIDE:
        return np.zeros(len(_MEANS), np.float32)
    windows = sliding_window_view(picture, (SIDE, SIDE))
    rows, columns = (np.linspace(0, count - 1, GRID).astype(int) for count in windows.shape[:2])
    blocks = windows[rows[:, None], columns].reshape(-1, SIDE, SIDE)
    sums = blocks.sum(axis=(1, 2), dtype=np.uint16)
    bright = blocks[sums >= np.sort(sums)[int(AIR * len(sums))]].astype(np.float64)
    amplitudes = np.abs(_COSINES @ bright @ _COSINES.T).reshape(len(bright), -1)
    return np.log(amplitudes @ _MEANS.T + FLOOR).mean(axis=0).astype(np.float32)
