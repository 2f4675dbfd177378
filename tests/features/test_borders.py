import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from features.descriptors.borders import trim
from features.engine.executor import turned

FILM = np.random.default_rng(0).integers(30, 220, (40, 30), np.uint8)
WIDTHS = st.tuples(*[st.tuples(st.integers(0, 20), st.integers(0, 20))] * 2)


def plain(picture):
    limit = 0.02 * np.ptp(picture)
    for _ in range(3):
        rows, columns = (np.flatnonzero(picture.std(axis=axis) > limit) for axis in (1, 0))
        picture = picture[rows[0] : rows[-1] + 1, columns[0] : columns[-1] + 1]
    return picture


@settings(derandomize=True, deadline=None, max_examples=40)
@given(WIDTHS, st.integers(0, 255), st.floats(0, 8), st.integers(0, 7))
def test_trim_follows_its_formula_whichever_way_up(widths, grey, noise, turn):
    clean = np.pad(FILM, widths, constant_values=grey)
    picture = np.random.default_rng(1).normal(clean, noise).clip(0, 255).astype(np.uint8)
    assert np.array_equal(trim(turned(picture, turn)), turned(plain(picture), turn))


def test_a_shutter_inside_a_frame_is_cut_off():
    assert np.array_equal(trim(np.pad(np.pad(FILM, 9), 5, constant_values=255)), FILM)


@pytest.mark.parametrize(
    "picture", [FILM, FILM[:1], np.zeros((1, 1), np.uint8), np.pad(FILM[:4, :4], 30)]
)
def test_a_full_a_blank_and_a_nearly_blank_picture_stay_whole(picture):
    assert trim(picture) is picture
