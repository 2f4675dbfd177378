import itertools
from unittest.mock import patch

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from features.distances.scan import scan
from features.engine.values import Candidates, References
from features.parallel import spread


@pytest.mark.parametrize("count", [1, 2, 3, 50])
def test_spread_keeps_the_order_and_may_nest(count):
    sums = spread(lambda n: sum(spread(abs, range(n))), range(count))
    assert sums == [n * (n - 1) // 2 for n in range(count)]


@given(count=st.integers(1, 300), seconds=st.floats(0, 0.2))
def test_scan_gives_each_candidate_to_the_kernel_once(count, seconds):
    seen = []

    def kernel(data, slots, out):
        assert len(slots)
        seen.extend(slots)
        out[:] = data[slots, 0]

    references = References.of(np.arange(count)[:, None])
    with patch("features.distances.scan.time") as clock:
        clock.perf_counter = itertools.count(0, seconds).__next__
        found = scan(kernel, references, Candidates.all(count))
    assert sorted(seen) == found.values.tolist() == list(range(count))
