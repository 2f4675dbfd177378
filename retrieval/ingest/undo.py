"""Undoes an import: each image becomes what the other imports alone would have made it."""

from collections import defaultdict

from django.db import transaction

from retrieval.archive.changes import changing
from retrieval.archive.images import mark_deleted, purge_deleted
from retrieval.archive.models import Category, Collection, Image
from retrieval.core.batching import write_batches
from retrieval.ingest.facts import Facts, change_facts, facts_of
from retrieval.ingest.models import Entry, Import, Stage
from retrieval.ingest.options import Refused
from retrieval.ingest.services import remove_uploads
from retrieval.ingest.signals import removes_files
from retrieval.jobs import runner
from retrieval.jobs.models import Job
from retrieval.jobs.runner import Run

BATCH = 25
QUESTION = (
    "Remove the images that only this import brought, and restore the labels that it replaced?"
)
ONLY_COPY = (
    "This watched folder removes the files that it has imported, so the archive may hold the only "
    "copy of these images. Undoing the import destroys that copy for good."
)


def holds_only_copy(record: Import) -> bool:
    answers = removes_files.send(Import, source=record.options.source)
    return record.options.from_pacs and any(answer for _, answer in answers)


def question(record: Import) -> str:
    """What to ask before undoing it."""
    return f"{ONLY_COPY} {QUESTION}" if holds_only_copy(record) else QUESTION


@transaction.atomic
def undo(record: Import) -> Job:
    """Queues the undoing, or gives the job that is already doing it. Raises Refused."""
    record.refresh_from_db(from_queryset=Import.objects.select_for_update())
    if record.job and record.stage in (Stage.UNDOING, Stage.UNDONE):
        return runner.resume(record.job)
    if record.running:
        raise Refused("The import is still running. Cancel it first.")
    if record.collection is None:
        raise Refused("The import never began, so there is nothing to undo.")
    job = runner.submit(
        "undo-import",
        {"record": record.pk},
        title=f"Undoing an import into {record.collection}",
        owner=record.owner,
        collection=record.collection,
        link=record.get_absolute_url(),
    )
    record.store(job=job, stage=Stage.UNDOING)
    return job


def take_back(run: Run, record: Import, collection: Collection) -> int:
    """Does the undoing. Returns how many images were removed, over all attempts."""
    remove_uploads(record)
    images = sorted(set(record.entries.exclude(image=None).values_list("image", flat=True)))
    removed = run.checkpoint.get("removed", 0)
    for index, ids in enumerate(write_batches(images, BATCH)):
        run.report(index * BATCH, len(images), "Removing images", {"removed": removed})
        removed += _undo_images(record, collection, ids)
    _drop_empty_categories(collection)
    record.store(stage=Stage.UNDONE)
    return int(removed)


def _undo_images(record: Import, collection: Collection, ids: list[int]) -> int:
    with changing(collection):
        history = defaultdict(list)
        entries = Entry.objects.filter(image__in=ids, image__deleted=False).order_by("pk")
        for entry in entries.prefetch_related("record"):
            history[entry.image_id].append(entry)
        leaving = [pk for pk in ids if history[pk] and not _stays(record, history[pk])]
        old = facts_of(Image.objects.filter(pk__in=set(ids) - set(leaving)))
        new = {pk: _replayed(record, history[pk], facts) for pk, facts in old.items()}
        change_facts(collection, old, new, record.owner)
        record.entries.filter(image__in=list(old)).update(image=None, owns=False)
        marked = mark_deleted(collection, leaving)
    purge_deleted(marked)
    return len(marked)


def _stays(record: Import, history: list[Entry]) -> bool:
    """Whether the image stays. If another import brought it too, that one now owns it."""
    if not any(entry.owns and entry.record_id == record.pk for entry in history):
        return True
    heir = next((entry for entry in history if entry.record_id != record.pk), None)
    return heir is not None and bool(Entry.objects.filter(pk=heir.pk).update(owns=True))


def _replayed(record: Import, history: list[Entry], current: Facts) -> Facts:
    """The image's facts without this import. What a person has changed since then stands."""
    first = next(at for at, entry in enumerate(history) if entry.record_id == record.pk)
    with_it = without = Facts.restored(history[first].before)
    for entry in history[first:]:
        if not (before := Facts.restored(entry.before)).same_as(with_it):
            with_it = without = before
        brought, update = Facts.restored(entry.brought), entry.record.options.update_labels
        with_it = with_it.merged(brought, update)[0]
        if entry.record_id != record.pk:
            Entry.objects.filter(pk=entry.pk).update(before=without)
            without = without.merged(brought, update)[0]
    details = dict(current.details)
    for key, value in with_it.details.items():
        if details.get(key) == value:
            details[key] = without.details.get(key, "")
    facts = without if current.same_as(with_it) and not current.same_as(without) else current
    return facts._replace(details={key: value for key, value in details.items() if value})


def _drop_empty_categories(collection: Collection) -> None:
    """A folder's name that should never have been a category goes with its images."""
    empty = Category.objects.filter(collection=collection, labels=None, children=None)
    empty = empty.filter(meaning=None, terms=None)
    while ids := list(empty.values_list("pk", flat=True)[:BATCH]):
        with changing(collection):
            empty.filter(pk__in=ids).delete()
