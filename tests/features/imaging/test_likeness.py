from itertools import combinations

import numpy as np
import pytest

from features.imaging.likeness import SAME_EXPOSURE, agreement
from features.imaging.pictures import jpeg
from features.phantoms import phantom

FILMS = [phantom(region, 0, side=256).pixels for region in ("chest", "skull", "spine")]


@pytest.mark.parametrize(
    "change",
    [
        lambda grey: 255 - grey,
        lambda grey: grey // 4 + 150,
        lambda grey: np.clip((grey - 60.0) * 2, 0, 255).astype(np.uint8),
        lambda grey: grey[::2, ::2],
    ],
)
def test_another_rendering_of_an_exposure_agrees(change):
    assert min(agreement(jpeg(f, 256), jpeg(change(f), 256)) for f in FILMS) > SAME_EXPOSURE


def test_other_exposures_do_not():
    assert max(agreement(jpeg(a, 256), jpeg(b, 256)) for a, b in combinations(FILMS, 2)) < 0.5
