"""Finds the file that an id in a label file means. Where several could be, it says so."""

import math
import posixpath
import re
import sqlite3
from collections.abc import Iterable
from enum import IntEnum
from itertools import groupby
from typing import NamedTuple

from retrieval.archive.label_files import image_key
from retrieval.archive.label_files.columns import PICTURE_SUFFIX
from retrieval.ingest.kinds import INNER_ARCHIVE
from retrieval.ingest.scratch import Database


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


def wrapping_folders(paths: Iterable[str]) -> list[str]:
    """The folders that all the files lie in."""
    shared = None
    for folder, _ in groupby(path.rpartition("/")[0] for path in paths):
        shared = folder if shared is None else posixpath.commonpath([shared, folder])
        if not shared:
            break
    return shared.split("/") if shared else []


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
