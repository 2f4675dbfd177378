"""Finds an import's label files, and the image that each of their ids means."""

import math
import re
import sqlite3
from collections.abc import Iterable, Iterator
from enum import IntEnum
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from retrieval.archive.label_files import (
    AmbiguousColumns,
    LabelFile,
    LabelFileError,
    image_key,
    read_labels,
)
from retrieval.archive.label_files.columns import PICTURE_SUFFIX
from retrieval.archive.label_files.table import read_tables
from retrieval.core.disk import Database, DiskDict, DiskList
from retrieval.ingest.class_folders import is_class_name
from retrieval.ingest.options import ImportOptions, Refused
from retrieval.ingest.sources.kinds import INNER_ARCHIVE, wrapping_folders
from retrieval.ingest.sources.listing import NAMED_LIKE_LABELS


class Closeness(IntEnum):
    SAME_NUMBER = 0  # "7" and "7.0" for 007.png
    OTHER_EXTENSION = 1  # "a.dcm" for its export a.png
    OTHER_CASE = 2
    EXACT = 3  # with or without the extension


class Match(NamedTuple):
    paths: list[str]
    closeness: Closeness = Closeness.EXACT


class Matcher:
    """Finds files by name and last folders, as an export may hold IM0001 in every folder."""

    def __init__(self, paths: Iterable[str]) -> None:
        """``paths`` is read twice."""
        wrapper = len(wrapping_folders(paths))
        self._files = Database(
            "CREATE TABLE files (key, tail, at, depth, path, PRIMARY KEY (key, tail, at)) "
            "WITHOUT ROWID"
        )
        rows = (
            (key, _tail(_folders(path)), at, path.count("/") - wrapper, path)
            for at, path in enumerate(paths)
            for key in {image_key(path), image_key(_stem(path))}
        )
        self._files.executemany("INSERT INTO files VALUES (?, ?, ?, ?, ?)", rows)

    def is_image(self, image: str) -> bool:
        return self._select(image_key(image), []).fetchone() is not None

    def match(self, image: str, beside: str = "") -> Match:
        """The files that fit best. ``beside`` is the label file's folder, which settles a tie."""
        paths = self._in_the_same_folders(image)
        if len(paths) > 1:
            here = _folders(f"{beside}/{image}")
            below = self._paths(image_key(image), here) if here else []
            paths = below or [path for path in paths if path.startswith(f"{beside}/")] or paths
        name = re.split(r"[/\\]", image)[-1]
        closeness = [_closeness(name, path.rpartition("/")[2]) for path in paths]
        best = max(closeness, default=Closeness.EXACT)
        return Match([path for path, c in zip(paths, closeness, strict=True) if c == best], best)

    def _in_the_same_folders(self, image: str) -> list[str]:
        """An id may start with folders that the archive lacks, but "a/1" never means "b/1"."""
        key, folders = image_key(image), _folders(image)
        for shared in range(len(folders)):
            if not self._select(key, folders[-shared - 1 :]).fetchone():
                return self._paths(key, folders[len(folders) - shared :], deepest=shared)
        return self._paths(key, folders)

    def _paths(self, key: str, folders: list[str], deepest: float = math.inf) -> list[str]:
        return [path for _, path in sorted(self._select(key, folders, deepest))]

    def _select(self, key: str, folders: list[str], deepest: float = math.inf) -> sqlite3.Cursor:
        """The files of that name whose last folders are these."""
        tail = _tail(folders)
        return self._files.execute(
            "SELECT at, path FROM files WHERE key = ? AND tail >= ? AND tail < ? AND depth <= ?",
            (key, tail, f"{tail[:-1]}0", deepest),  # "0" is the character after "/".
        )


def _tail(folders: list[str]) -> str:
    """From the inside out, so that files with the same last folders sort together."""
    return "/".join(["", *reversed(folders), ""])


def _folders(path: str) -> list[str]:
    """An inner archive counts as the folder that it would unpack to."""
    parts = INNER_ARCHIVE.sub("", path.casefold().replace("\\", "/")).split("/")
    return [part for part in parts[:-1] if part not in ("", ".", "..")]


def _stem(path: str) -> str:
    """A UID's last number is no extension."""
    return re.sub(r"\.[A-Za-z]\w{0,4}$", "", path)


def _closeness(image: str, name: str) -> Closeness:
    if image in (name, _stem(name)):
        return Closeness.EXACT
    image, name = image.casefold(), name.casefold()
    if image in (name, _stem(name)):
        return Closeness.OTHER_CASE
    if PICTURE_SUFFIX.sub("", image) in (name, _stem(name)):
        return Closeness.OTHER_EXTENSION
    return Closeness.SAME_NUMBER


def label_files(
    options: ImportOptions, tables: dict[str, bytes], matcher: Matcher
) -> dict[str, LabelFile]:
    """By path inside the source; a file from outside it has the path "". Raises Refused."""
    if Path(options.labels).is_absolute():
        return {"": _read("The label file", Path(options.labels), options, matcher)}
    if options.labels:
        if options.labels not in tables:
            raise Refused(f"There is no label file {options.labels}.")
        return {options.labels: _read(options.labels, tables[options.labels], options, matcher)}
    if options.folder_labels:
        return {}
    named = {path: data for path, data in tables.items() if NAMED_LIKE_LABELS.search(path)}
    about_images = {path: data for path, data in tables.items() if _names_images(data, matcher)}
    files = (
        {path: _read(path, named[path], options, matcher) for path in named if path in about_images}
        or dict(_plausible(about_images, options, matcher))
        # If none of its ids fits, that is for the report.
        or dict(_plausible(named, options, matcher))
    )
    _check_disjoint(files, matcher)
    return files


def _read(name: str, source: Path | bytes, options: ImportOptions, matcher: Matcher) -> LabelFile:
    try:
        return read_labels(
            source,
            options.id_column,
            options.label_column,
            is_image=matcher.is_image,
            finding_columns=options.finding_columns,
            note_columns=options.note_columns,
            keep=DiskList,
        )
    except AmbiguousColumns as error:
        choices = [(str(column.number), str(column)) for column in error.columns]
        raise Refused(f"{name}: {error}", **{f"{error.role}_column": choices}) from error
    except LabelFileError as error:
        raise Refused(f"{name}: {error}") from error


def _names_images(data: bytes, matcher: Matcher) -> bool:
    try:
        tables = read_tables(data, DiskList)
        rows = (row for table in tables for row in table.rows if len(row.cells) > 1)
        return any(matcher.is_image(cell) for row in rows for cell in row.cells)
    except LabelFileError:
        return True  # Reading it will say what is wrong.


def _plausible(
    tables: dict[str, bytes], options: ImportOptions, matcher: Matcher
) -> Iterator[tuple[str, LabelFile]]:
    """Any other table may list the patients, so it has to look like a label file."""
    for path, data in tables.items():
        try:
            file = _read(path, data, options, matcher)
        except Refused as error:
            if error.choices:
                raise
            continue
        labels = [label for row in islice(file.rows, 1000) for label in row.labels]
        headed = file.label_column is not None and file.label_column.headed_as_labels
        if options.label_column or headed or 2 * sum(map(is_class_name, labels)) > len(labels):
            yield path, file


def _check_disjoint(files: dict[str, LabelFile], matcher: Matcher) -> None:
    """train.csv and test.csv add up, but two files about the same images are two opinions."""
    if len(files) < 2:
        return
    labelled_by = DiskDict[str]()
    for name, file in files.items():
        for row in file.rows:
            paths = matcher.match(row.image, name.rpartition("/")[0]).paths
            if len(paths) == 1 and (other := labelled_by.setdefault(paths[0], name)) != name:
                raise Refused(
                    f"Both {other} and {name} label the same images. Choose one with --labels.",
                    label_file=[(path, path) for path in files],
                )
