"""Finds the file that an id in a label file means. Where several could be, it says so."""

import posixpath
import re
from collections import defaultdict
from collections.abc import Sequence
from enum import IntEnum
from typing import NamedTuple

from retrieval.archive.label_files import image_key
from retrieval.archive.label_files.columns import PICTURE_SUFFIX
from retrieval.ingest.kinds import INNER_ARCHIVE


class Closeness(IntEnum):
    SAME_NUMBER = 0  # "7" and "7.0" for 007.png
    OTHER_EXTENSION = 1  # "a.dcm" for its export a.png
    OTHER_CASE = 2
    EXACT = 3  # with or without the extension


class Match(NamedTuple):
    paths: list[str]
    closeness: Closeness = Closeness.EXACT


class Matcher:
    def __init__(self, paths: Sequence[str]) -> None:
        self._named: dict[str, list[str]] = defaultdict(list)
        self._tails: dict[str, dict[str, list[str]]] = {}
        self._wrapper = len(wrapping_folders(paths))
        for path in paths:
            for key in {image_key(path), image_key(_stem(path))}:
                self._named[key].append(path)

    def is_image(self, image: str) -> bool:
        return image_key(image) in self._named

    def match(self, image: str, beside: str = "") -> Match:
        """The files that fit best. ``beside`` is the label file's folder, which settles a tie."""
        paths = self._in_the_same_folders(image)
        if len(paths) > 1:
            here = _folders(f"{beside}/{image}")
            below = self._by_tail(image_key(image)).get("".join(f"{part}/" for part in here), [])
            paths = below or [path for path in paths if path.startswith(f"{beside}/")] or paths
        name = re.split(r"[/\\]", image)[-1]
        closeness = [_closeness(name, path.rpartition("/")[2]) for path in paths]
        best = max(closeness, default=Closeness.EXACT)
        return Match([path for path, c in zip(paths, closeness, strict=True) if c == best], best)

    def _in_the_same_folders(self, image: str) -> list[str]:
        """An id may start with folders that the archive lacks, but "a/1" never means "b/1"."""
        key, tail = image_key(image), ""
        paths = self._named.get(key, [])
        for shared, folder in enumerate(reversed(_folders(image))):
            tail = f"{folder}/{tail}"
            if not (closer := self._by_tail(key).get(tail)):
                return [path for path in paths if path.count("/") - self._wrapper <= shared]
            paths = closer
        return paths

    def _by_tail(self, key: str) -> dict[str, list[str]]:
        """Files of one name by their last folders, as an export may hold IM0001 in every one."""
        if key in self._tails:
            return self._tails[key]
        paths, tails = self._named.get(key, []), defaultdict(list)
        for path in paths:
            tail = ""
            for folder in reversed(_folders(path)):
                tail = f"{folder}/{tail}"
                tails[tail].append(path)
        if len(paths) > 1:
            self._tails[key] = tails
        return tails


def wrapping_folders(paths: Sequence[str]) -> list[str]:
    """The folders that all the files lie in."""
    shared = posixpath.commonpath({posixpath.dirname(path) for path in paths} or [""])
    return shared.split("/") if shared else []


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
