"""The state of the installation and its workers, for the status page, its API and its command."""

import json
import os
import shutil
import socket
import tempfile
from contextlib import suppress
from datetime import datetime, timedelta
from pathlib import Path
from typing import Any, NamedTuple

from django.conf import settings
from django.db import Error, connection
from django.db.models import Count, QuerySet
from django.template.defaultfilters import filesizeformat, pluralize
from django.utils import timezone

from retrieval.archive import files
from retrieval.archive.jobs import unfinished_erasing
from retrieval.archive.models import Collection, Image
from retrieval.archive.tree import tree_of
from retrieval.jobs.models import Job, State
from retrieval.operations.models import Clearing, Worker
from retrieval.pacs.configuration import BadConfiguration
from retrieval.pacs.services import overview
from retrieval.pipeline.experiments import find, wanted_default
from retrieval.pipeline.models import Preparation
from retrieval.review.quality.suspicions import waiting_by_collection

#: A worker that has not reported for this long counts as stopped.
SILENCE = timedelta(seconds=60)
LEAST_FREE_BYTES = 2**30
#: At most this many images with a damaged original are named.
LISTED = 10
#: The file in the data folder that tells of the last backup, and the age at which the page warns.
LAST_BACKUP, OLD_BACKUP = "last-backup.json", timedelta(days=7)


class Component(NamedTuple):
    """The state of one part of the installation."""

    name: str
    ok: bool
    detail: str


def report_alive() -> None:
    """A chore: records that this worker is alive, and forgets the stopped ones."""
    now = timezone.now()
    Worker.objects.update_or_create({"seen": now}, host=socket.gethostname(), process=os.getpid())
    Worker.objects.filter(seen__lt=now - SILENCE).delete()


def live_workers() -> QuerySet[Worker]:
    return Worker.objects.filter(seen__gte=timezone.now() - SILENCE).order_by("host", "process")


def can_answer() -> list[Component]:
    """The state of the parts that a query needs. It does not need Redis."""
    return [_database(), _storage()]


def status() -> dict[str, Any]:
    disks = (
        _disk("Disk of the files", settings.MEDIA_ROOT),
        _disk("Disk of the index", settings.IRMA_INDEX_DIR),
    )
    parts = [*can_answer(), *disks, _redis(), _encoder()]
    collections = []
    if parts[0].ok:
        parts += [_originals(), _workers(), _jobs(), _pacs()]
        collections = _collections()
    ok = all(part.ok for part in parts)
    listed = [part._asdict() for part in parts]
    return {"ok": ok, "parts": listed, "collections": collections, "backup": last_backup()}


def note_backup(file: Path, counts: dict[str, int]) -> None:
    """A backup is good even if the data folder's disk is too full for this note."""
    note = counts | {"file": str(file.resolve()), "time": timezone.now().isoformat()}
    with suppress(OSError):
        (settings.IRMA_DATA_DIR / LAST_BACKUP).write_text(json.dumps(note))


def last_backup() -> dict[str, Any] | None:
    """What ``note_backup`` wrote, and whether that is ``old``."""
    try:
        note: dict[str, Any] = json.loads((settings.IRMA_DATA_DIR / LAST_BACKUP).read_text())
    except (OSError, ValueError):
        return None
    time = datetime.fromisoformat(note["time"])
    return note | {"time": time, "old": timezone.now() - time > OLD_BACKUP}


def _database() -> Component:
    try:
        with connection.cursor() as cursor:
            cursor.execute("SELECT count(*) FROM django_migrations")
        version = ".".join(map(str, connection.get_database_version()))
    except Error:
        return Component("Database", False, "It cannot be reached.")
    return Component("Database", True, f"{connection.display_name} {version}")


def _storage() -> Component:
    try:
        with tempfile.TemporaryFile(dir=settings.IRMA_DATA_DIR, buffering=0) as probe:
            probe.write(b"probe")
    except OSError as error:
        return Component("Data folder", False, f"It cannot be written to: {error.strerror}.")
    return Component("Data folder", True, str(settings.IRMA_DATA_DIR))


def _disk(name: str, folder: Path) -> Component:
    existing = next(path for path in (folder, *folder.parents) if path.exists())
    total, _, free = shutil.disk_usage(existing)
    detail = f"{filesizeformat(free)} of {filesizeformat(total)} free"
    return Component(name, free >= LEAST_FREE_BYTES, detail)


def _redis() -> Component:
    if not settings.REDIS_URL:
        return Component("Redis", True, "Not used.")
    import redis

    url = settings.REDIS_URL.replace("redis+socket:", "unix:")
    try:
        with redis.from_url(url, socket_timeout=2, retry=None) as client:
            client.ping()
    except redis.RedisError:
        return Component("Redis", False, "It cannot be reached. Queries go on, and new jobs wait.")
    return Component("Redis", True, "It answers.")


def _encoder() -> Component:
    return Component("Encoder", True, find("best").obstacle or "It is installed.")


def _originals() -> Component:
    """Reading them all takes too long, so this checks those that someone has found damaged."""
    ids: list[int] = []
    for checksum in files.noted_as_damaged():
        images = list(Image.objects.filter(checksum=checksum).values_list("pk", flat=True))
        if not images or files.is_intact(checksum):
            files.forget_damage(checksum)
            continue
        ids += images
        if len(ids) > LISTED:
            break
    if not ids:
        return Component("Originals", True, "None has been found missing or damaged.")
    named = ", ".join(map(str, sorted(ids)[:LISTED])) + (" and more" if len(ids) > LISTED else "")
    advice = "Run irma verify_archive --backup FILE, or import or send the same files again."
    detail = f"Missing or damaged for image{pluralize(ids)} {named}. {advice}"
    return Component("Originals", False, detail)


def _workers() -> Component:
    names = "; ".join(map(str, live_workers()))
    return Component("Workers", bool(names), names or "None has reported in the last minute.")


def _jobs() -> Component:
    counts = dict(Job.objects.order_by().values_list("state").annotate(Count("pk")))
    shown = State.RUNNING, State.QUEUED, State.FAILED
    detail = ", ".join(f"{counts.get(s, 0):,} {s.label}" for s in shown)
    if job := unfinished_erasing():
        detail += f". The words of deleted notes wait for job {job.pk} to erase them."
    return Component("Jobs", True, detail)


def _pacs() -> Component:
    try:
        sources = overview()
    except BadConfiguration as error:
        return Component("PACS", False, str(error))
    detail = "; ".join(f"{source.title}: {source.state}" for source in sources)
    ok = not any(source.state in ("stopped", "failing") for source in sources)
    return Component("PACS", ok, detail or "Not used.")


def _collections() -> list[dict[str, Any]]:
    prepared = {(p.collection_id, p.plan): p for p in Preparation.objects.defer("salts")}
    clearing = set(Clearing.objects.values_list("collection", flat=True))
    rows, suspicions = [], waiting_by_collection()
    for collection in Collection.objects.all():
        experiment, tree = wanted_default(collection), tree_of(collection)
        preparation = prepared.get((collection.pk, experiment.plan.key))
        if not len(tree.images):
            state = "empty"
        elif preparation is None:
            state = "not prepared yet"
        elif collection.pk in clearing or preparation.is_stale(collection.revision):
            state = "ready, refit due"
        else:
            state = "ready"
        held = len(tree.held)
        facts = {"name": collection.name, "images": len(tree.images) + held, "held": held}
        facts["suspicions"] = suspicions.get(collection.pk, 0)
        rows.append(facts | {"experiment": experiment.name, "state": state})
    return rows
