"""Simulated relevance feedback on irma-2007, and what a refinement costs."""

import json
import os
import subprocess
import sys
import tempfile
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from statistics import median
from time import perf_counter
from typing import Any

from benchmarks.measure import Row, datasets, race

EXPERIMENTS = ("best", "icons")
#: Only queries with this many other images of their code count.
MATCHES = 20


def rows(quick: bool) -> Iterator[Row]:
    if not (folder := datasets()):
        yield Row("feedback", "needs IRMA_DATASETS")
        return
    with tempfile.TemporaryDirectory() as data:
        environment = os.environ | {"IRMA_DATA_DIR": data, "DATABASE_URL": ""}

        def run(*arguments: object) -> bytes:
            command = [sys.executable, "-m", *map(str, arguments)]
            return subprocess.check_output(command, env=environment)

        run("irma_web", "import_archive", folder / "irma-2007")
        for name in EXPERIMENTS:
            run("irma_web", "run_experiment", name)
            yield from _rows(name, json.loads(run(__name__, name, folder / "irma-2007")))


def _rows(name: str, found: dict[str, Any]) -> Iterator[Row]:
    # The formula was chosen on the images in even places, so the odd ones are new to it.
    for part, counts in (("all", found["even"] + found["odd"]), ("odd", found["odd"])):
        before, after = (10 * sum(column) / len(counts) for column in zip(*counts, strict=True))
        what = f"{name}, wrong among the next 10, {part} {len(counts)} queries"
        ratio, bar = before / after if after else float("inf"), "2x, goal 4x"
        yield Row(what, f"{after:.2f} %", f"unrated {before:.2f} %", ratio, bar, ratio >= 2)
    what = f"{name}, refinement with 20 ratings"
    yield race(what, found["refined"], found["fresh"], "fresh query", must=0.5)


def simulate(name: str) -> dict[str, list[list[int]]]:
    """For each query, how many of the next ten are wrong before and after the top ten are rated."""
    from retrieval.archive.models import Collection, Label
    from retrieval.search.queries import Example, Search
    from retrieval.search.ranking import Ranking

    search = Search.read(Collection.objects.get(name="default"), {"experiment": name}, None)
    labels = Label.objects.filter(image__collection=search.collection).select_related("image")
    codes = {label.image_id: label.category_id for label in labels}
    sizes = Counter(codes.values())
    found: dict[str, list[list[int]]] = {"even": [], "odd": []}
    for place, label in enumerate(labels.order_by("image")):
        if sizes[code := label.category_id] > MATCHES:
            unrated = Ranking(search.of(Example(label.image)))
            first = unrated.best(20)[0].tolist()
            ratings = {image: 1.0 if codes[image] == code else -1.0 for image in first[:10]}
            rated = Ranking(replace(unrated.search, ratings=ratings), unrated)
            second = [image for image in rated.best(20)[0].tolist() if image not in ratings]
            wrong = [
                sum(codes[image] != code for image in ten) for ten in (first[10:], second[:10])
            ]
            found["odd" if place % 2 else "even"].append(wrong)
    return found


def timed(name: str, folder: Path) -> dict[str, float]:
    """The median seconds of an upload through the API, and of rating 20 of its neighbours."""
    from django.test import Client

    from retrieval.accounts.models import Token, User

    token = Token.objects.issue(User.objects.get_or_create(username="simulated")[0])
    client = Client(headers={"host": "localhost", "authorization": f"Token {token}"})
    fresh, refined = [], []
    for path in sorted((folder / "images").iterdir())[::40]:
        with path.open("rb") as file:
            start = perf_counter()
            answer = client.post(f"/api/v1/queries/?k=21&experiment={name}", {"image": file}).json()
        middle = perf_counter()
        ratings = {each["id"]: (-1) ** n for n, each in enumerate(answer["neighbours"][1:])}
        url = f"/api/v1/queries/{answer['id']}/feedback/"
        assert client.post(url, {"ratings": ratings}, "application/json").status_code == 200
        fresh.append(middle - start)
        refined.append(perf_counter() - middle)
    return {"fresh": median(fresh), "refined": median(refined)}


if __name__ == "__main__":
    import django

    os.environ["DJANGO_SETTINGS_MODULE"] = "irma_web.settings"
    django.setup()
    print(json.dumps(simulate(sys.argv[1]) | timed(sys.argv[1], Path(sys.argv[2]))))
