"""Finds each row's files: by name, by folder, by header or through another table."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from enum import IntEnum
from functools import cached_property
from itertools import takewhile
from typing import NamedTuple

from retrieval.archive.label_files import image_key
from retrieval.core.tables import PICTURE_SUFFIX
from retrieval.ingest.sources.kinds import INNER_ARCHIVE, wrapping_folders
from retrieval.ingest.tables import values
from retrieval.ingest.tables.roles import Column, Question, Role, Sheet
from retrieval.ingest.tables.suggestions import headed_as
from retrieval.ingest.tables.vocabulary import is_class_name

UID = re.compile(r"\d+(\.\d+){3,}")
EXTENSION = re.compile(r"\.[A-Za-z]\w{0,4}$")
#: Headings that may be a row's number or a person's name as well as an image's.
VAGUE_HEADINGS = ("id", "name", "uid")

#: For each DICOM file, its path and its ids by kind: "uid", "accession" or "patient".
Headers = Callable[[], Iterable[tuple[str, Iterable[tuple[str, str]]]]]


class Closeness(IntEnum):
    SAME_NUMBER = 0  # "7" and "7.0" for 007.png
    OTHER_EXTENSION = 1  # "a.dcm" for its export a.png
    OTHER_CASE = 2
    EXACT = 3  # with or without the extension


class Match(NamedTuple):
    paths: Sequence[str] = ()
    closeness: Closeness = Closeness.EXACT
    #: Only one of the paths is meant, and nothing says which.
    ambiguous: bool = False


NO_MATCH = Match()


class _Namesakes:
    """Paths that end alike, told apart by one more folder at each step outwards."""

    def __init__(self, shared: int = 0) -> None:
        self.paths: list[str] = []
        self.shared = shared

    @cached_property
    def by_folder(self) -> dict[str, "_Namesakes"]:
        found: dict[str, _Namesakes] = defaultdict(lambda: _Namesakes(self.shared + 1))
        for path in self.paths:
            if len(folders := _folders(path)) > self.shared:
                found[folders[-self.shared - 1]].paths.append(path)
        return dict(found)

    @cached_property
    def shallowest_first(self) -> list[str]:
        return sorted(self.paths, key=lambda path: path.count("/"))

    def below(self, folders: list[str], wrapper: int) -> list[str]:
        """An id may start with folders that the archive lacks, but "a/1" never means "b/1"."""
        if len(folders) == self.shared:
            return self.paths
        if inner := self.by_folder.get(folders[-self.shared - 1]):
            return inner.below(folders, wrapper)
        deepest = wrapper + self.shared
        return list(takewhile(lambda path: path.count("/") <= deepest, self.shallowest_first))


class Files:
    """An import's images, indexed so that a look-up takes the same time however many there are."""

    def __init__(self, paths: Sequence[str], headers: Headers = tuple) -> None:
        self.paths, self._headers = paths, headers
        self._wrapper = len(wrapping_folders(paths))
        self._names: dict[str, _Namesakes] = defaultdict(_Namesakes)
        for path in paths:
            self._names[key := image_key(path)].paths.append(path)
            stem = _stem(path.rpartition("/")[2])
            if stem != key and (shorter := image_key(stem)) != key:
                self._names[shorter].paths.append(path)

    def has_name(self, name: str) -> bool:
        return image_key(name) in self._names

    def named(self, image: str, beside: str = "") -> Match:
        """The files that fit best. ``beside`` is the table's folder, which settles a tie."""
        if not (paths := self._fitting(self._names, image, beside)):
            return NO_MATCH
        name = image.replace("\\", "/").rpartition("/")[2]
        if len(paths) == 1:
            return Match(paths, _closeness(name, paths[0].rpartition("/")[2]))
        closeness = [_closeness(name, path.rpartition("/")[2]) for path in paths]
        best = max(closeness)
        paths = [path for path, fit in zip(paths, closeness, strict=True) if fit == best]
        return Match(paths, best, len(paths) > 1)

    def in_folder(self, folder: str, beside: str = "") -> Match:
        names, content = self._folders
        top, *inner = re.split(r"[/\\]", folder := folder.rstrip("/\\"))
        # A download tool has renamed the folders that were UIDs, and the file with them.
        renamed = len(inner) > 1 and all(map(UID.fullmatch, inner[:-1]))
        found = self._fitting(names, top if renamed else folder, beside)
        if not found:
            return NO_MATCH
        if len(found) > 1:
            return Match(found, ambiguous=True)
        return Match(content[found[0]], ambiguous=renamed and len(content[found[0]]) > 1)

    def with_header(self, kind: str, value: str) -> Match:
        paths = self._identified.get((kind, value))
        return Match(paths) if paths else NO_MATCH

    def _fitting(self, names: dict[str, _Namesakes], name: str, beside: str) -> list[str]:
        if not (namesakes := names.get(image_key(name))):
            return []
        paths = namesakes.below(_folders(name), self._wrapper)
        if len(paths) > 1 and beside:
            near = namesakes.below(_folders(f"{beside}/{name}"), self._wrapper)
            return near or [path for path in paths if path.startswith(f"{beside}/")] or paths
        return paths

    @cached_property
    def _folders(self) -> tuple[dict[str, _Namesakes], dict[str, list[str]]]:
        """The folders by name, and the files below each. Study 50414267 may lie in s50414267."""
        content = defaultdict(list)
        for path in self.paths:
            folder = path
            while folder := folder.rpartition("/")[0]:
                content[folder].append(path)
        names: dict[str, _Namesakes] = defaultdict(_Namesakes)
        for folder in content:
            name = INNER_ARCHIVE.sub("", f"{folder}/")[:-1].rpartition("/")[2]
            number = re.sub(r"(?i)^(patient|pat|study|[ps])[-_ ]?(?=\d+$)", "", name)
            for key in {image_key(name), image_key(number)}:
                names[key].paths.append(folder)
        return names, content

    @cached_property
    def _identified(self) -> dict[tuple[str, str], list[str]]:
        """Reading the headers takes long, so it waits until a table needs it."""
        found, known = defaultdict(list), set(self.paths)
        stated = {path: set(ids) for path, ids in self._headers() if path in known}
        for path in self.paths:
            in_path = {("uid", uid[0]) for uid in UID.finditer(path)}
            for identifier in stated.get(path, set()) | in_path:
                found[identifier].append(path)
        return found


def _folders(path: str) -> list[str]:
    """An inner archive counts as the folder that it would unpack to."""
    if not (folder := path.casefold().replace("\\", "/").rpartition("/")[0]):
        return []
    if "." in folder:
        folder = INNER_ARCHIVE.sub("", f"{folder}/")
    return [part for part in folder.split("/") if part not in ("", ".", "..")]


def _stem(path: str) -> str:
    """A UID's last number is no extension."""
    return EXTENSION.sub("", path)


def _closeness(image: str, name: str) -> Closeness:
    if image == name or image == _stem(name):
        return Closeness.EXACT
    image, name = image.casefold(), name.casefold()
    if image in (name, _stem(name)):
        return Closeness.OTHER_CASE
    if PICTURE_SUFFIX.sub("", image) in (name, _stem(name)):
        return Closeness.OTHER_EXTENSION
    return Closeness.SAME_NUMBER


class _Link(NamedTuple):
    """One way in which a table's rows could name files."""

    columns: list[Column]
    way: str
    #: Each row's id, and the matches of those ids that have any.
    ids: list[str]
    matches: dict[str, Match]

    @property
    def fitting(self) -> int:
        return sum(not match.ambiguous for match in self.matches.values())


def link(sheets: Sequence[Sheet], files: Files) -> None:
    """Fills in ``keys`` and ``files`` of each sheet whose rows fit some files. Raises Question.

    The surest columns go first, so that the other tables can be joined to theirs.
    """
    in_order = sorted(sheets, key=lambda sheet: not _has_file_names(sheet))
    # How many tables were linked when a table's columns were last tried.
    tried: dict[tuple[Sheet, object], int] = {}
    for candidates in (*[_file_columns, _other_columns] * 2, _study_columns, _patient_columns):
        for sheet in in_order:
            linked = [other for other in sheets if other.keys]
            if not sheet.keys and tried.get((sheet, candidates)) != len(linked):
                tried[sheet, candidates] = len(linked)
                if best := _best_link(sheet, candidates(sheet), files, linked):
                    _apply(sheet, best)


def _has_file_names(sheet: Sheet) -> bool:
    return any(PICTURE_SUFFIX.search(column.cells[0]) for column in sheet.columns)


def _file_columns(sheet: Sheet) -> list[Column]:
    return sheet.having(Role.IMAGE) or [
        column
        for column in sheet.having(Role.IGNORED)
        if not column.chosen
        and (
            (headed_as(column) is Role.IMAGE and column.key not in VAGUE_HEADINGS)
            or (column.share(PICTURE_SUFFIX.search) > 0.5 if "." in column.cells[0] else False)
        )
    ]


def _other_columns(sheet: Sheet) -> list[Column]:
    """Numbers fit numbered files by chance, so they need a heading or a place that says "id"."""
    if sheet.having(Role.IMAGE):
        return []
    tried, found = _file_columns(sheet), []
    for column in sheet.having(Role.IGNORED):
        if column.chosen or column in tried or headed_as(column) not in (None, Role.IMAGE):
            continue
        if column.share(lambda cell: values.number(cell) is not None) > 0.5:
            first = column.number == 1 and column.heading and "unnamed" not in column.key
            said = re.search(r"(id|no|nr|num|number|nummer)$", column.key)
            if not tried and (said or first or not any(sheet.table.headings)):
                found.append(column)
        elif column.number == 1 or column.share(is_class_name) <= 0.5:
            found.append(column)
    return found


def _study_columns(sheet: Sheet) -> list[Column]:
    return [] if _file_columns(sheet) else sheet.having(Role.STUDY)[:1]


def _patient_columns(sheet: Sheet) -> list[Column]:
    return [] if _file_columns(sheet) else sheet.having(Role.PATIENT)[:1]


def _best_link(
    sheet: Sheet, columns: list[Column], files: Files, linked: list[Sheet]
) -> _Link | None:
    ways = zip(*(_links(sheet, column, files, linked) for column in columns), strict=True)
    for links in ways:
        if found := [link for link in links if link and _is_credible(link, sheet, files)]:
            return _likeliest(found, sheet)
    return None


def _links(
    sheet: Sheet, column: Column, files: Files, linked: list[Sheet]
) -> Iterator[_Link | None]:
    """Each way in turn, so that a later one is tried only if no column fits in an earlier one."""
    beside = sheet.name.rpartition("/")[0]

    def tried(way: str, find: Callable[[str], Match], ids: list[str] = column.cells) -> _Link:
        matches = ((key, find(key)) for key in dict.fromkeys(ids) if key)
        return _Link([column], way, ids, {key: match for key, match in matches if match.paths})

    # A number may be another table's id for an image, and fit a file's name by chance.
    names_files = _has_file_names(sheet)
    yield None if names_files else _joined(sheet, column, linked)
    by_name = tried("name", lambda name: files.named(name, beside))
    if by_name.fitting < len(by_name.matches):  # Another column may have the folder.
        for other in sheet.columns:
            if other.role in (Role.STUDY, Role.PATIENT) or re.search("folder|dir", other.key):
                paths = list(map("{}/{}".format, other.cells, column.cells))
                longer = tried("name", lambda name: files.named(name, beside), paths)
                by_name = max(by_name, longer, key=lambda link: link.fitting)
    yield by_name
    if column.share(UID.fullmatch) > 0.5:
        yield tried("header", lambda uid: files.with_header("uid", uid))
    elif kind := "patient" if column.role is Role.PATIENT else _accession(column):
        yield tried("header", lambda cell: files.with_header(kind, values.identifier(cell)))
    else:
        yield None
    classes = column.role is not Role.IMAGE and column.share(is_class_name) > 0.5
    yield None if classes else tried("folder", lambda name: files.in_folder(name, beside))
    yield _joined(sheet, column, linked) if names_files else None


def _accession(column: Column) -> str:
    return "accession" if "accession" in column.key else ""


def _joined(sheet: Sheet, column: Column, linked: list[Sheet]) -> _Link | None:
    """Through the tables that have the same column. A study's number may hold per patient."""
    is_id = column.role is not Role.IGNORED or re.search(r"(id|name|no|nr)$", column.key)

    def twin(own: Column, other: Sheet) -> Column | None:
        alike = other.having(own.role) if own.role in (Role.STUDY, Role.PATIENT) else []
        twins = alike or [c for c in other.columns if c.key and c.key == own.key]
        return next((c for c in twins if c not in other.keys or other.way == "join"), None)

    partners = [other for other in linked if is_id and twin(column, other)]
    if not partners:
        return None
    own = [column]
    if column.role is Role.STUDY and all(other.having(Role.PATIENT) for other in partners):
        own = [*sheet.having(Role.PATIENT)[:1], column]
    found: dict[str, dict[str, None]] = defaultdict(dict)
    for other in partners:
        ids = _ids([twin(each, other) or other.having(each.role)[0] for each in own])
        for row, paths in other.files.items():
            found[ids[row]].update(dict.fromkeys(paths))
    ids = _ids(own)
    return _Link(own, "join", ids, {k: Match(list(found[k])) for k in found.keys() & ids if k})


def _ids(columns: list[Column]) -> list[str]:
    read = [{cell: values.identifier(cell) for cell in set(c.cells)} for c in columns]
    parts = [map(ids.__getitem__, c.cells) for ids, c in zip(read, columns, strict=True)]
    return ["/".join(row) if all(row) else "" for row in zip(*parts, strict=True)]


def _is_credible(link: _Link, sheet: Sheet, files: Files) -> bool:
    column = link.columns[-1]
    if not link.matches or column.role is Role.IMAGE:
        return bool(link.matches)
    if column.role is Role.PATIENT and link.way != "name":
        # Several rows of a patient are about different images, and do not say which.
        return not sheet.having(Role.STUDY) and max(column.values.values()) == 1
    if headed_as(column) is Role.IMAGE or column.number == 1 or link.way in ("join", "header"):
        return True
    return 2 * len(link.matches) >= min(len(column.values), len(files.paths))


def _likeliest(links: list[_Link], sheet: Sheet) -> _Link:
    def merit(link: _Link) -> tuple[bool, ...]:
        column = link.columns[-1]
        named = column.share(PICTURE_SUFFIX.search) > 0.5
        return 2 * link.fitting >= most, named, headed_as(column) is Role.IMAGE

    most = max(link.fitting for link in links)
    best = max(links, key=lambda link: (merit(link), link.fitting))
    rivals = [
        link.columns[-1]
        for link in links
        if (merit(link), link.fitting) == (merit(best), best.fitting)
        and (link is best or _paths(link) != _paths(best))
    ]
    if len(rivals) > 1 and all(column.heading for column in rivals):
        raise Question(
            f"{sheet.name}: The ids could be in column {' or '.join(map(str, rivals))}. "
            "Choose one with --id-column.",
            id_column=[(str(column.number), str(column)) for column in rivals],
        )
    return best


def _paths(link: _Link) -> list[Sequence[str]]:
    return [link.matches.get(key, NO_MATCH).paths for key in link.ids]


def _apply(sheet: Sheet, link: _Link) -> None:
    sheet.keys, sheet.way = link.columns, link.way
    if link.columns[-1].role is Role.IGNORED:
        link.columns[-1].role = Role.IMAGE
    # Beside the id "007", an id "7" means another image than 007.png.
    closest: dict[str, Closeness] = {}
    for paths, closeness, ambiguous in link.matches.values():
        if not ambiguous:
            fit = min(closeness, Closeness.OTHER_CASE)
            closest[paths[0]] = max(fit, closest.get(paths[0], fit))
    for row, (key, line) in enumerate(zip(link.ids, sheet.table.lines, strict=True)):
        paths, closeness, ambiguous = link.matches.get(key, NO_MATCH)
        if ambiguous:
            why = f"it fits {len(paths)} files, such as {paths[0]} and {paths[1]}."
        elif not paths or closeness < closest[paths[0]]:
            why = "no file has this id."
        else:
            sheet.files[row] = paths
            continue
        if key or any(column[row] for column in sheet.table.columns):
            sheet.unmatched.setdefault(key or f"(line {line})", f"Line {line}: {why}")
