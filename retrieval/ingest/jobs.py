"""The import job, behind the page, the API and the command, and its shards."""

import json
import time
from collections.abc import Mapping, MutableMapping
from concurrent.futures import Executor, ThreadPoolExecutor
from contextlib import closing
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

from django.conf import settings
from django.db import transaction

from features.engine.executor import StepFailed
from features.engine.methods import Unavailable
from features.errors import UserError
from retrieval.archive.categories import import_code_table
from retrieval.core.batching import PAUSE, chunks
from retrieval.ingest.destination import check_destination, destination, existing, pinned
from retrieval.ingest.models import Entry, Import, Stage, uploads_folder
from retrieval.ingest.options import ImportOptions, Refused
from retrieval.ingest.plan import ImportPlan, Planned, make_plan, read_code_table
from retrieval.ingest.preview import refusal, summary
from retrieval.ingest.reader import read_batches
from retrieval.ingest.report import count
from retrieval.ingest.services import remove_uploads
from retrieval.ingest.sources.kinds import INNER_ARCHIVE
from retrieval.ingest.sources.members import SourceError, is_tar
from retrieval.ingest.writer import add_entries, write_batch
from retrieval.jobs import leases, runner
from retrieval.jobs.handlers import handler
from retrieval.jobs.models import Job
from retrieval.jobs.runner import Run
from retrieval.jobs.shards import run_shards, withdraw
from retrieval.pipeline.intake import Intake, start_decoders
from retrieval.pipeline.redraw import read_again
from retrieval.review.predictions import submit_categorising

HANDLER = "import-shard"
#: Each share walks the whole source to find its files, so they are few and not small.
FILES, MOST = 250, 48


def is_worth_spreading(record: Import, files: Mapping[str, Planned]) -> bool:
    """A tar can only be read from its start, and each share would unpack every inner archive."""
    if not settings.REDIS_URL or len(files) < 4 * FILES or any(map(INNER_ARCHIVE.search, files)):
        return False
    if (source := Path(record.options.source)).is_dir():
        return True
    with source.open("rb") as file:
        return not is_tar(file)


def share_key(record: Import) -> str:
    return f"import {record.uuid}"


def spread(run: Run, record: Import, files: Mapping[str, Planned], total: int) -> None:
    """What a share leaves undone has no entry, and is read by the import's own job."""
    size = max(FILES, -(-len(files) // MOST))
    sizes: list[int] = []
    uploads_folder().mkdir(mode=0o700, exist_ok=True)
    record.uploads.mkdir(exist_ok=True)
    # In files, because a job's row never holds a file's name.
    for part in chunks(files.items(), size):
        _list_of(record, len(sizes)).write_text(json.dumps(part))
        sizes.append(len(part))
    parts = [{"record": record.pk, "part": at} for at in range(len(sizes))]
    done = total - len(files)

    def watch() -> None:
        run.report(done, total, "Reading images")

    with closing(run_shards(HANDLER, parts, run.job.title, watch, share_key(record))) as ended:
        for at, result in ended:
            if result is not None:
                done += sizes[at]
                run.report(done, total, "Reading images", {"done": done})


def files_of(record: Import, part: int) -> dict[str, Planned]:
    listed = json.loads(_list_of(record, part).read_text())
    return {path: Planned(*map(_frozen, fields)) for path, fields in listed}


def _list_of(record: Import, part: int) -> Path:
    return record.uploads / f"share-{part}.json"


def _frozen(value: Any) -> Any:
    return tuple(value) if isinstance(value, list) else value


FINDINGS_PER_BATCH = 200
#: So many files need every decoder, and these start while the rest is listed.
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
    # One that runs, or is about to for the first time, belongs to another process.
    stopped = Import.objects.filter(stage=Stage.STARTED).exclude(job__state=Job.State.RUNNING)
    stopped = stopped.exclude(collection=None, job__attempts=0)
    record = next((record for record in stopped if record.options == options), None)
    record = record or Import.objects.create(name=name, chosen=asdict(pinned(options)))
    job = runner.run_now(runner.resume(start(record)))
    record.refresh_from_db()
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
    except (SourceError, StepFailed, Unavailable) as error:
        raise UserError(str(error)) from None
    finally:
        found.store(counts=count(found))
    found.store(stage=Stage.DONE)
    remove_uploads(found)
    return found.counts


@handler("import-shard", shard=True)
def share_job(run: Run, record: int, part: int) -> dict[str, int]:
    found = Import.objects.filter(pk=record, stage=Stage.STARTED).first()
    if found is None or found.collection is None or not found.running:
        raise UserError("The import has ended.")
    try:
        files = files_of(found, part)
        total = len(files)
        if run.checkpoint:
            _drop_entered(found, files)
        _read(run, found, Intake(found.collection), files, total, is_share=True)
    except (FileNotFoundError, SourceError):
        raise UserError("This worker cannot read the source.") from None
    return {}


def _import(run: Run, record: Import) -> None:
    withdraw(share_key(record))
    with ThreadPoolExecutor(1) as meanwhile:
        files = _begin(run, record, meanwhile).files
        assert record.collection
        intake = Intake(record.collection)
    read_again(intake.collection.images.all(), run.report)  # So that copies are recognised.
    total = len(files)
    _drop_entered(record, files)
    if is_worth_spreading(record, files):
        spread(run, record, files, total)
        _drop_entered(record, files)
    _read(run, record, intake, files, total)
    intake.finish(run.report)
    submit_categorising(intake.collection)
    run.report(total, total)


def _drop_entered(record: Import, files: MutableMapping[str, Planned]) -> None:
    for path in record.entries.filter(found_early=False).values_list("path", flat=True).iterator():
        files.pop(path, None)


def _read(
    run: Run,
    record: Import,
    intake: Intake,
    files: MutableMapping[str, Planned],
    total: int,
    is_share: bool = False,
) -> None:
    done = total - len(files)
    run.report(done, total, "Reading images")
    with closing(read_batches(record.options, files, intake)) as batches:
        for batch in batches:
            done += len(batch)
            # A file that a share cannot open may be missing from that worker's mount alone.
            items = [item for item in batch if item.checksum or not is_share]
            with transaction.atomic():
                # First, so that a process that has lost the job to another writes nothing.
                run.report(done, total, "Reading images", {"done": done})
                write_batch(record, intake, items)
            time.sleep(PAUSE)


def _begin(run: Run, record: Import, meanwhile: Executor) -> ImportPlan:
    """Plans anew at each attempt, since a folder may have changed, and stores what that found."""
    options = record.options
    if record.collection_id:  # An admin may have changed its name and its groups since.
        options = replace(options, collection_id=record.collection_id, groups=[])

    def listed(files: int) -> None:
        run.report(files, 0, "Listing files")
        if files == MANY_FILES:
            meanwhile.submit(start_decoders)

    try:
        check_destination(options)
        code_table = read_code_table(options)
        plan = make_plan(options, listed)
        record.store(collection=destination(options), preview=summary(plan))
    except Refused as error:
        record.store(preview=refusal(error))
        # The reason may quote a file's name, which a job never holds.
        raise UserError("It could not begin. The import's page says why.") from None
    Job.objects.filter(pk=run.job.pk).update(collection=record.collection)
    plan.label_files.clear()
    if code_table:
        import_code_table(code_table)
    record.entries.filter(found_early=True).delete()
    for findings in chunks(plan.findings, FINDINGS_PER_BATCH):
        entries = [
            Entry(path=path, outcome=outcome, note=note, found_early=True)
            for path, outcome, note in findings
        ]
        add_entries(record, entries)
        time.sleep(PAUSE)
    return plan


# TODO: move the handlers here.
for _name in ["undo"]:
    __import__(f"retrieval.ingest.{_name}")
