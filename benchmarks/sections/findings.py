"""Storing and reading 14 findings for each image, beside the cost of the images' own rows."""

import time
from collections.abc import Iterator

import numpy as np

from benchmarks.installation import install
from benchmarks.measure import Row, best_time, duration, race

install()

from django.db import connection  # noqa: E402

from retrieval.archive.changes import changing  # noqa: E402
from retrieval.archive.findings import (  # noqa: E402
    Statement,
    images_by_finding,
    insert_findings,
    set_findings,
)
from retrieval.archive.models import Collection, Image  # noqa: E402
from retrieval.archive.tree import tree_of  # noqa: E402
from retrieval.core.batching import chunks  # noqa: E402

NAMES = [f"the finding {number}" for number in range(14)]
PREVALENCE = 0.05
BATCH = 500


def rows(quick: bool) -> Iterator[Row]:
    size = 10_000 if quick else 100_000
    collection = Collection.objects.create(name="findings")
    start, ids = time.process_time(), []
    for some in chunks(range(size), BATCH):
        images = (Image(collection=collection, digest=f"{n:064}", width=1, height=1) for n in some)
        ids += [image.pk for image in Image.objects.bulk_create(images)]
    bare, before = time.process_time() - start, _bytes()

    present = (np.random.default_rng(0).random((size, len(NAMES))) < PREVALENCE).tolist()
    start = time.process_time()
    for batch in chunks(zip(ids, present, strict=True), BATCH):
        with changing(collection) as touched:
            insert_findings(collection, {pk: map(Statement, NAMES, own) for pk, own in batch})
            touched.update(pk for pk, _ in batch)
    title = f"{len(NAMES)} findings on each of {size:,} images"
    yield race(f"Store {title}", time.process_time() - start, bare, "the images' rows")
    yield Row("Their share of the database", f"{(_bytes() - before) / size:.0f} bytes an image")

    def read() -> None:
        images_by_finding(collection, "present")
        images_by_finding(collection, "absent")

    def follow() -> None:
        set_findings(collection, {ids[0]: [Statement(NAMES[0], True)]})
        tree_of(collection).with_finding(NAMES[0])

    yield Row(
        "Read all that are present or absent", duration(best_time(read, 2, time.process_time))
    )
    yield Row("Change one and filter by it", duration(best_time(follow, 5, time.process_time)))


def _bytes() -> int:
    with connection.cursor() as cursor:
        cursor.execute("SELECT page_count * page_size FROM pragma_page_count, pragma_page_size")
        return int(cursor.fetchone()[0])
