"""Lists every instance that a search matches, though the server may cap its lists.

Some servers end a list after a fixed number of matches, and do not say so. A list that is shorter
than another of its level is whole. The longest is divided into narrower searches, which either
bring more matches, and so show the cap, or are all shorter.
"""

from collections import Counter, defaultdict
from collections.abc import Callable, Generator, Iterator, Sequence
from collections.abc import Collection as Several
from contextlib import suppress
from datetime import date, timedelta
from functools import partial
from itertools import chain
from string import ascii_uppercase, digits
from typing import NamedTuple

from retrieval.core.batching import chunks
from retrieval.pacs.client import KEYS, UID, Level, Match, NotOffered, Pacs, SourceFailed

#: A division is chosen by this many of a list's matches.
SAMPLE = 1000
#: One C-FIND asks for the instances of this many studies.
TOGETHER = 16
ADVICE = (
    "The server ends its lists early, so images may be missing. Those that it listed are kept. "
    "Lift its limit (in Orthanc, LimitFindInstances and LimitFindResults)."
)

#: Gives the narrower filters for a search, from its filters and some of its matches.
Division = Callable[[Match, list[Match]], list[Match]]


class CutShort(SourceFailed):
    """The server has left matches out of its list."""


class Doubt(NamedTuple):
    """A list that could not be shown to be whole."""

    level: Level
    length: int
    #: The server has said that there are more, by a status or by a count.
    certain: bool


class FirstList(NamedTuple):
    """What one search has listed, before any division."""

    uids: set[str]
    sample: list[Match]
    length: int
    #: The server says that it has left some out.
    capped: bool


class Listed(NamedTuple):
    uids: set[str]
    doubts: list[Doubt]


Pages = Generator[list[Match], None, Listed]


class Lister:
    """It learns the server's caps as it goes, so one serves a whole import."""

    def __init__(self, pacs: Pacs) -> None:
        self._pacs = pacs
        self._longest = Counter[Level]()
        #: The lengths at which a list has turned out to be cut.
        self._caps: set[int] = set()
        #: Until it fails once, a C-FIND asks for instances without naming their series.
        self._skips_series = not pacs.pages
        #: Of the studies that were listed so, the most series that one has, and its UID.
        self._widest = 0, ""

    def instances(self, filters: Match, modalities: Several[str]) -> Iterator[list[Match]]:
        """In pages, each instance once. Raises CutShort after the last if some may be missing.

        ``filters`` are attributes of a study. An instance comes with those of its series and study.
        """
        seen: set[tuple[str, ...]] = set()
        for page in self._instances(filters, modalities):
            new = {uids: each for each in page if (uids := uids_of(each)) not in seen}
            seen.update(new)
            yield list(new.values())

    def _instances(self, filters: Match, modalities: Several[str]) -> Iterator[list[Match]]:
        doubts: list[Doubt] | None = None
        if self._pacs.pages:
            with suppress(NotOffered):
                doubts = yield from self._directly(filters, modalities)
        if doubts is None:
            doubts = yield from self._by_study(filters, modalities)
        elif doubts:
            with suppress(NotOffered):
                doubts = yield from self._by_study(filters, modalities)
        if any(map(self._is_cut, doubts)):
            raise CutShort(ADVICE)

    def _directly(
        self, filters: Match, modalities: Several[str]
    ) -> Generator[list[Match], None, list[Doubt]]:
        doubts = []
        # The modality is not among the filters of a link, whose lists are short.
        for each in [{"Modality": name} for name in modalities] if _is_range(filters) else [{}]:
            pages = self._all("IMAGE", filters | each, DIVISIONS)
            doubts += (yield from pages).doubts
        return [doubt for doubt in doubts if doubt.length >= self._longest["IMAGE"]]

    def _by_study(
        self, filters: Match, modalities: Several[str]
    ) -> Generator[list[Match], None, list[Doubt]]:
        doubts: list[Doubt] = []
        refusal = None
        for studies in chunks(self._whole("STUDY", filters, doubts), TOGETHER):
            found = self._at_once([each for each in studies if _is_counted(each, modalities)])
            if found:
                yield [instance for instances in found.values() for instance in instances]
            for study in studies:
                kinds = _modalities(study)
                if study[UID["STUDY"]] in found or (kinds and kinds.isdisjoint(modalities)):
                    continue
                try:
                    yield from self._of_study(study, modalities, doubts)
                except NotOffered as error:  # One damaged study must not hide the later ones.
                    refusal = error
        if refusal:
            raise refusal
        # The series that were skipped may show that a wrong count, and no cap, caused a doubt.
        most, uid = self._widest
        if most > self._longest["SERIES"] and any(map(self._is_cut, doubts)):
            listed = self._pacs.search("SERIES", {UID["STUDY"]: uid}).found
            self._longest["SERIES"] = max(self._longest["SERIES"], len(listed))
        return doubts

    def _at_once(self, studies: list[Match]) -> dict[str, list[Match]]:
        """By study, the instances from one search, where they are as many as the server counts.

        The standard does not oblige a server to answer it, so no other answer is used.
        """
        if not (self._skips_series and studies):
            return {}
        by_uid, listed = {each[UID["STUDY"]]: each for each in studies}, defaultdict(list)
        asked = {UID["STUDY"]: "\\".join(by_uid)} | dict.fromkeys(KEYS["SERIES"], "")
        with suppress(SourceFailed):
            answer = self._pacs.search("IMAGE", asked, 0, sum(map(_size, studies)) + 1)
            for each in [] if answer.capped else map(_stated, answer.found):
                listed[each.get(UID["STUDY"])].append(each)
        found = {
            uid: [study | each for each in listed[uid]]
            for uid, study in by_uid.items()
            if all(each.keys() >= {"Modality", *UID.values()} for each in listed[uid])
            and len(set(map(uids_of, listed[uid]))) == len(listed[uid]) == _size(study)
        }
        self._skips_series = bool(found)
        self._longest["IMAGE"] = max(self._longest["IMAGE"], sum(map(len, found.values())))
        for uid, instances in found.items():
            series = {each[UID["SERIES"]] for each in instances}
            self._widest = max(self._widest, (len(series), uid))
        return found

    def _of_study(
        self, study: Match, modalities: Several[str], doubts: list[Doubt]
    ) -> Iterator[list[Match]]:
        within = {UID["STUDY"]: study[UID["STUDY"]]}
        size = study.get("NumberOfStudyRelatedSeries", "")
        for series in self._whole("SERIES", within, doubts, size):
            if series.get("Modality") in (*modalities, None):
                inner = within | {UID["SERIES"]: series[UID["SERIES"]]}
                size = series.get("NumberOfSeriesRelatedInstances", "")
                yield [study | series | each for each in self._whole("IMAGE", inner, doubts, size)]

    def _whole(
        self, level: Level, filters: Match, doubts: list[Doubt], size: str = ""
    ) -> Iterator[Match]:
        """One level's matches, each once. ``size`` is their number, if their parent gives it."""
        seen: set[str] = set()

        def pages() -> Iterator[list[Match]]:
            divisions = DIVISIONS if level == "STUDY" else []
            expected = int(size) if size.isdecimal() else None
            listed = yield from self._all(level, filters, divisions, expected)
            doubts.extend(listed.doubts)

        for each in chain.from_iterable(pages()):
            if (uid := each.get(UID[level])) and uid not in seen:
                seen.add(uid)
                yield each

    def _all(
        self, level: Level, filters: Match, divisions: Sequence[Division], size: int | None = None
    ) -> Pages:
        """A search's matches, with those of as many narrower searches as are needed."""
        first = yield from self._list(level, filters)
        uids, _, length, capped = first
        self._longest[level] = max(self._longest[level], length)
        certain = capped or (size or 0) > length
        counted = size is not None and size <= length
        if not capped and (counted or length < max(self._longest[level], 1 if certain else 2)):
            return Listed(uids, [])
        doubt = Doubt(level, length, certain)
        # To divide the list of each study, each series and each link would take too long.
        narrow = UID["STUDY"] in filters or "*" not in filters.get("AccessionNumber", "*")
        if narrow and not certain and length not in self._caps:
            return Listed(uids, [doubt])
        if not certain and self._lists_more_than(level, length):
            return Listed(uids, [])
        whole = yield from self._divided(level, filters, divisions, first)
        return Listed(first.uids, [] if whole else [doubt])

    def _divided(
        self, level: Level, filters: Match, divisions: Sequence[Division], first: FirstList
    ) -> Generator[list[Match], None, bool]:
        """Adds to ``first.uids``. Returns whether one division has whole lists of them all."""
        known, covered = len(first.uids), 0
        for index, divide in enumerate(divisions):
            uids, doubts = set[str](), list[Doubt]()
            with suppress(NotOffered):
                for narrower in divide(filters, first.sample):
                    part = yield from self._all(level, filters | narrower, divisions[index:])
                    uids |= part.uids
                    first.uids.update(part.uids)
                    doubts += part.doubts
                # Where the server has just got more images, the same list is now longer.
                if len(first.uids) > known and first.length not in self._caps:
                    if sum(map(len, self._list(level, filters))) <= first.length:
                        self._caps.add(first.length)
                    known = len(first.uids)
                unsure = any(each.certain or each.length >= first.length for each in doubts)
                if uids and uids == first.uids and not unsure:
                    covered = len(uids)
                    # A range misses what has no date or time, so a division by ids follows it.
                    dated = divide is _by_date and "StudyDate" in filters
                    if dated or divide not in (_by_date, _by_time):
                        break
        return 0 < covered == len(first.uids)

    def _list(self, level: Level, filters: Match) -> Generator[list[Match], None, FirstList]:
        """A server may send fewer than were asked for, so only an empty page ends a list."""
        uids, sample, length, last = set[str](), list[Match](), 0, None
        parents = {key: filters[key] for key in UID.values() if key in filters}
        while True:
            found, capped = self._pacs.search(level, filters, length)
            if found == last:  # The server ignores the offset, so its first page is its cap.
                return FirstList(uids, sample, length, False)
            page = [parents | _stated(each) for each in found]
            if not all(_fits(each, filters) for each in page):
                raise NotOffered("The server ignores the filters of a search.")
            uids.update(each.get(UID[level], "") for each in page)
            sample += page[: SAMPLE - len(sample)]
            length, last = length + len(page), found
            yield page
            if capped or not page or not self._pacs.pages:
                return FirstList(uids, sample, length, capped)

    def _lists_more_than(self, level: Level, length: int) -> bool:
        """True proves that a list of that length is below any cap."""
        if not self._pacs.pages:
            return False
        try:
            later, first = (self._pacs.search(level, {}, at, 1).found for at in (length, 0))
        except NotOffered:  # A server may refuse a search without filters.
            return False
        if later and later != first:
            self._longest[level] = length + 1
        return self._longest[level] > length

    def _is_cut(self, doubt: Doubt) -> bool:
        longest = doubt.length >= self._longest[doubt.level]
        return longest and (doubt.certain or doubt.length in self._caps)


def uids_of(instance: Match) -> tuple[str, ...]:
    return tuple(instance.get(keyword, "") for keyword in UID.values())


def _modalities(study: Match) -> set[str]:
    return set(study.get("ModalitiesInStudy", "").split("\\")) - {""}


def _size(study: Match) -> int:
    """The number of instances, or 0 if the server does not say."""
    size = study.get("NumberOfStudyRelatedInstances", "")
    return int(size) if size.isdecimal() else 0


def _is_counted(study: Match, modalities: Several[str]) -> bool:
    """Whether the server's count is that of the wanted instances."""
    kinds = _modalities(study)
    return bool(kinds and kinds.issubset(modalities) and _size(study))


def _stated(match: Match) -> Match:
    return {key: text for key, text in match.items() if text}


def _is_range(filters: Match) -> bool:
    return filters.keys() <= {"StudyDate"}


def _fits(match: Match, filters: Match) -> bool:
    """False if the match contradicts an id among the filters. Some servers ignore case."""
    for key in filters.keys() & match.keys() & {"PatientID", "AccessionNumber", *UID.values()}:
        value, wanted = match[key].upper(), filters[key].upper()
        if not (value.endswith(wanted[1:]) if wanted.startswith("*") else value == wanted):
            return False
    return True


def _by_date(filters: Match, sample: list[Match]) -> list[Match]:
    """The middle one of the matches' days, and the days before and after it."""
    since, dash, until = filters.get("StudyDate", "-").partition("-")
    first = _day(since) or date(1900, 1, 1)
    last = _day(until if dash else since) or date(2100, 1, 1)
    listed = {_day(each.get("StudyDate", "")) for each in sample}
    days = sorted(day for day in listed if day and first <= day <= last)
    if first >= last or (sample and not days):
        return []
    middle = days[len(days) // 2] if days else first + (last - first) // 2
    ranges = [f"{middle:%Y%m%d}"]
    if first < middle:
        ranges.append(f"{since}-{middle - timedelta(1):%Y%m%d}")
    if middle < last:
        ranges.append(f"{middle + timedelta(1):%Y%m%d}-{until}")
    return [{"StudyDate": dates} for dates in ranges]


def _day(text: str) -> date | None:
    try:
        return date.fromisoformat(text)
    except ValueError:
        return None


def _by_time(filters: Match, sample: list[Match]) -> list[Match]:
    """Two parts of one day. They overlap, so that no fraction of a second falls between them."""
    days = set(filters.get("StudyDate", "").split("-"))
    if len(days) > 1 or "" in days:
        return []
    since, _, until = filters.get("StudyTime", "-").partition("-")
    listed = {each.get("StudyTime", "")[:6].ljust(6, "0") for each in sample}
    times = sorted(t for t in listed if t.isdecimal() and (since or "000000") < t < (until or "24"))
    if len(listed) < 2 or not times:
        return []
    middle = times[len(times) // 2]
    return [{"StudyTime": f"{since}-{middle}"}, {"StudyTime": f"{middle}-{until}"}]


def _by_ending(key: str, filters: Match, sample: list[Match]) -> list[Match]:
    """One search for each character that may stand before the id's ending so far."""
    pattern, values = filters.get(key, "*"), {each.get(key, "") for each in sample}
    if not pattern.startswith("*") or "" in values:
        return []
    ending = pattern[1:]
    if not values or (ending and len(values) == 1):
        return []
    seen = {value[-len(ending) - 1] for value in values if len(value) > len(ending)}
    letters = {*digits, *ascii_uppercase, *seen} - set("*?\\, ")
    parts = [f"*{letter}{ending}" for letter in sorted(letters)]
    return [{key: part} for part in ([*parts, ending] if ending else parts)]


#: In the order in which they are tried. A UID takes no wildcard (PS3.4, C.2.2.2.4), so nothing
#: divides the list of one study or one series.
DIVISIONS: list[Division] = [
    _by_date,
    _by_time,
    partial(_by_ending, "PatientID"),
    partial(_by_ending, "AccessionNumber"),
]
