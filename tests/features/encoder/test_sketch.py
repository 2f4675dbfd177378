import numpy as np
import pytest

from features.descriptors.sketch import sketch, sketch_axes

RANDOM = np.random.default_rng(0)
#: Icons that vary in three ways only.
ICONS = list(128 + (RANDOM.normal(size=(40, 3)) @ RANDOM.normal(0, 9, (3, 16))).reshape(-1, 4, 4))


def apart(arrays):
    vectors = np.array(arrays, float).reshape(len(arrays), -1)
    return np.square(vectors[:, None] - vectors).sum(axis=2)


def test_sketches_fill_int8_and_keep_the_distances():
    axes = sketch_axes(ICONS, components=3)
    sketches = np.array([sketch(icon, axes) for icon in ICONS])
    assert (sketches.dtype, np.abs(sketches).max()) == (np.int8, 127)
    found, wanted = apart(sketches), apart(ICONS)
    np.testing.assert_allclose(found / found.mean(), wanted / wanted.mean(), atol=0.1)


def test_a_sketch_can_ignore_brightness():
    axes = sketch_axes(ICONS, components=3, ignore_brightness=True)
    assert (sketch(ICONS[0] + 30, axes) == sketch(ICONS[0], axes)).all()


def test_the_aspect_penalty_is_a_share_of_the_mean_distance():
    axes = sketch_axes(ICONS, components=4)
    pair = [sketch(ICONS[0], axes, np.array([aspect]), aspect_weight=0.5) for aspect in (0, 1)]
    mean = apart([sketch(icon, axes) for icon in ICONS]).mean()
    assert apart(pair)[0, 1] == pytest.approx(0.5 * mean, rel=0.03)


@pytest.mark.parametrize("count", [0, 1])
def test_a_sample_without_spread_gives_a_blank_sketch(count):
    assert sketch(ICONS[0], sketch_axes(ICONS[:count])).tolist() == [0]
