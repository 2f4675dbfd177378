"""Findings, the timeline, groups and cohorts through each interface, at two sizes.

A patient has three dated films, and one image in ten is unread and unlabelled.
"""

import json
import statistics
import tempfile
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

from benchmarks.collections import augmented, label  # Sets Django up.

# isort: split
from django.test import Client

from benchmarks.clock import clocked
from benchmarks.measure import Row, duration
from benchmarks.sections.findings import NAMES, with_findings
from benchmarks.serving import credentials, multipart
from benchmarks.timed_commands import BULK, irma
from features import encoder
from features.imaging.pictures import png
from retrieval.archive.changes import changing
from retrieval.archive.findings import set_findings
from retrieval.archive.identity import Patient
from retrieval.archive.labels import set_labels
from retrieval.archive.models import Collection, Image
from retrieval.core.batching import chunks
from retrieval.pipeline.findings import prepare_findings

FILES, REPEATS = 1000, 9
ADDRESSES = {
    "result with findings": "/?image={image}",
    "result about a finding": "/?image={image}&about={finding}",
    "timeline": "/timeline/?result=/%3Fimage%3D{image}",
    "previous film": "/viewer/compare/?result=/%3Fimage%3D{image}",
    "unread images by a finding": "/review/findings/?collection={c}&finding={finding}",
    "archive by a finding": "/archive/?collection={c}&finding={finding}",
    "groups": "/review/groups/?collection={c}",
    "API: timeline": "/api/v1/timeline/?result=/%3Fimage%3D{image}",
    "API: unread images": "/api/v1/review/findings/?collection={c}&finding={finding}",
    "API: find": "/api/v1/find/?collection={c}&finding={finding}",
}

#: What was timed, its seconds, and how many times longer it may take with ten times the images.
Timings = Iterator[tuple[str, float, float]]


def rows(quick: bool) -> Iterator[Row]:
    if not encoder.available():
        return
    sizes = (150, 1500) if quick else (12_000, 120_000)
    small, large = (list(_measure(size, 100 if quick else FILES)) for size in sizes)
    yield Row("images", " / ".join(f"{size:,}" for size in sizes))
    for (what, before, _), (_, after, most) in zip(small, large, strict=True):
        bar = f"grows {after / before:.2g}x of {most:g}"
        yield Row(
            what, f"{duration(before)} / {duration(after)}", bar=bar, met=after <= most * before
        )


def _measure(size: int, files: int) -> Timings:
    collection = with_findings(size, files, "best")
    ids, latest = _in_use(collection, files)
    uploads = [png(augmented(10**6 + 7 * number)) for number in range(REPEATS)]
    chosen = "--collection", collection.name
    with tempfile.TemporaryDirectory() as scratch:
        (file := Path(scratch, "query.png")).write_bytes(uploads[0])
        irma("query", file, *chosen)  # It refits, as labels were removed.
        yield "irma query", irma("query", file, *chosen), 2
        yield "irma find", irma("find", "--finding", NAMES[-2], *chosen), BULK
        yield "irma groups", irma("groups", *chosen), BULK
        export = "export_cohort", Path(scratch, "cohort.zip"), "--finding", NAMES[-2]
        yield "irma export_cohort, a hundredth", irma(*export, *chosen), BULK

    client = Client(SERVER_NAME="localhost")

    def seconds(method: str, address: str, *body: bytes | str) -> float:
        headers = credentials(api=address.startswith("/api/"))
        client.cookies.load(headers.get("Cookie", ""))
        taken, response = clocked(client.generic, method, address, *body, headers=headers)
        assert response.status_code == 200, (address, response.status_code)
        return taken

    fields = {"c": collection.name, "finding": NAMES[0]}
    for what, address in ADDRESSES.items():
        asked = [address.format(image=pk, **fields) for pk in latest[:REPEATS]]
        yield what, statistics.median(seconds("GET", each) for each in asked), 2
    path = f"/api/v1/queries/?collection={collection.name}"
    yield "API: upload", statistics.median(seconds(*multipart(path, data)) for data in uploads), 2
    marks = [{"findings": {pk: [{"name": NAMES[0], "present": True}]}} for pk in ids[-REPEATS:]]
    after = [
        seconds("POST", "/api/v1/findings/", json.dumps(mark), "application/json")
        + seconds("GET", ADDRESSES["unread images by a finding"].format_map(fields))
        for mark in marks
    ]
    yield "mark a finding, then the unread images", statistics.median(after), 2


def _in_use(collection: Collection, files: int) -> tuple[list[int], list[int]]:
    """Gives the images patients and dates, and clears the last tenth.

    Returns all ids, and those of the images that have two earlier films of their category.
    """
    images = list(collection.images.order_by("pk").only("pk"))
    counted: Counter[str] = Counter()
    latest = []
    for number, image in enumerate(images):
        code = label(number % files)
        patient, visit = divmod(counted[code], 3)
        counted[code] += 1
        vars(image).update(Patient.from_table(f"{code} {patient}").fields(collection))
        image.metadata = {"study_date": f"202{visit}-01-01"}
        if visit == 2:
            latest.append(image.pk)
    fields = ["patient", "patient_number", "local_patient", "metadata"]
    ids = [image.pk for image in images]
    with changing(collection) as touched:
        Image.objects.bulk_update(images, fields, batch_size=200)
        touched.update(ids)
    for some in chunks(ids[-len(ids) // 10 :], 1000):
        set_labels(collection, dict.fromkeys(some, ()))
        set_findings(collection, dict.fromkeys(some, ()))
    prepare_findings(collection)
    return ids, latest
