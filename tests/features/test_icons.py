import numpy as np
import pytest

from features.descriptors.gradients import ABSENT, pad, sobel
from features.descriptors.icons import aspect, scale, stretch
from features.descriptors.tangents import tangents


def blob(row=15.5, column=15.5, width=5.0, height=3.0):
    rows, columns = np.mgrid[:32, :32]
    bell = np.exp(-(((rows - row) / height) ** 2 + ((columns - column) / width) ** 2) / 2)
    return np.rint(200 * bell).astype(np.uint8)


def test_an_icon_averages_boxes():
    picture = np.kron(np.arange(16).reshape(4, 4), [[0, 4], [8, 12]]).astype(np.uint8)
    assert scale(picture, size=4).ravel().tolist() == list(range(0, 96, 6))


@pytest.mark.parametrize(("columns", "width"), [(50, 16), (1, 8), (900, 64)])
def test_an_icon_keeps_its_aspect_within_limits(columns, width):
    assert scale(np.zeros((100, columns), np.uint8), keep_aspect=True).shape == (32, width)


def test_stretching_uses_the_whole_range_and_leaves_flat_pictures_flat():
    assert stretch(np.uint8([[100, 101, 105]])).tolist() == [[0, 51, 255]]
    assert stretch(np.uint8([[7, 7]])).tolist() == [[0, 0]]


def test_aspect_is_the_logarithm_of_width_over_height():
    assert aspect(np.zeros((10, 20), np.uint8)) == pytest.approx([np.log(2)])


def test_only_grey_pictures_are_scaled():
    with pytest.raises(ValueError, match="rows x columns"):
        scale(np.zeros((8, 8, 3), np.uint8))


def test_sobel_gives_grey_values_per_pixel():
    ramp = np.add.outer(10 * np.arange(4), 2 * np.arange(6)).astype(np.uint8)
    gradients = sobel(ramp)
    assert gradients.shape == (6, 4, 2)
    assert (gradients[1:-1, 1:-1] == [2, 10]).all()


def test_the_steepest_edge_is_not_mistaken_for_padding():
    padded = pad(sobel(np.uint8([[255, 0, 0]] * 4)))
    assert padded[:, 0, 0].tolist() == [-127, -127, 0, *[ABSENT] * 5]


def test_tangents_are_orthonormal_and_span_small_changes():
    basis = tangents(blob()).reshape(7, -1)
    assert basis @ basis.T == pytest.approx(np.eye(7), abs=1e-4)
    for changed in (blob(row=16), blob(column=15), blob(width=5.5), blob() + 20):
        change = (changed - blob().astype(float)).ravel()
        assert np.sum((basis @ change) ** 2) > 0.95 * np.sum(change**2)


def test_a_flat_picture_has_only_the_brightness_tangent():
    basis = tangents(np.full((4, 4), 9, np.uint8))
    assert not basis[:6].any()
    assert (basis[6] == 0.25).all()
