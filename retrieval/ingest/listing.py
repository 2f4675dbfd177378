"""The first pass over a source: which files it has, without reading its images."""

import posixpath
import re
from collections.abc import Callable, Generator
from dataclasses import dataclass, field
from itertools import chain
from pathlib import Path
from typing import NamedTuple

from django.conf import settings

from retrieval.ingest.kinds import (
    HEAD_BYTES,
    INNER_ARCHIVE,
    Kind,
    is_misnamed_image,
    is_plain_picture,
    kind_of,
)
from retrieval.ingest.models import Outcome
from retrieval.ingest.options import Options
from retrieval.ingest.scratch import Pile, Shelf
from retrieval.ingest.sources import Limits, Member, UnreadableMember, walk

NAMED_LIKE_LABELS = re.compile(r"(label|truth|annotation)[^/]*$", re.IGNORECASE)
#: Some archives hold a text file per image, none of which is a label file.
MOST_TABLES = 50


class Finding(NamedTuple):
    path: str
    outcome: Outcome
    note: str


@dataclass
class Listing:
    #: Whether each is a plain picture, and so not DICOM; and a hash of its size and first bytes.
    images: Shelf[tuple[bool, int]] = field(default_factory=Shelf)
    #: The content of the files that may hold labels.
    tables: dict[str, bytes] = field(default_factory=dict)
    findings: Pile[Finding] = field(default_factory=Pile)

    def mark(self, path: str) -> int | None:
        """What copies of a file share."""
        if path in self.tables:
            return hash(self.tables[path])
        return image[1] if (image := self.images.get(path)) else None


def members(options: Options) -> Generator[Member, None, None]:
    limits = Limits(
        settings.IRMA_MAX_ARCHIVE_MEMBERS,
        settings.IRMA_MAX_EXPANSION,
        settings.IRMA_MAX_UPLOAD_BYTES,
    )
    return walk(Path(options.source), limits)


def list_source(options: Options, progress: Callable[[int], None]) -> Listing:
    """Raises SourceError."""
    listing, room = Listing(), settings.IRMA_MAX_UPLOAD_BYTES
    for count, member in enumerate(members(options)):
        progress(count)
        kind = Kind.TABLE if member.path == options.labels else kind_of(member.path)
        wanted = member.path == options.labels or NAMED_LIKE_LABELS.search(member.path)
        is_table = kind is Kind.TABLE and bool(wanted or len(listing.tables) < MOST_TABLES)
        if kind is Kind.JUNK:
            continue
        try:
            if member.problem and (is_table or kind in (Kind.IMAGE, Kind.ARCHIVE)):
                raise UnreadableMember(member.problem)
            if is_table and member.size > room:
                raise UnreadableMember("The tables are too large (IRMA_MAX_UPLOAD_BYTES).")
            data = member.read() if is_table else _head(member)
            if kind is Kind.IMAGE or is_misnamed_image(data):
                _add_image(listing, member, data[:HEAD_BYTES])
            elif is_table:
                listing.tables[member.path] = data
                room -= member.size
            else:
                listing.findings.append(Finding(member.path, Outcome.IGNORED, "It is no image."))
        except UnreadableMember as error:
            listing.findings.append(Finding(member.path, Outcome.FAILED, str(error)))
    _ignore_unpacked(listing)
    return listing


def _ignore_unpacked(listing: Listing) -> None:
    """An archive often stays beside its own files, and then every id would fit two."""
    unpacked = Pile[str]()
    for path in chain(listing.images, listing.tables):
        if found := INNER_ARCHIVE.search(path):
            name, rest = path[: found.start()], path[found.end() + 1 :]
            beside = posixpath.join(posixpath.dirname(name), rest)
            if listing.mark(path) in map(listing.mark, [f"{name}/{rest}", beside]):
                unpacked.append(path)
    for path in unpacked:
        listing.images.pop(path, None)
        listing.tables.pop(path, None)
        note = "It has been unpacked beside its archive, and is read there."
        listing.findings.append(Finding(path, Outcome.IGNORED, note))


def _head(member: Member) -> bytes:
    try:
        return member.read(HEAD_BYTES)
    except UnreadableMember:  # An image fails when its turn comes.
        return b""


def _add_image(listing: Listing, member: Member, head: bytes) -> None:
    if not listing.images.add(member.path, (is_plain_picture(head), hash((member.size, head)))):
        raise UnreadableMember("An earlier file in the archive has the same path.")
