import numpy as np
import pytest
from skimage.transform import AffineTransform, warp

from features.phantoms import phantom
from features.regions.registration import align_films


@pytest.mark.parametrize("shape", [(128, 128), (100, 150)])
def test_known_motion_is_found_between_films_of_other_sizes_and_greys(shape):
    film = phantom("chest", 0, side=128).pixels
    back = AffineTransform(scale=1.1, rotation=0.08, translation=(-6, -8))
    moved = 200 * warp(film, back, output_shape=shape, mode="edge") ** 1.5
    points = np.array([[0.3, 0.3, 1], [0.7, 0.4, 1], [0.5, 0.7, 1]])
    right = (back.inverse(points[:, :2] * film.shape[::-1] - 0.5) + 0.5) / shape[::-1]
    found = points @ align_films(film, moved.astype(np.uint8)).T
    assert found[:, :2] == pytest.approx(right, abs=0.01)


def test_film_stays_where_moving_it_cannot_help():
    film = phantom("chest", 0, side=128).pixels
    noise = np.random.default_rng(0).integers(0, 256, film.shape, np.uint8)
    for other in film, noise, np.zeros_like(film), np.zeros((1, 1), np.uint8):
        assert align_films(film, other) is None
