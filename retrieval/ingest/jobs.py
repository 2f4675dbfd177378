"""The jobs that run an import, read a shard of a large one, and undo one."""

import json
from collections.abc import Mapping, MutableMapping
from concurrent.futures import Executor, ThreadPoolExecutor
from contextlib import closing
from dataclasses import asdict, replace
from itertools import islice
from pathlib import Path
from typing import Any

from django.conf import settings
from django.db import transaction

from features.errors import UserError
from retrieval.archive.categories import import_code_table
from retrieval.core.batching import paced, write_batches
from retrieval.ingest.destination import check_destination, destination, existing, pinned
from retrieval.ingest.models import Entry, Import, Stage, uploads_folder
from retrieval.ingest.options import ImportOptions, Refused
from retrieval.ingest.plan import ImportPlan, make_plan, read_code_table
from retrieval.ingest.preview import refusal, summary
from retrieval.ingest.reader import read_batches
from retrieval.ingest.report import count
from retrieval.ingest.services import remove_uploads, stopped_import
from retrieval.ingest.sources.kinds import INNER_ARCHIVE
from retrieval.ingest.sources.members import SourceError, is_tar
from retrieval.ingest.tables.cases import Case
from retrieval.ingest.undo import take_back
from retrieval.ingest.writer import add_entries, write_batch
from retrieval.jobs import leases, runner
from retrieval.jobs.handlers import COLLECTION_DELETED, handler
from retrieval.jobs.models import Job
from retrieval.jobs.runner import Run
from retrieval.jobs.shards import plan_shards, run_shards, withdraw
from retrieval.pipeline.intake import Intake, start_decoders
from retrieval.pipeline.redraw import read_again
from retrieval.review.predictions import submit_categorising

#: A shard has at least so many files, because each shard walks the whole source to find them.
FILES = 250
MOST_SHARDS = 48
ENTRIES_PER_BATCH = 200
#: So many files need every decoder, so the decoders start while the rest is listed.
MANY_FILES = 500


@transaction.atomic
def start(record: Import) -> Job:
    """Queues the import with the options that ``record`` has now. Raises Refused.

    Asked twice, it gives the same job.
    """
    chosen, preview = record.chosen, record.preview
    record.refresh_from_db(from_queryset=Import.objects.select_for_update())
    if record.options.from_pacs:
        raise Refused("Its images come from a PACS, so there is nothing to start.")
    if record.job is None:
        record.store(chosen=chosen, preview=preview)  # A slower request may have replaced them.
        if problem := record.preview.get("problem"):
            raise Refused(problem, **record.preview["choices"])
        collection = existing(record.options)
        job = runner.submit(
            "import",
            {"record": record.pk},
            title=f"Importing into {collection or record.options.collection}",
            owner=record.owner,
            collection=collection,
            link=record.get_absolute_url(),
        )
        record.store(job=job, stage=Stage.STARTED)
    assert record.job
    return record.job


def import_now(name: str, options: ImportOptions) -> Import:
    """Imports in the foreground, or finishes the same import if it was stopped. Raises Refused."""
    leases.sweep()
    record = stopped_import(options) or Import.objects.create(
        name=name, chosen=asdict(pinned(options))
    )
    job = runner.run_now(runner.resume(start(record)))
    try:
        record.refresh_from_db()
    except Import.DoesNotExist:
        raise Refused(COLLECTION_DELETED) from None
    if job.state == Job.State.DONE:
        return record
    problem = record.preview.get("problem") or job.error or "The import was cancelled."
    if record.collection is None:
        record.delete()
        job.delete()
    raise Refused(problem)


@handler("import")
def import_job(run: Run, record: int) -> dict[str, int]:
    found = Import.objects.filter(pk=record, stage__in=[Stage.STARTED, Stage.DONE]).first()
    if found is None:
        raise UserError("The import has been undone or removed.")
    try:
        if found.stage == Stage.STARTED:
            _import(run, found)
    finally:
        found.store(counts=count(found))
    found.store(stage=Stage.DONE)
    remove_uploads(found)
    return found.counts


@handler("import-shard", shard=True)
def shard_job(run: Run, record: int, part: int) -> dict[str, int]:
    found = Import.objects.filter(pk=record, stage=Stage.STARTED).first()
    if found is None or found.collection is None or not found.running:
        raise UserError("The import has ended.")
    try:
        files = _shard_files(found, part)
        total = len(files)
        if run.checkpoint:
            _drop_entered(found, files)
        _read(run, found, Intake(found.collection), files, total, is_shard=True)
    except (FileNotFoundError, SourceError):
        raise UserError("This worker cannot read the source.") from None
    return {}


@handler("undo-import")
def undo_job(run: Run, record: int) -> dict[str, int]:
    found = Import.objects.filter(pk=record).first()
    if found is None or found.collection is None:
        raise UserError("The collection has been deleted.")
    return {"removed": take_back(run, found, found.collection)}


def _import(run: Run, record: Import) -> None:
    withdraw(_shard_key(record))
    with ThreadPoolExecutor(1) as background:
        files = _begin(run, record, background).files
        assert record.collection
        intake = Intake(record.collection)
    read_again(intake.collection.images.all(), run.report)  # So that copies are recognised.
    total = len(files)
    _drop_entered(record, files)
    if shards := _shards(record, files):
        _read_in_shards(run, record, files, shards, total)
        _drop_entered(record, files)
    _read(run, record, intake, files, total)
    intake.finish(run.report)
    submit_categorising(intake.collection)
    run.report(total, total)


def _begin(run: Run, record: Import, background: Executor) -> ImportPlan:
    """Plans anew at each attempt, since a folder may have changed, and stores what that found."""
    options = record.options
    if record.collection_id:  # An admin may have changed its name and its groups since.
        options = replace(options, collection_id=record.collection_id, groups=[])

    def listed(files: int) -> None:
        run.report(files, 0, "Listing files")
        if files == MANY_FILES:
            background.submit(start_decoders)

    try:
        check_destination(options)
        code_table = read_code_table(options)
        plan = make_plan(options, listed)
        record.store(collection=destination(options), preview=summary(plan))
    except Refused as error:
        record.store(preview=refusal(error))
        # The reason may quote a file's name, which a job never holds.
        raise UserError("It could not begin. The import's page says why.") from None
    run.job.collection = record.collection
    run.job.save(update_fields=["collection"])
    if code_table:
        import_code_table(code_table)
    record.entries.filter(found_early=True).delete()
    for issues in write_batches(plan.issues, ENTRIES_PER_BATCH):
        entries = [
            Entry(path=path, outcome=outcome, note=note, found_early=True)
            for path, outcome, note in issues
        ]
        add_entries(record, entries)
    return plan


def _drop_entered(record: Import, files: MutableMapping[str, Case]) -> None:
    for path in record.entries.filter(found_early=False).values_list("path", flat=True).iterator():
        files.pop(path, None)


def _read(
    run: Run,
    record: Import,
    intake: Intake,
    files: MutableMapping[str, Case],
    total: int,
    is_shard: bool = False,
) -> None:
    done = total - len(files)
    run.report(done, total, "Reading images")
    if any(found["present"] for found in record.preview.get("findings", [])):
        intake.expect_findings()
    with closing(read_batches(record.options, files, intake)) as batches:
        for batch in paced(batches):
            done += len(batch)
            # A file that a shard cannot open may be missing from that worker's mount alone.
            items = [item for item in batch if item.checksum or not is_shard]
            with transaction.atomic():
                # This comes first, so that a process that has lost the job writes nothing.
                run.report(done, total, "Reading images", {"done": done})
                write_batch(record, intake, items)


def _shards(record: Import, files: Mapping[str, Case]) -> list[slice]:
    """A tar is read only from its start, and each shard would unpack every inner archive."""
    if not settings.REDIS_URL or any(map(INNER_ARCHIVE.search, files)):
        return []
    if not (source := Path(record.options.source)).is_dir():
        with source.open("rb") as file:
            if is_tar(file):
                return []
    return plan_shards(len(files), size=FILES, most=MOST_SHARDS)


def _read_in_shards(
    run: Run, record: Import, files: Mapping[str, Case], shards: list[slice], total: int
) -> None:
    """A file that a shard leaves unread has no entry, so the import's own job reads it later."""
    uploads_folder().mkdir(mode=0o700, exist_ok=True)
    record.uploads.mkdir(exist_ok=True)
    sizes, rest = [shard.stop - shard.start for shard in shards], iter(files.items())
    # The lists are kept in files, because a job's row never holds a file's name.
    for part, size in enumerate(sizes):
        _shard_list(record, part).write_text(json.dumps(list(islice(rest, size))))
    parts = [{"record": record.pk, "part": part} for part in range(len(sizes))]
    done = total - len(files)

    def watch() -> None:
        run.report(done, total, "Reading images")

    ended = run_shards("import-shard", parts, run.job.title, watch, _shard_key(record))
    with closing(ended):
        for part, result in ended:
            if result is not None:
                done += sizes[part]
                run.report(done, total, "Reading images", {"done": done})


def _shard_key(record: Import) -> str:
    return f"import {record.uuid}"


def _shard_list(record: Import, part: int) -> Path:
    return record.uploads / f"share-{part}.json"


def _shard_files(record: Import, part: int) -> dict[str, Case]:
    listed = json.loads(_shard_list(record, part).read_text())
    return {path: Case(*map(_frozen, fields)) for path, fields in listed}


def _frozen(value: Any) -> Any:
    return tuple(map(_frozen, value)) if isinstance(value, list) else value
