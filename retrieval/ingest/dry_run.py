"""A dry run: reads every file as an import would, and counts what would become of it."""

from collections import Counter, deque
from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from functools import partial
from typing import Any

from django.conf import settings

from features.imaging import PROJECTION_MODALITIES, UnreadableImage, UnwantedImage, read_reduced
from features.parallel import cores
from retrieval.archive.decoding import decoders
from retrieval.archive.identity import Patient
from retrieval.archive.models import Collection, Image
from retrieval.core.disk import DiskDict
from retrieval.ingest import report
from retrieval.ingest.decisions import brought_by
from retrieval.ingest.facts import Facts, Note, facts_of
from retrieval.ingest.models import Outcome
from retrieval.ingest.options import ImportOptions
from retrieval.ingest.plan import ImportPlan
from retrieval.ingest.reader import Item, source_items


def dry_run(options: ImportOptions, plan: ImportPlan) -> dict[str, Any]:
    """The counts and the ``failed`` of the import. Uses up ``plan.files``. Raises SourceError."""
    collection = Collection.objects.filter(name=options.collection).first()
    outcomes = Counter(finding.outcome for finding in plan.findings)
    failed = [(path, note) for path, outcome, note in plan.findings if outcome == Outcome.FAILED]
    facts, noted = DiskDict[Facts](), {note: DiskDict[None]() for note in Note}
    for item in _decoded(options, plan, collection):
        if item.failure:
            outcome, reason = item.failure
            failed += [(item.path, reason)] * (outcome == Outcome.FAILED)
        else:
            assert item.image
            digest, brought = item.image.digest, brought_by(item, item.image, options)
            before = facts.get(digest) or _stored(digest, collection)
            outcome = Outcome.DUPLICATE if before else Outcome.IMPORTED
            facts[digest], notes = (before or brought).merged(brought, options.update_labels)
            for note in Note:
                if note in " ".join([*notes, Note.HELD * item.image.held]):
                    noted[note].add(digest, None)
        outcomes[outcome] += 1
    noted[Note.UNLABELLED] = DiskDict(
        (key, None) for key, final in facts.pairs() if not final.classes
    )
    counts = {name: outcomes[outcome] for name, outcome in report.OUTCOMES.items()}
    counts |= {note.name.lower(): len(digests) for note, digests in noted.items()}
    return counts | {"failed": report.as_failures(failed)}


def _decoded(
    options: ImportOptions, plan: ImportPlan, collection: Collection | None
) -> Iterator[Item]:
    decode = partial(_decode, (collection and collection.modalities) or PROJECTION_MODALITIES)
    window: deque[Future[Item]] = deque()
    with ThreadPoolExecutor(cores()) as threads:
        for item in source_items(options, plan.files):
            window.append(threads.submit(decode, item))
            if len(window) > 2 * cores():
                yield window.popleft().result()
        yield from (future.result() for future in window)


def _decode(modalities: Any, item: Item) -> Item:
    if item.failure:
        return item
    limits = {"max_pixels": settings.IRMA_MAX_PIXELS, "modalities": modalities}
    try:
        found = decoders().call(read_reduced, item.data, **limits)
    except UnreadableImage as error:
        skipped = isinstance(error, UnwantedImage)
        item.failure = Outcome.SKIPPED if skipped else Outcome.FAILED, str(error)
    else:
        item.image = Image(digest=found.digest, metadata=found.metadata, held=found.burned_in)
        item.image.patient, item.image.patient_number, _ = Patient.issued(found.patient)
    return item


def _stored(digest: str, collection: Collection | None) -> Facts | None:
    same = Image.objects.showing([digest]) if collection else []
    images = [image for image in same if collection and image.collection_id == collection.pk]
    return facts_of(images)[images[0].pk] if images else None
