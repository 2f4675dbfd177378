import numpy as np
import pytest

from retrieval.pipeline.index import Index, folder

DIGESTS = np.array([5, -9, 7, 11], np.int64)
FEATURES = np.arange(1, 25, dtype=np.int16).reshape(4, 2, 3)


@pytest.fixture
def index():
    index = Index("context")
    index.extend([(DIGESTS[:2], FEATURES[:2]), (DIGESTS[2:], FEATURES[2:])])
    return index


def test_features_are_found_by_picture(index):
    mapped = index.map()
    slots = mapped.slots(np.array([7, 6, -9, 99]))
    assert slots.tolist() == [2, -1, 1, -1]
    assert np.array_equal(mapped.data[slots[0]], FEATURES[2])


def test_half_a_row_from_a_crash_is_overwritten(index):
    with (folder() / "context.rows").open("ab") as rows:
        rows.write(b"torn")
    index.extend([(np.array([13]), FEATURES[:1])])
    assert np.array_equal(index.map().data[4], FEATURES[0])


@pytest.mark.parametrize("length", [0, 10, 70])
def test_a_truncated_index_is_dropped(index, length):
    before = index.map()
    with (folder() / "context.rows").open("r+b") as rows:
        rows.truncate(length)
    assert not index.holds(before)
    assert index.map().slots(DIGESTS).tolist() == [-1] * 4


def test_an_erased_feature_leaves_the_disk(index):
    index.erase(DIGESTS[1:2])
    assert index.map().slots(DIGESTS).tolist() == [0, -1, 2, 3]
    assert FEATURES[1].tobytes() not in (folder() / "context.rows").read_bytes()


def test_another_shape_is_refused(index):
    with pytest.raises(ValueError, match="shape differs"):
        index.extend([(np.array([13]), FEATURES[:1, :1])])
