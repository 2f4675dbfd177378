"""The first pass over a source: which files it has, without reading its images."""

import posixpath
import re
from collections import Counter
from collections.abc import Callable, Generator
from dataclasses import dataclass, field
from itertools import chain
from pathlib import Path, PurePosixPath
from typing import NamedTuple

from django.conf import settings

from features.imaging.reading import is_dicom
from retrieval.core.disk import DiskDict, DiskList
from retrieval.ingest.models import Outcome
from retrieval.ingest.options import ImportOptions
from retrieval.ingest.sources.kinds import (
    HEAD_BYTES,
    INNER_ARCHIVE,
    Discs,
    Kind,
    is_misnamed_image,
    is_plain_picture,
    kind_of,
)
from retrieval.ingest.sources.members import Limits, Member, UnreadableMember, walk
from retrieval.ingest.tables.roles import is_named_like_labels

#: Some archives hold a text file for each image, so only a folder's first few are tried as tables.
MOST_TABLES, MOST_TEXTS_IN_A_FOLDER = 200, 10
COCO_KEY = re.compile(rb'"(images|annotations|categories|licenses|info)"\s*:')


class ImportIssue(NamedTuple):
    path: str
    outcome: Outcome
    note: str


@dataclass
class Listing:
    #: Whether each is a plain picture, and so not DICOM; and a hash of its size and first bytes.
    images: DiskDict[tuple[bool, int]] = field(default_factory=DiskDict)
    #: The content of the files that may hold labels.
    tables: dict[str, bytes] = field(default_factory=dict)
    issues: DiskList[ImportIssue] = field(default_factory=DiskList)

    def mark(self, path: str) -> int | None:
        """What copies of a file share."""
        if path in self.tables:
            return hash(self.tables[path])
        return image[1] if (image := self.images.get(path)) else None


def members(options: ImportOptions) -> Generator[Member, None, None]:
    limits = Limits(
        settings.IRMA_MAX_ARCHIVE_MEMBERS,
        settings.IRMA_MAX_EXPANSION,
        settings.IRMA_MAX_UPLOAD_BYTES,
    )
    return walk(Path(options.source), limits)


def list_source(options: ImportOptions, progress: Callable[[int], None]) -> Listing:
    """Raises SourceError."""
    listing, room = Listing(), settings.IRMA_MAX_UPLOAD_BYTES
    discs, not_dicom = Discs(), DiskList[str]()
    given, texts = {*options.labels, *options.outlines}, Counter[str]()
    for count, member in enumerate(members(options)):
        progress(count)
        discs.note(member.path)
        kind = Kind.TABLE if member.path in given else kind_of(member.path)
        if kind is Kind.JUNK:
            continue
        folder, suffix = posixpath.dirname(member.path), member.path.lower().rpartition(".")[2]
        is_table = kind is Kind.TABLE or (suffix == "json" and member.size <= room)
        if is_table and member.path not in given and not is_named_like_labels(member.path):
            texts[folder] += suffix in ("txt", "json")
            crowded = suffix in ("txt", "json") and (
                texts[folder] > MOST_TEXTS_IN_A_FOLDER or len(listing.tables) > MOST_TABLES / 2
            )
            is_table = len(listing.tables) < MOST_TABLES and not crowded
        try:
            if member.problem and (is_table or kind in (Kind.IMAGE, Kind.ARCHIVE)):
                raise UnreadableMember(member.problem)
            if is_table and member.size > room:
                raise UnreadableMember("The tables are too large (IRMA_MAX_UPLOAD_BYTES).")
            data = member.read() if is_table else _head(member)
            if kind is Kind.IMAGE or is_misnamed_image(data):
                _add_image(listing, member, data[:HEAD_BYTES])
                if not is_plain_picture(data) and not is_dicom(data):
                    not_dicom.append(member.path)
            elif is_table and (kind is Kind.TABLE or COCO_KEY.search(data[:HEAD_BYTES])):
                listing.tables[member.path] = data
                room -= member.size
            else:
                listing.issues.append(ImportIssue(member.path, Outcome.IGNORED, "It is no image."))
        except UnreadableMember as error:
            listing.issues.append(ImportIssue(member.path, Outcome.FAILED, str(error)))
    _ignore_unpacked(listing)
    if folders := discs.folders():
        _ignore_extras(listing, folders, set(not_dicom), given)
    return listing


def _ignore_extras(
    listing: Listing, discs: set[PurePosixPath], not_dicom: set[str], given: set[str]
) -> None:
    """A disc's radiographs are its DICOM files. What lies beside one may be a damaged one."""
    studies = {
        PurePosixPath(path).parent
        for path, (plain, _) in listing.images.pairs()
        if not plain and path not in not_dicom
    }
    discs = discs & {above for folder in studies for above in (folder, *folder.parents)}
    extras = DiskList(
        path
        for path, (plain, _) in listing.images.pairs()
        if plain or PurePosixPath(path).parent not in studies
    )
    extras.extend(
        path
        for path in listing.tables
        if path.lower().endswith(".txt") and path not in given and not is_named_like_labels(path)
    )
    for path in extras:
        if discs.intersection(PurePosixPath(path).parents):
            _ignore(listing, path, "It belongs to the viewer or the previews of a patient's disc.")


def _ignore_unpacked(listing: Listing) -> None:
    """An archive often stays beside its own files, and then every id would fit two."""
    unpacked = DiskList[str]()
    for path in chain(listing.images, listing.tables):
        if found := INNER_ARCHIVE.search(path):
            name, rest = path[: found.start()], path[found.end() + 1 :]
            beside = posixpath.join(posixpath.dirname(name), rest)
            if listing.mark(path) in map(listing.mark, [f"{name}/{rest}", beside]):
                unpacked.append(path)
    for path in unpacked:
        _ignore(listing, path, "It has been unpacked beside its archive, and is read there.")


def _ignore(listing: Listing, path: str, note: str) -> None:
    listing.images.pop(path, None)
    listing.tables.pop(path, None)
    listing.issues.append(ImportIssue(path, Outcome.IGNORED, note))


def _head(member: Member) -> bytes:
    try:
        return member.read(HEAD_BYTES)
    except UnreadableMember:  # An image fails when its turn comes.
        return b""


def _add_image(listing: Listing, member: Member, head: bytes) -> None:
    if not listing.images.add(member.path, (is_plain_picture(head), hash((member.size, head)))):
        raise UnreadableMember("An earlier file in the archive has the same path.")
