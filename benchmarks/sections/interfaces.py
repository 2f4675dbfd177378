"""Each page, endpoint and command at three sizes, beside its floor.

A request's floor is an empty authenticated request, its SQL, and its bare decoding and kernels.
A command's floor is a command that only starts. Requests run in this process, without HTTP.
"""

import io
import json
import subprocess
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

from benchmarks.collections import augmented, filled, labels  # Sets Django up.

# isort: split
from django.db import connection
from django.test import Client

from benchmarks.floors import bare_query
from benchmarks.installation import install
from benchmarks.measure import Row, best_time, duration
from benchmarks.serving import IRMA, median_time, served
from benchmarks.uploads import large_dicom
from features.imaging import read_reduced
from features.imaging.pictures import png
from retrieval.accounts.models import Token, User
from retrieval.accounts.roles import Role
from retrieval.archive.labels import set_labels
from retrieval.archive.models import Collection

PAGES = [
    "/?collection={c}",
    "/?collection={c}&image={image}",
    "/?collection={c}&image={image}&category=chest",
    "/archive/?collection={c}",
    "/archive/?collection={c}&category=chest&page=3",
    "/archive/{image}/",
    "/archive/{image}/thumbnail.jpg",
    "/viewer/?at={image}",
    "/features/images/{image}/",
    "/review/?collection={c}",
    "/evaluation/{run}/",
    "/evaluation/{run}/samples/",
    "/api/v1/images/?collection={c}",
    "/api/v1/categories/?collection={c}",
    "/api/v1/review/?collection={c}",
    "/api/v1/runs/{run}/",
]
#: Of each collection's first images, this many lose their labels, and as many again are evaluated.
SOME = 100
REPEATS = 9


@dataclass(frozen=True)
class Timing:
    seconds: float
    floor: float
    #: How many times longer it may take with ten times the images.
    growth: float = 2


def rows(quick: bool) -> Iterator[Row]:
    sizes = [300] if quick else [1000, 12_000, 120_000]
    timings = [dict(_measure(filled(size, files=min(size, 1000)), quick)) for size in sizes]
    for what, last in timings[-1].items():
        seconds = [each[what].seconds for each in timings]
        met = quick or seconds[-1] <= last.growth * seconds[-2]
        ours, floor = " / ".join(map(duration, seconds)), f"floor {duration(last.floor)}"
        bar = "" if quick else f"grows {last.growth:g}x at most"
        yield Row(what, ours, floor, last.floor / last.seconds, bar, met)
    helped = best_time(lambda: _irma("--help"), 3)
    yield Row("irma --help", duration(helped), bar="0.5 s", met=helped < 0.5)
    with served() as server:
        ready = server.seconds_to_ready
    yield Row(f"irma serve, {sum(sizes):,} images", duration(ready), bar="5 s", met=ready < 5)


def _measure(collection: Collection, quick: bool) -> Iterator[tuple[str, Timing]]:
    ids = list(collection.images.order_by("pk").values_list("pk", flat=True)[: 2 * SOME + 1])
    set_labels(collection, {pk: [] for pk in ids[:SOME]})
    collection.images.filter(pk__in=ids[SOME:]).update(split="test")
    uploads = {"512 px PNG": png(augmented(10**6)), "15-megapixel DICOM": large_dicom()}
    evaluated = {}
    for what, timing, output in _commands(collection, uploads, quick):
        evaluated = json.loads(output) if what.startswith("irma evaluate") else evaluated
        yield what, timing
    collection.refresh_from_db()
    yield from _requests(collection, ids[SOME:], evaluated["id"], uploads)


def _commands(
    collection: Collection, uploads: dict[str, bytes], quick: bool
) -> Iterator[tuple[str, Timing, str]]:
    chosen = "--collection", collection.name
    commands = {
        "irma categorise": (2, "categorise", *chosen),
        "irma evaluate, 100 samples": (
            12,
            "evaluate",
            *chosen,
            "--split",
            "test",
            "--shortlist",
            "--json",
        ),
    }
    if not quick:
        for name, data in uploads.items():
            (install() / name).write_bytes(data)
            commands[f"irma query, {name}"] = 2, "query", str(install() / name), *chosen
        commands["irma run_experiment, again"] = 12, "run_experiment", "icons", *chosen
        commands["irma export_labels"] = 12, "export_labels", *chosen
        commands["irma backup"] = 12, "backup", str(install() / f"{collection.name}.backup")
    start = best_time(lambda: _irma("create_token", "idle"), 1)
    for what, (growth, *arguments) in commands.items():
        began = time.perf_counter()
        output = _irma(*arguments)
        yield what, Timing(time.perf_counter() - began, start, growth), output
    (install() / f"{collection.name}.backup").unlink(missing_ok=True)


def _requests(
    collection: Collection, ids: list[int], run: int, uploads: dict[str, bytes]
) -> Iterator[tuple[str, Timing]]:
    admin = User.objects.get_or_create(username="bench", role=Role.ADMIN)[0]
    token = {"Authorization": f"Token {Token.objects.issue(admin, Role.ADMIN)}"}
    client = Client(SERVER_NAME="localhost", headers=token)
    empty = _timed(lambda _: client.get("/api/v1/collections/"), 0).seconds
    decoding = median_time(read_reduced, [uploads["512 px PNG"]] * REPEATS)
    kernels = bare_query(collection, [uploads["512 px PNG"]] * REPEATS) - decoding
    for page in PAGES:
        url = page.format(c=collection.name, image=ids[0], run=run)
        bare = empty + kernels * ("&image=" in page)
        yield f"GET {page}", _timed(lambda _, url=url: client.get(url), bare)  # type: ignore[misc]
    for name, data in uploads.items():

        def upload(_: int, data: bytes = data) -> Any:
            return client.post(
                f"/api/v1/queries/?collection={collection.name}", {"image": io.BytesIO(data)}
            )

        yield (
            f"API upload, {name}",
            _timed(upload, empty + bare_query(collection, [data] * REPEATS)),
        )

    def relabel(number: int) -> Any:
        body = {"labels": {ids[number]: [labels()[number + 500]]}}
        return client.post("/api/v1/labels/", body, content_type="application/json")

    yield "API relabelling", _timed(relabel, empty)
    yield (
        "API deletion",
        _timed(lambda number: client.delete(f"/api/v1/images/{ids[number]}/"), empty),
    )


def _timed(request: Callable[[int], Any], bare: float) -> Timing:
    """The median of several requests. The floor gains the time that their SQL took."""
    sql = [0.0] * REPEATS

    def call(number: int) -> None:
        def watched(execute: Callable[..., Any], *arguments: Any) -> Any:
            start = time.perf_counter()
            result = execute(*arguments)
            sql[number] += time.perf_counter() - start
            return result

        with connection.execute_wrapper(watched):
            response = request(number)
        assert response.status_code in (200, 204), (response.status_code, response.request)

    return Timing(median_time(call, range(REPEATS)), bare + sorted(sql)[REPEATS // 2])


def _irma(*arguments: str) -> str:
    return subprocess.run([*IRMA, *arguments], check=True, capture_output=True, text=True).stdout
