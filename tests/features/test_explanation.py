import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from features.descriptors.gradients import pad, sobel
from features.distances.idm import idm
from features.engine.values import Candidates, References
from features.explanation.field import idm_field

ICON = np.random.default_rng(0).integers(0, 256, (12, 12), np.uint8)


@settings(max_examples=25)
@given(st.integers(0, 999), st.integers(1, 24), st.integers(1, 24), st.sampled_from([0, 1500]))
def test_residuals_sum_to_the_kernels_distance(seed, width, other_width, cap):
    random = np.random.default_rng(seed)
    query, reference = (
        pad(sobel(random.integers(0, 256, (12, columns), np.uint8)))
        for columns in (width, other_width)
    )
    options = {"window": 5, "context": 3, "cap": cap}
    distance = idm(query, References.of([reference]), Candidates.all(1), **options).values[0]
    assert idm_field(query, reference, **options).residuals.sum() == distance


def test_field_finds_how_far_the_picture_moved():
    moved = np.roll(ICON, (1, -2), axis=(0, 1))
    field = idm_field(sobel(ICON), sobel(moved), window=5, context=3, cap=0)
    assert (field.shifts[2:9, 4:10] == (1, -2)).all()
    assert not field.residuals[2:9, 4:10].any()


@pytest.mark.parametrize("turn", [1, 2, 3, 5])
def test_field_of_a_turned_query_lies_on_the_query_as_given(turn):
    pair = ICON, np.roll(ICON, (1, -2), axis=(0, 1))
    options = {"window": 5, "context": 3, "cap": 0}
    upright = idm_field(*map(sobel, pair), **options)
    turned = idm_field(*(sobel(np.rot90(icon, turn)) for icon in pair), **options)
    assert (turned.unturned(turn).residuals == upright.residuals).all()
    assert (turned.unturned(turn).shifts[2:9, 4:10] == (1, -2)).all()
