"""The import job: the one function behind the page, the API and the command."""

import time
from collections.abc import MutableMapping
from concurrent.futures import Executor, ThreadPoolExecutor
from contextlib import closing
from dataclasses import asdict, replace

from django.db import transaction

from features.engine.executor import StepFailed
from features.engine.methods import Unavailable
from retrieval.archive.categories import import_code_table
from retrieval.batching import PAUSE, chunks
from retrieval.ingest import spreading
from retrieval.ingest.destination import check_destination, destination, existing, pinned
from retrieval.ingest.models import Entry, Import, Stage
from retrieval.ingest.options import Options, Refused
from retrieval.ingest.planning import ImportPlan, Planned, make_plan, read_code_table
from retrieval.ingest.preview import refusal, summary
from retrieval.ingest.reading import read_batches
from retrieval.ingest.report import count
from retrieval.ingest.sources import SourceError
from retrieval.ingest.uploads import remove_uploads
from retrieval.ingest.writing import add_entries, write_batch
from retrieval.jobs import leases, runner
from retrieval.jobs.models import Job
from retrieval.jobs.runner import JobFailed, Run
from retrieval.jobs.shares import withdraw
from retrieval.pipeline.intake import Intake, start_decoders
from retrieval.pipeline.redraw import read_again
from retrieval.review.predicting import submit_categorising

FINDINGS_PER_BATCH = 200
#: So many files need every decoder, and these start while the rest is listed.
MANY_FILES = 500


@transaction.atomic
def start(record: Import) -> Job:
    """Queues the import. Asked twice, it gives the same job. Raises Refused."""
    record.refresh_from_db(from_queryset=Import.objects.select_for_update())
    if record.options.from_pacs:
        raise Refused("Its images come from a PACS, so there is nothing to start.")
    if record.job is None:
        if problem := record.preview.get("problem"):
            raise Refused(problem, **record.preview["choices"])
        collection = existing(record.options)
        job = runner.submit(
            f"{__name__}.import_job",
            {"record": record.pk},
            title=f"Importing into {collection or record.options.collection}",
            owner=record.owner,
            collection=collection,
            link=record.get_absolute_url(),
        )
        record.store(job=job, stage=Stage.STARTED)
    assert record.job
    return record.job


def import_now(name: str, options: Options) -> Import:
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


def import_job(run: Run, record: int) -> dict[str, int]:
    found = Import.objects.filter(pk=record, stage__in=[Stage.STARTED, Stage.DONE]).first()
    if found is None:
        raise JobFailed("The import has been undone or removed.")
    try:
        if found.stage == Stage.STARTED:
            _import(run, found)
    except (SourceError, StepFailed, Unavailable) as error:
        raise JobFailed(str(error)) from None
    finally:
        found.store(counts=count(found))
    found.store(stage=Stage.DONE)
    remove_uploads(found)
    return found.counts


def share_job(run: Run, record: int, part: int) -> dict[str, int]:
    found = Import.objects.filter(pk=record, stage=Stage.STARTED).first()
    if found is None or found.collection is None or not found.running:
        raise JobFailed("The import has ended.")
    try:
        files = spreading.files_of(found, part)
        total = len(files)
        if run.checkpoint:
            _drop_entered(found, files)
        _read(run, found, Intake(found.collection), files, total, is_share=True)
    except (FileNotFoundError, SourceError):
        raise JobFailed("This worker cannot read the source.") from None
    return {}


def _import(run: Run, record: Import) -> None:
    withdraw(spreading.share_key(record))
    with ThreadPoolExecutor(1) as meanwhile:
        files = _begin(run, record, meanwhile).files
        assert record.collection
        intake = Intake(record.collection)
    read_again(intake.collection.images.all(), run.report)  # So that copies are recognised.
    total = len(files)
    _drop_entered(record, files)
    if spreading.is_worth_spreading(record, files):
        spreading.spread(run, record, files, total)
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
        raise JobFailed("It could not begin. The import's page says why.") from None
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
