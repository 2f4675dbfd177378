"""Takes a deleted patient's name out of the imports that brought them.

An entry goes with its image. But a damaged or skipped file has no image, and its path may name the
patient too. It is recognised by a word of the deleted images' paths that no other image's has.
"""

import posixpath
import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import replace

from retrieval.archive.identity import LOOKUPS, pseudonym
from retrieval.core.batching import chunks
from retrieval.core.sql import id_list, select
from retrieval.ingest.models import Entry, Import, Stage

NAMELESS = "(deleted)"


def paths_by_import(images: Iterable[int]) -> dict[int, set[str]]:
    """The paths under which each import has seen these images."""
    paths = defaultdict(set)
    sql = f"SELECT record_id, path FROM ingest_entry WHERE image_id IN {id_list(images)}"
    for record, path in select(sql):
        paths[record].add(path)
    return paths


def forget_names(images: Sequence[int]) -> None:
    """Call it inside the transaction that deletes these images for good."""
    paths = paths_by_import(images)
    for record in Import.objects.filter(pk__in=paths):
        if not record.options.from_pacs:  # Files from a PACS are named by their checksums.
            _forget(record, paths[record.pk], set(images))


def without_erased(record: Import, entries: list[Entry]) -> list[Entry]:
    """For an import that goes on after a deletion, and lists or reads the same files again."""
    record.refresh_from_db(fields=["erased_words"])
    if not record.erased_words:
        return entries
    _clean_preview(record)
    return [entry for entry in entries if entry.image_id or not _is_erased(record, entry.path)]


def _forget(record: Import, paths: set[str], deleted: set[int]) -> None:
    kept = record.entries.filter(image__deleted=False)
    if record.stage == Stage.STARTED or record.entries.filter(image=None).exists():
        words = set().union(*map(_words, paths))
        for image, path in kept.values_list("image", "path").iterator():
            if image not in deleted:
                words -= _words(path)
        record.store(erased_words=sorted({*record.erased_words, *map(pseudonym, words)}))
        others = record.entries.filter(image=None).values_list("pk", "path")
        for some in chunks([pk for pk, path in others if _is_erased(record, path)], LOOKUPS):
            Entry.objects.filter(pk__in=some).delete()
        _clean_preview(record)
    # A disc or a ZIP of one patient is often named after them.
    left = kept.values_list("image", flat=True).iterator()
    if record.stage != Stage.STARTED and deleted.issuperset(left):
        record.options = replace(
            record.options, source=NAMELESS, labels=[], outlines=[], ignore_table=[]
        )
        record.entries.filter(image=None).delete()
        preview = record.preview | {"examples": {}, "label_files": [], "tables": [], "notices": []}
        record.store(name=NAMELESS, chosen=record.chosen, preview=preview)


def _clean_preview(record: Import) -> None:
    examples = record.preview.get("examples", {})
    kept = {
        kind: [example for example in some if not _is_erased(record, example["name"])]
        for kind, some in examples.items()
    }
    if kept != examples:
        record.store(preview=record.preview | {"examples": kept})


def _is_erased(record: Import, path: str) -> bool:
    return not set(record.erased_words).isdisjoint(map(pseudonym, _words(path)))


def _words(path: str) -> set[str]:
    """Each folder with its parents, and the runs of three or more letters or digits."""
    stem = posixpath.splitext(path.casefold())[0]
    folders: Iterable[str] = (stem[: slash.end()] for slash in re.finditer("/", stem))
    return {*folders, *re.findall(r"[^\W_]{3,}", stem)}
