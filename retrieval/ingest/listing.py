"""The first pass over a source: which files it has, without reading its images."""

import posixpath
import re
from collections.abc import Callable, Generator
from dataclasses import dataclass, field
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
    #: Whether each image is a plain picture, and so not DICOM.
    images: dict[str, bool] = field(default_factory=dict)
    #: The content of the files that may hold labels.
    tables: dict[str, bytes] = field(default_factory=dict)
    findings: list[Finding] = field(default_factory=list)
    #: A hash of each image's size and first bytes, and of each table.
    marks: dict[str, int] = field(default_factory=dict)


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
                listing.tables[member.path], listing.marks[member.path] = data, hash(data)
                room -= member.size
            else:
                listing.findings.append(Finding(member.path, Outcome.IGNORED, "It is no image."))
        except UnreadableMember as error:
            listing.findings.append(Finding(member.path, Outcome.FAILED, str(error)))
    _ignore_unpacked(listing)
    return listing


def _ignore_unpacked(listing: Listing) -> None:
    """An archive often stays beside its own files, and then every id would fit two."""
    for path, mark in listing.marks.items():
        if found := INNER_ARCHIVE.search(path):
            name, rest = path[: found.start()], path[found.end() + 1 :]
            beside = posixpath.join(posixpath.dirname(name), rest)
            if mark in (listing.marks.get(f"{name}/{rest}"), listing.marks.get(beside)):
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
    if member.path in listing.images:
        raise UnreadableMember("An earlier file in the archive has the same path.")
    listing.images[member.path] = is_plain_picture(head)
    listing.marks[member.path] = hash((member.size, head))
