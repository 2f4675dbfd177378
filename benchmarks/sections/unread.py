"""From five images marked with hardware, how much of it Review finds in FracAtlas."""

import json
import random
import subprocess
import time
from collections.abc import Iterator
from statistics import mean, median

from benchmarks.installation import install
from benchmarks.measure import Row, datasets, duration
from benchmarks.serving import IRMA
from features import encoder

install()

from django.test import Client  # noqa: E402

from retrieval.accounts.models import User  # noqa: E402
from retrieval.accounts.roles import Role  # noqa: E402
from retrieval.archive.findings import images_by_finding, set_findings  # noqa: E402
from retrieval.archive.models import Collection  # noqa: E402
from retrieval.pipeline.findings import prepare_findings  # noqa: E402

NAME, FINDING = "unread", "hardware"
DRAWS, MARKED, PAGES, PAGE = 10, 5, 3, 20


def rows(quick: bool) -> Iterator[Row]:
    if quick or not (folder := datasets()) or not encoder.available():
        return
    source = [folder / "fracatlas/images", "--labels", folder / "fracatlas/labels.csv"]
    subprocess.check_output([*IRMA, "import_archive", *source, "--collection", NAME])
    collection, client = Collection.objects.get(name=NAME), Client(SERVER_NAME="localhost")
    client.force_login(User.objects.create(username=NAME, role=Role.ADMIN))
    truth = images_by_finding(collection, "present")[FINDING].tolist()
    seconds = []

    def page_after(read: list[int]) -> list[int]:
        start = time.perf_counter()
        answers = {pk: [{"name": FINDING, "present": pk in truth}] for pk in read}
        client.post("/api/v1/findings/", json.dumps({"findings": answers}), "application/json")
        prepare_findings(collection)
        page = client.get("/api/v1/review/findings/", {"collection": NAME, "finding": FINDING})
        seconds.append(time.perf_counter() - start)
        return [each["id"] for each in page.json()["results"]]

    first, found = [], []
    for draw in range(DRAWS):
        set_findings(collection, dict.fromkeys(collection.images.values_list("pk", flat=True), ()))
        page, hits = random.Random(draw).sample(truth, MARKED), []
        for _ in range(PAGES):
            page = page_after(page)
            hits.append(len({*page} & {*truth}))
        first.append(hits[0] / PAGE)
        found.append(sum(hits))
    what, share = f"Hardware among the next {PAGE}, from {MARKED} marked", mean(first)
    yield Row(what, f"{share:.0%}", bar="30%, goal 60%", met=share >= 0.3)
    yield Row(f"Found in {PAGES} pages", f"{mean(found):.1f} of {len(truth) - MARKED}")
    yield Row("From a page's answers to the next page", duration(median(seconds)))
