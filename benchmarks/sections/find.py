"""Searches by words with their facet counts, as whole requests, on both databases.

PostgreSQL's rows come from a second process and a server of the tests' own, if one is installed.
"""

import json
import os
import statistics
import subprocess
import sys
import time
from collections.abc import Iterator
from dataclasses import astuple

import numpy as np

from benchmarks.installation import install
from benchmarks.measure import Row, duration

install()

from django.db import connection  # noqa: E402
from django.test import Client  # noqa: E402

from retrieval.accounts.models import User  # noqa: E402
from retrieval.archive.changes import changing  # noqa: E402
from retrieval.archive.findings import Statement, insert_findings, set_notes  # noqa: E402
from retrieval.archive.labels import Given, insert_labels  # noqa: E402
from retrieval.archive.models import Collection, Image  # noqa: E402
from retrieval.archive.words import moment, rewrite_index  # noqa: E402
from retrieval.core.batching import chunks  # noqa: E402

LIMIT, GROWTH = 0.1, 2
REPEATS = 15
PARTS = ["chest", "hand", "foot", "knee", "hip", "skull", "spine", "elbow", "wrist", "pelvis"]
FINDINGS = ["fracture", "effusion", "nodule", *(f"sign {number}" for number in range(11))]
#: Each note has 20 of these words, by Zipf's law. The tenth is in a fifth of the notes.
WORDS = [f"w{rank}" for rank in range(1, 5001)]
SEARCHES = {
    "a category and a finding": {"match": "fractured hands"},
    "three facets": {"category": "chest", "sex": "female", "date": "2015..2020"},
    "a word in 2 % of the notes": {"match": "w100"},
    "a word in 20 % of the notes": {"match": "w10"},
    "a phrase and a minus": {"match": '"w10 w11" -lateral'},
}


def rows(quick: bool) -> Iterator[Row]:
    yield from _measured(quick)
    from tests.services import Postgres, program

    if program("postgres"):
        with Postgres() as server:
            command = [sys.executable, "-m", __name__, *(["--quick"] if quick else [])]
            environment = os.environ | {"BENCH_DATABASE_URL": server.url()}
            printed = subprocess.check_output(command, env=environment)
        yield from (Row(*fields) for fields in json.loads(printed))


def _measured(quick: bool) -> Iterator[Row]:
    size, database = 12_000 if quick else 120_000, connection.display_name
    collection, client = Collection.objects.create(name="find"), Client(SERVER_NAME="localhost")
    client.force_login(User.objects.create_user("finder", None))

    def seconds(given: dict[str, str]) -> float:
        start = time.perf_counter()
        assert client.get("/archive/", given | {"collection": "find"}).status_code == 200
        return time.perf_counter() - start

    def timed(total: int) -> dict[str, float]:
        _grow(collection, total)
        times = {"the first of a process": seconds({})}
        for name, given in SEARCHES.items():
            # Words are remembered as they were typed, so each gets an ending that means nothing.
            asked = [
                given | {"match": given.get("match", "chest") + " a" * n} for n in range(REPEATS)
            ]
            times[name] = statistics.median(map(seconds, asked))
        after, image = [], collection.images.earliest("pk").pk
        for number in range(5):
            set_notes(collection, {image: f"w{number}"})
            after.append(seconds({"match": "fractured hands"}))
        return times | {"the first after an edit": statistics.median(after)}

    small, large = timed(size // 10), timed(size)
    for name, ours in large.items():
        what = f"Find in {size:,} on {database}: {name}"
        peer = f"{duration(small[name])} in {size // 10:,}"
        if name in SEARCHES:
            met = ours < LIMIT and ours <= GROWTH * small[name]
            yield Row(what, duration(ours), peer, None, f"{duration(LIMIT)}, {GROWTH}x that", met)
        else:
            yield Row(what, duration(ours), peer)
    start = time.perf_counter()
    rewrite_index(moment())
    yield Row(f"Rewrite the index on {database}", duration(time.perf_counter() - start))


def _grow(collection: Collection, size: int) -> None:
    random = np.random.default_rng(size)
    zipf = np.cumsum(1 / np.arange(1, len(WORDS) + 1))

    def pick(values: list[str]) -> str:
        return values[random.integers(len(values))]

    def image(number: int) -> Image:
        facts = {
            "view": pick(["AP", "PA", "LL", "OBL"]),
            "laterality": pick(["L", "R"]),
            "sex": pick(["F", "M"]),
            "age_band": pick([f"{decade}0-{decade}9" for decade in range(1, 9)]),
            "study_date": str(np.datetime64("2005-01-01") + random.integers(7300)),
        }
        notes = " ".join(WORDS[at] for at in zipf.searchsorted(random.random(20) * zipf[-1]))
        own = {"metadata": facts, "notes": notes, "split": pick(["train", "test"])}
        return Image(collection=collection, digest=f"{number:064}"[::-1], width=1, height=1, **own)

    for some in chunks(range(collection.images.count(), size), 2000):
        with changing(collection) as touched:
            touched.update(each.pk for each in Image.objects.bulk_create(map(image, some)))
            labels = {pk: [Given(f"{pick(PARTS)}/type {pk % 12}")] for pk in touched}
            insert_labels(collection, labels)
            states = {pk: (random.random(len(FINDINGS)) < 0.1).tolist() for pk in touched}
            insert_findings(collection, {pk: map(Statement, FINDINGS, states[pk]) for pk in states})
    if connection.vendor == "postgresql":  # Autovacuum would do this within a minute.
        with connection.cursor() as cursor:
            cursor.execute("VACUUM ANALYZE")


if __name__ == "__main__":
    print(json.dumps([astuple(row) for row in _measured("--quick" in sys.argv)]))
