"""Finds the images whose BodyPartExamined disagrees with what they look like."""

import numpy as np
from django.db.models import QuerySet
from django.http import HttpRequest, StreamingHttpResponse
from django.urls import reverse
from django.utils.http import urlencode

from features.codes import REGIONS
from features.codes.regions import region_of_words
from retrieval.accounts import audit
from retrieval.accounts.models import User
from retrieval.archive.changes import changing
from retrieval.archive.models import Collection
from retrieval.archive.rows import image_in
from retrieval.core.batching import chunks
from retrieval.core.spreadsheets import csv_response
from retrieval.jobs.models import Job
from retrieval.jobs.runner import Run, submit
from retrieval.pacs.models import Disagreement
from retrieval.pipeline.experiments import current_default
from retrieval.pipeline.preparation import prepare
from retrieval.review.predictions import CHUNK, Categoriser

#: The posterior from which a prediction counts as confident.
CONFIDENT = 0.9


def start_check(collection: Collection, owner: User | None) -> Job:
    return submit(
        "check-body-parts",
        {"collection": collection.pk},
        title=f"Checking the body parts in {collection.name}",
        owner=owner,
        collection=collection,
        key=_key(collection),
        link=f"{reverse('body-parts')}?{urlencode({'collection': collection.name})}",
    )


def last_check(collection: Collection) -> Job | None:
    return Job.objects.filter(key=_key(collection)).first()


def disagreements(collection: Collection) -> QuerySet[Disagreement]:
    found = Disagreement.objects.filter(image_in(collection)).select_related("image")
    return found.order_by("-probability", "pk")


def report_csv(request: HttpRequest, collection: Collection) -> StreamingHttpResponse:
    audit.record(request, "export body parts", collection=collection.pk)
    header = ["image", "body part examined", "its region", "predicted region", "probability"]
    rows = (
        [row.pk, row.body_part, row.stated, row.predicted, round(row.probability, 4)]
        for row in disagreements(collection).iterator()
    )
    return csv_response(f"{collection.name}-body-parts.csv", header, rows)


def check(run: Run, collection: Collection) -> dict[str, int]:
    """Classifies each image that states a body part, and stores the confident disagreements."""
    parts = collection.images.filter(held=False).values_list("pk", "metadata__body_part")
    stated = {pk: region for pk, part in parts if (region := region_of_words(part or ""))}
    prepare(collection, current_default(collection).plan, run.report)
    categoriser, ids = Categoriser(collection, leave_out_patient=True), sorted(stated)
    confident, found = 0, []
    for number, chunk in enumerate(chunks(ids, CHUNK)):
        run.report(number * CHUNK, len(ids), "Classifying")
        for pk, best in categoriser.regions(np.array(chunk)).items():
            if best and best[0] in REGIONS and best[1] >= CONFIDENT:
                confident += 1
                if best[0] != stated[pk]:
                    found.append(Disagreement(image_id=pk, predicted=best[0], probability=best[1]))
    with changing(collection):
        run.report(len(ids), len(ids))
        Disagreement.objects.filter(image_in(collection)).delete()
        left = set(collection.images.values_list("pk", flat=True)) if found else set()
        kept = Disagreement.objects.bulk_create(row for row in found if row.image_id in left)
    return {"checked": len(ids), "confident": confident, "disagreements": len(kept)}


def _key(collection: Collection) -> str:
    return f"body parts {collection.uuid}"
