import numpy as np
import pytest

from features.descriptors.filters import canny, equalise, gaussian

STEP = np.repeat(np.array([[100, 110]] * 32, np.uint8), 16, axis=1)


def test_canny_marks_an_edge_and_nothing_else():
    edges = canny(STEP)
    assert edges[1:-1, 15:17].max(axis=1).tolist() == [255] * 30
    assert not np.delete(edges, [15, 16], axis=1).any()


def test_canny_refuses_thresholds_in_the_wrong_order():
    with pytest.raises(ValueError, match="must not be above"):
        canny(STEP, low=0.9, high=0.5)


def test_gaussian_softens_an_edge():
    assert gaussian(STEP)[0, 13:19].tolist() == [100, 101, 103, 107, 109, 110]


def test_equalise_spreads_the_greys_by_their_frequency():
    assert np.unique(equalise(STEP)).tolist() == [128, 255]


@pytest.mark.parametrize(("apply", "grey"), [(canny, 0), (gaussian, 77), (equalise, 255)])
@pytest.mark.parametrize("side", [4, 64])
def test_a_flat_picture_stays_flat(apply, grey, side):
    flat = np.full((side, side), 77, np.uint8)
    np.testing.assert_array_equal(apply(flat), np.full_like(flat, grey), strict=True)
