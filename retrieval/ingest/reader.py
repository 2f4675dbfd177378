"""The second pass over a source: decodes its images on all cores, a bounded window at a time."""

import hashlib
from collections import deque
from collections.abc import Generator, Iterable, Iterator, MutableMapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import closing
from dataclasses import dataclass
from typing import TypeVar

from features.imaging import UnwantedImage
from features.intake import Described
from features.parallel import cores
from retrieval.archive.images import release, stage, unsaved_image
from retrieval.archive.models import Collection, Image
from retrieval.ingest.models import Outcome
from retrieval.ingest.options import ImportOptions
from retrieval.ingest.sources.listing import members
from retrieval.ingest.sources.members import UnreadableMember
from retrieval.ingest.tables.cases import Case
from retrieval.pipeline.intake import Intake

#: A batch is one transaction, and so must be quick to write.
BATCH = {"files": 60, "size": 8 << 20}
#: A chunk is one call to a decoder, which stands idle between calls.
CHUNK = {"files": 12, "size": 2 << 20}
#: For each decoder, this many chunks are started before a batch is written.
AHEAD = 6


@dataclass
class Item:
    """A file to import. Once read, it has failed, is ``described``, or has a known checksum."""

    path: str
    planned: Case
    data: bytes = b""
    checksum: str = ""
    described: Described | None = None
    image: Image | None = None
    failure: tuple[Outcome, str] | None = None

    #: It belongs to a dry run, so none of its files is stored.
    dry: bool = False

    def stage(self) -> None:
        """Makes a described item's unsaved row, and stores its files unless they are there."""
        if not self.described:
            return
        radiograph, thumbnail, _ = self.described
        if self.dry:
            self.image = unsaved_image(radiograph, self.path, self.checksum)
        else:
            self.image = stage(radiograph, self.path, self.data, self.checksum, thumbnail)


T = TypeVar("T", bound=Item)
#: The errors for which a file counts as skipped, and not as failed.
Skipped = tuple[type[Exception], ...]


def describe(items: Sequence[Item], intake: Intake, skipped: Skipped = (UnwantedImage,)) -> None:
    if not items:
        return
    for item, found in zip(items, intake.describe([item.data for item in items]), strict=True):
        if isinstance(found, Described):
            item.described = found
            item.stage()
        else:
            outcome = Outcome.SKIPPED if isinstance(found, skipped) else Outcome.FAILED
            item.failure = outcome, str(found)


def read_batches(
    options: ImportOptions, files: MutableMapping[str, Case], intake: Intake, dry: bool = False
) -> Generator[list[Item], None, None]:
    """Every one of ``files``, in the source's order, so that of two copies the first is kept."""
    return describe_batches(_source_items(options, files, dry), intake, (UnwantedImage,))


def describe_batches(
    items: Generator[T, None, None], intake: Intake, skipped: Skipped, size: int = 0
) -> Generator[list[T], None, None]:
    """Decodes the items ahead of the caller, who must write each batch before taking the next.

    If the caller stops early, the files of the batches that were not written are removed.
    ``size`` replaces the usual number of bytes at which a batch ends.
    """
    files, size = BATCH["files"], size or BATCH["size"]
    # The chunks that are being decoded or are not yet written, each with its call.
    window: deque[tuple[list[T], Future[None]]] = deque()
    # There are two threads for each decoder, so that none is idle while a thread stores a file.
    threads = ThreadPoolExecutor(2 * cores(), "import")

    def batches(ahead: int) -> Iterator[list[T]]:
        """The first ones of the window, while so many chunks follow them."""
        while window:
            count = _chunks_in_batch([chunk for chunk, _ in window], files, size)
            if len(window) - count < ahead:
                return
            first = list(window)[:count]
            for _, call in reversed(first):
                call.result()
            yield [item for chunk, _ in first for item in chunk]
            for _ in first:
                window.popleft()

    try:
        with closing(items):
            for chunk in _groups(items, min(CHUNK["files"], files), CHUNK["size"]):
                unknown = _unknown(chunk, intake)
                window.append((chunk, threads.submit(describe, unknown, intake, skipped)))
                yield from batches(AHEAD * cores())
        yield from batches(0)
    finally:
        threads.shutdown(cancel_futures=True)
        unwritten = [item for chunk, _ in window for item in chunk if not item.dry]
        if staged := [item.image for item in unwritten if item.image]:
            release(staged)


def _chunks_in_batch(chunks: Sequence[Sequence[Item]], files: int, size: int) -> int:
    """A batch ends with the chunk that gives it that many files or bytes."""
    for count, chunk in enumerate(chunks, 1):
        files, size = files - len(chunk), size - sum(len(item.data) for item in chunk)
        if files <= 0 or size <= 0:
            return count
    return len(chunks)


def _source_items(
    options: ImportOptions, files: MutableMapping[str, Case], dry: bool
) -> Generator[Item, None, None]:
    """Reads the bytes of ``files``, and takes each out of that mapping."""
    with closing(members(options)) as source:
        for member in source:
            if (planned := files.pop(member.path, None)) is None:
                continue
            try:
                data = member.read()
            except UnreadableMember as error:
                yield Item(member.path, planned, failure=(Outcome.FAILED, str(error)))
            else:
                yield Item(member.path, planned, data, hashlib.sha256(data).hexdigest(), dry=dry)
    for path, planned in files.items():
        yield Item(path, planned, failure=(Outcome.FAILED, "The file is no longer there."))


def _groups(items: Iterable[T], files: int, size: int) -> Iterator[list[T]]:
    """A group ends when it has that many files or bytes."""
    group, held = [], 0
    for item in items:
        group.append(item)
        held += len(item.data)
        if len(group) == files or held >= size:
            yield group
            group, held = [], 0
    if group:
        yield group


def stored_copies(batch: Sequence[Item], collection: Collection) -> dict[str, Image]:
    """The collection's images that have these files' checksums."""
    # Filtered here, because the database would rather scan the collection than look up checksums.
    images = Image.objects.filter(checksum__in=[item.checksum for item in batch])
    return {image.checksum: image for image in images if image.collection_id == collection.pk}


def _unknown(batch: Sequence[Item], intake: Intake) -> list[Item]:
    known = stored_copies(batch, intake.collection)
    return [item for item in batch if not item.failure and item.checksum not in known]
