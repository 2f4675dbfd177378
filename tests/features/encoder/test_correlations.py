import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from features.descriptors.correlations import correlations_of


def by_formula(tokens, length):
    rows, columns, channels = tokens.shape
    maps = []
    for channel, values in enumerate(np.moveaxis(tokens.astype(float), 2, 0)):
        padded = np.pad(values, [(1, 1), (0, 0)], "edge")
        is_step = channel >= channels - channels // 3
        maps.append(padded[2:] - padded[:-2] if is_step else values - values.mean())
    y, x = np.meshgrid(*((np.arange(n) + 0.5) / n - 0.5 for n in (rows, columns)), indexing="ij")
    weights = np.exp(-(x**2 + y**2) / (2 * 0.2**2))
    pairs = [(maps[i], maps[j]) for i in range(channels) for j in range(i)]
    signs, sums = np.random.RandomState(0).choice([-1, 1], len(pairs)), np.zeros(length)
    for number, (a, b) in enumerate(pairs):
        norm = np.sqrt((weights * a * a).sum() * (weights * b * b).sum())
        sums[number % length] += signs[number] * (weights * a * b).sum() / norm
    return np.clip(16 * sums / np.sqrt(np.mean(sums**2)), -127, 127)


@settings(max_examples=20, derandomize=True, deadline=None)
@given(st.integers(2, 9), st.integers(2, 9), st.integers(3, 24), st.integers(1, 80))
def test_correlations_follow_their_formula(rows, columns, channels, length):
    tokens = np.random.default_rng(length).normal(size=(rows, columns, channels)).astype("f")
    assert correlations_of(tokens, length) == pytest.approx(by_formula(tokens, length), abs=0.501)


def test_the_order_of_the_columns_counts_only_through_their_weights():
    tokens = np.random.default_rng(0).normal(size=(8, 8, 30)).astype("f")
    assert np.array_equal(correlations_of(tokens, 64), correlations_of(tokens[:, ::-1], 64))


@pytest.mark.parametrize("shape", [(1, 1, 32), (4, 4, 1), (4, 4, 32)])
def test_tokens_that_do_not_vary_give_zeros(shape):
    assert correlations_of(np.ones(shape, "f"), 64).tolist() == [0] * 64
