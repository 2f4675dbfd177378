import pytest

from retrieval.jobs.shards import plan_shards


def sizes(count, **options):
    return [shard.stop - shard.start for shard in plan_shards(count, **options)]


def test_little_work_is_not_cut():
    assert sizes(39, size=10, most=8) == []
    assert sizes(43, size=10, most=8) == [10, 10, 10, 10, 3]


def test_shards_grow_rather_than_exceed_their_number():
    assert sizes(800, size=10, most=8) == [100] * 8


def test_tapering_shards_end_small():
    tapered = sizes(800, size=80, most=100, taper=True)
    assert tapered == sorted(tapered, reverse=True)
    assert tapered[0] == 80
    assert tapered[-2] == 10


@pytest.mark.parametrize("taper", [False, True])
@pytest.mark.parametrize("count", [28, 29, 100, 1001])
def test_each_item_is_in_one_shard(count, taper):
    items = list(range(count))
    shards = plan_shards(count, size=7, most=9, taper=taper)
    assert [item for shard in shards for item in items[shard]] == items
