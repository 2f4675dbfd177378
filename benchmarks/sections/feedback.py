"""Simulated relevance feedback on irma-2007, and what a refinement costs, through the API."""

import json
import os
import subprocess
import sys
import tempfile
from collections import Counter
from collections.abc import Iterator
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


def simulate(experiment: str, folder: Path) -> dict[str, Any]:
    """For each query, the wrong images before and after; and median times."""
    from django.test import Client

    from retrieval.accounts.models import Token, User
    from retrieval.archive.models import Label

    user = User.objects.get_or_create(username="simulated")[0]
    token = Token.objects.issue(user)
    client = Client(headers={"host": "localhost", "authorization": f"Token {token}"})
    codes = dict(Label.objects.order_by("image").values_list("image", "category"))
    sizes = Counter(codes.values())

    def ask(data: dict[str, Any], k: int) -> tuple[int, list[int]]:
        answer = client.post(f"/api/v1/queries/?k={k}&experiment={experiment}", data).json()
        return answer["id"], _ranked(answer)

    def rate(query: int, image: int, rated: list[int]) -> list[int]:
        ratings = {other: 1 if codes[other] == codes[image] else -1 for other in rated}
        url = f"/api/v1/queries/{query}/feedback/"
        return _ranked(client.post(url, {"ratings": ratings}, "application/json").json())

    found: dict[str, Any] = {"even": [], "odd": []}
    for place, (image, code) in enumerate(codes.items()):
        if sizes[code] > MATCHES:
            query, first = ask({"image_id": image}, 21)
            second = [other for other in rate(query, image, first[:10]) if other not in first[:10]]
            wrong = [sum(codes[o] != code for o in ten) for ten in (first[10:20], second[:10])]
            found["odd" if place % 2 else "even"].append(wrong)

    fresh, refined = [], []
    for path in sorted((folder / "images").iterdir())[::10]:
        with path.open("rb") as file:
            start = perf_counter()
            query, first = ask({"image": file}, 21)
        middle = perf_counter()
        rate(query, first[0], first[:20])
        fresh.append(middle - start)
        refined.append(perf_counter() - middle)
    return found | {"fresh": median(fresh), "refined": median(refined)}


def _ranked(answer: dict[str, Any]) -> list[int]:
    return [each["id"] for each in answer["neighbours"] if not each["same_image"]]


if __name__ == "__main__":
    import django

    os.environ["DJANGO_SETTINGS_MODULE"] = "irma_web.settings"
    django.setup()
    print(json.dumps(simulate(sys.argv[1], Path(sys.argv[2]))))
