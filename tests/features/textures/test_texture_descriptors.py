import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from benchmarks import plain_textures as plain
from features.descriptors.castelli import castelli
from features.descriptors.cooccurrence import cooccurrence
from features.descriptors.tamura import tamura, tamura_maps


@st.composite
def pictures(draw):
    """Noise, in blocks of any size and over any range of greys, down to flat."""
    rows, columns, block = (
        draw(st.integers(4, 70)),
        draw(st.integers(4, 70)),
        draw(st.integers(1, 20)),
    )
    greys = draw(st.lists(st.integers(0, 255), min_size=1, max_size=8))
    noise = np.random.default_rng(draw(st.integers(0, 99))).choice(greys, (rows, columns))
    return noise.repeat(block, 0).repeat(block, 1).astype(np.uint8)[:rows, :columns]


@settings(max_examples=50)
@given(pictures())
def test_tamura_follows_its_formulas(picture):
    maps, expected = tamura_maps(picture), plain.tamura_maps(picture)
    np.testing.assert_array_equal(maps[0], expected[0])
    np.testing.assert_allclose(maps[1:], expected[1:], rtol=1e-4, atol=1e-3)
    np.testing.assert_allclose(tamura(picture), plain.tamura_histogram(maps), rtol=1e-6)


@settings(max_examples=50)
@given(pictures())
def test_castelli_follows_its_formulas(picture):
    np.testing.assert_allclose(castelli(picture), plain.castelli(picture), rtol=1e-5, atol=1e-5)


@settings(max_examples=30)
@given(pictures(), st.integers(2, 64), st.integers(1, 3))
def test_cooccurrence_counts_each_pair_both_ways(picture, levels, d):
    counts = np.zeros((levels, levels))
    for step in ((0, d), (-d, d), (d, 0), (d, d)):
        np.add.at(counts, plain.pairs(picture.astype(int) * levels // 256, *step), 1)
    expected = (counts + counts.T).ravel() / (2 * counts.sum())
    np.testing.assert_allclose(cooccurrence(picture, levels=levels, distance=d), expected, 1e-6)


def test_a_chessboard_has_the_greatest_contrast():
    board = (np.indices((40, 40)).sum(axis=0) % 2 * 255).astype(np.uint8)
    assert tamura_maps(board)[1, 20, 20] == pytest.approx(127.5, abs=0.1)


@pytest.mark.parametrize("grey", [0, 255])
@pytest.mark.parametrize("shape", [(1, 1), (4, 4), (256, 256)])
def test_a_flat_picture_has_no_texture(shape, grey):
    flat = np.full(shape, grey, np.uint8)
    assert tamura(flat).tolist() == [1] + [0] * 383
    assert castelli(flat).tolist() == [2, 0, 0] + [grey / 255] * 4 + [0] * 4 + [0, 0, 1, 0] * 8
    assert cooccurrence(flat, distance=64).max() == 1


@pytest.mark.parametrize("describe", [tamura, castelli, cooccurrence])
def test_only_pictures_are_described(describe):
    with pytest.raises(ValueError, match="uint8"):
        describe(np.zeros((8, 8), np.float32))
