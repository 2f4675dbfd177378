import tracemalloc

import pytest

from retrieval.core import disk
from retrieval.core.disk import DiskDict, DiskList, by_key
from retrieval.ingest.options import ImportOptions
from retrieval.ingest.plan import make_plan
from retrieval.ingest.preview import summary
from tests.ingest.archives import folder_of, png, zipped


@pytest.fixture(autouse=True)
def small_chunks(monkeypatch):
    monkeypatch.setattr(disk, "CHUNK", 20)


def test_a_pile_is_read_many_times_at_once():
    pile = DiskList(range(50))
    assert list(zip(pile, pile, strict=True)) == [(n, n) for n in range(50)]


def test_a_shelf_keeps_the_order_of_insertion():
    shelf = DiskDict([("b", 1), ("007", 2), ("7", 3), ("a", 4)])
    shelf["b"] = 5
    assert (shelf.add("a", 6), shelf.add("c", 7), shelf.pop("7")) == (False, True, 3)
    assert list(shelf.pairs()) == list(shelf.items()) == [("b", 5), ("007", 2), ("a", 4), ("c", 7)]


def test_sorting_on_disk_is_pythons_stable_sort():
    pairs = [(key, -n) for n in range(9) for key in ["é", "b", "B", "\udcff", "😀", "10", "9", ""]]
    assert list(by_key(pairs)) == sorted(pairs, key=lambda pair: pair[0])


def test_no_scratch_file_has_a_name_even_while_it_is_in_use(data_folder):
    before = set(data_folder.iterdir())
    shelf, pile = DiskDict((str(n), "x" * 9000) for n in range(300)), DiskList(range(50))
    assert set(data_folder.iterdir()) == before
    assert (len(shelf), sum(pile)) == (300, 1225)


@pytest.mark.parametrize("pack", [folder_of, zipped])
def test_a_plan_holds_nothing_in_memory_for_each_file(pack, tmp_path):
    def held(count):
        files = dict.fromkeys((f"{n}.png" for n in range(count)), png(1))
        files["labels.csv"] = "image,label\n" + "".join(f"{n},chest\n" for n in range(count))
        options = ImportOptions(str(pack(tmp_path / str(count), files)))
        tracemalloc.start()
        plan = make_plan(options)
        size = tracemalloc.take_snapshot().filter_traces(
            [tracemalloc.Filter(True, "*/retrieval/*")]
        )
        tracemalloc.stop()
        assert summary(plan)["labelled"] == count
        return sum(trace.size for trace in size.traces)

    assert held(1000) - held(100) < 900 * 100
