import itertools
import threading
from concurrent.futures import ThreadPoolExecutor
from unittest.mock import patch

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from features.distances.scan import scan
from features.engine.values import Candidates, References
from features.parallel import computing, free_cores, spread


@pytest.mark.parametrize("count", [1, 2, 3, 50])
def test_spread_keeps_the_order_and_may_nest(count):
    sums = spread(lambda n: sum(spread(abs, range(n))), range(count))
    assert sums == [n * (n - 1) // 2 for n in range(count)]


@patch("features.parallel.cores", lambda: 2)
def test_threads_take_turns_at_the_cores_but_never_wait_for_ever():
    def enter(patience):
        with computing(patience):
            return free_cores(), set(spread(lambda _: threading.get_ident(), range(9)))

    def hold():
        with computing():
            holding.set()
            leave.wait()

    holding, leave = threading.Event(), threading.Event()
    with ThreadPoolExecutor(2) as threads, computing(), computing(600):
        assert free_cores() == 2
        threads.submit(hold)
        holding.wait()
        try:
            free, used = threads.submit(enter, 0.01).result()
            assert (free, len(used)) == (1, 1)
            patient = threads.submit(enter, 600)
            with pytest.raises(TimeoutError):
                patient.result(0.05)
        finally:
            leave.set()
        assert patient.result()[0] == 1
    assert free_cores() == 2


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
