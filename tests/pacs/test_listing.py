"""The planner, against a server in memory that caps its lists without saying so."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from retrieval.pacs.client import UID, Matches, NotOffered
from retrieval.pacs.listing import CutShort, Lister
from tests.pacs.peers import matching


class CappedServer:
    def __init__(self, rows, cap, pages=False, says_so=False):
        self.rows, self.cap, self.pages, self.says_so, self.searches = rows, cap, pages, says_so, 0

    def search(self, level, filters, offset=0, limit=None):
        self.searches += 1
        found = matching(self.rows, UID[level], filters)
        page = found[: self.cap][offset:][:limit]
        return Matches(page, self.says_so and len(found) > self.cap)


def rows(*studies):
    return [
        dict.fromkeys(UID.values(), f"1.{number}") | {"Modality": "CR"} | study
        for number, study in enumerate(studies)
    ]


def listed(server, **filters):
    pages = Lister(server).instances(filters, ["CR", "DX"])
    return sorted(each["SOPInstanceUID"] for page in pages for each in page)


@settings(max_examples=30)
@given(
    studies=st.lists(
        st.fixed_dictionaries(
            {
                "StudyDate": st.sampled_from(["", "20200101", "20200102", "20211231"]),
                "StudyTime": st.sampled_from(["", "0800", "080000.5", "120000", "235959.9"]),
            }
        ),
        max_size=25,
    ),
    cap=st.integers(2, 8),
    pages=st.booleans(),
    dates=st.sampled_from([{}, {"StudyDate": "20200101-20200101"}, {"StudyDate": "20200102-"}]),
)
def test_each_instance_is_listed_once_under_any_cap(studies, cap, pages, dates):
    held = rows(*(study | {"PatientID": f"P{7 * n}"} for n, study in enumerate(studies)))
    wanted = sorted(row["SOPInstanceUID"] for row in matching(held, "SOPInstanceUID", dates))
    assert listed(CappedServer(held, cap, pages), **dates) == wanted


def test_one_day_is_divided_by_time():
    held = rows(*({"StudyDate": "20200101", "StudyTime": f"{h:02}3000"} for h in range(20)))
    server = CappedServer(held, 5, says_so=True)
    assert len(listed(server, StudyDate="20200101-20200101")) == 20


@pytest.mark.parametrize("pages", [False, True])
def test_list_that_nothing_divides_is_reported(pages):
    alike = [{"StudyDate": "20200101", "PatientID": "P"}] * 6
    with pytest.raises(CutShort):
        listed(CappedServer(rows(*alike), 3, pages, says_so=True))
    with pytest.raises(CutShort):  # Another day shows that there is a cap.
        listed(CappedServer(rows(*alike, {"StudyDate": "20200202"}), 3, pages))
    assert len(listed(CappedServer(rows(*alike), 100, pages))) == 6


def test_series_that_is_longer_than_its_list_is_reported():
    series = {"StudyInstanceUID": "2", "SeriesInstanceUID": "3"}
    with pytest.raises(CutShort):
        listed(CappedServer(rows(*[series | {"NumberOfSeriesRelatedInstances": "5"}] * 5), 3))


def test_study_that_cannot_be_listed_hides_no_other():
    class Damaged(CappedServer):
        def search(self, level, filters, *page):
            if filters.get("StudyInstanceUID") == "1.0":
                raise NotOffered
            return super().search(level, filters, *page)

    pages = Lister(Damaged(rows({}, {}), 9)).instances({}, ["CR"])
    assert [each["SOPInstanceUID"] for each in next(pages)] == ["1.1"]
    with pytest.raises(NotOffered):
        next(pages)


def test_server_without_a_cap_is_asked_little_more_than_it_must_be():
    held = rows(*({"StudyDate": f"202001{day:02}"} for day in range(1, 29)))
    for pages, needed in (False, 1 + 2 * 28), (True, 3):
        server = CappedServer(held, 1000, pages)
        assert len(listed(server, StudyDate="20200101-")) == 28
        assert server.searches <= needed + 8


def counted_studies():
    """Eight studies of three series, whose instances the server has counted."""
    return rows(
        *(
            {
                "StudyInstanceUID": f"2.{n // 3}",
                "StudyDate": f"2020010{1 + n // 3}",
                "ModalitiesInStudy": "CR",
                "NumberOfStudyRelatedInstances": "3",
            }
            for n in range(24)
        )
    )


def test_counted_studies_take_one_search():
    server = CappedServer(counted_studies(), 1000)
    assert len(listed(server, StudyDate="20200101-")) == 24
    assert server.searches <= 2 + 8


@pytest.mark.parametrize("cap", [4, 9, 23])
def test_study_that_the_one_search_cuts_is_listed_again(cap):
    assert len(listed(CappedServer(counted_studies(), cap), StudyDate="20200101-")) == 24


@pytest.mark.parametrize("answer", ["refusal", "first series", "other studies", "repeats"])
def test_server_that_needs_the_series_is_asked_without_it_once(answer):
    class Strict(CappedServer):
        tries = 0

        def search(self, level, filters, *page):
            if level != "IMAGE" or filters.get("SeriesInstanceUID"):
                return super().search(level, filters, *page)
            self.tries += 1
            if answer == "refusal":
                raise NotOffered
            own = super().search(level, filters).found
            found = {"first series": own[:1], "repeats": own[:1] * 3}
            return Matches(found.get(answer, rows({}, {}, {})), False)

    server = Strict(held := counted_studies(), 1000)
    assert listed(server, StudyDate="20200101-") == sorted(row["SOPInstanceUID"] for row in held)
    assert server.tries == 1


@pytest.mark.parametrize("count", ["NumberOfSeriesRelatedInstances", "NumberOfStudyRelatedSeries"])
def test_wrong_count_is_no_cap_where_other_studies_have_longer_lists(count):
    miscounted = {"StudyDate": "20200109", count: "2"} | dict.fromkeys(UID.values(), "9")
    server = CappedServer(rows(miscounted) + counted_studies(), 1000)
    assert len(listed(server, StudyDate="20200101-")) == 25


@pytest.mark.parametrize("level", ["SERIES", "IMAGE"])
def test_cap_is_reported_though_other_studies_took_one_search(level):
    class OneCap(CappedServer):
        def search(self, asked, *rest):
            return Matches(super().search(asked, *rest).found[: 4 if asked == level else None])

    above = list(UID.values())[: list(UID).index(level)]
    count = "NumberOfStudyRelatedSeries" if level == "SERIES" else "NumberOfSeriesRelatedInstances"
    long = {"StudyDate": "20200109", count: "5"} | dict.fromkeys(above, "9")
    with pytest.raises(CutShort):
        listed(OneCap(counted_studies() + rows(*[long] * 5), 1000), StudyDate="20200101-")
