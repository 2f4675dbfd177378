"""Times requests to a running server, and finds their floors by making them in this process."""

import statistics
from collections.abc import Iterator

from benchmarks.calls import CALLS, EMPTY, Call, get  # Sets Django up.

# isort: split
from django.test import Client

from benchmarks.measure import Timing
from benchmarks.needs import needs
from benchmarks.scene import Scene
from benchmarks.serving import Request, Served, follow, median_time


def timed_requests(scene: Scene, server: Served, repeats: int) -> Iterator[tuple[str, Timing]]:
    for name, call in CALLS.items():
        yield name, timed_request(call, scene, server, repeats)


def timed_request(call: Call, scene: Scene, server: Served, repeats: int) -> Timing:
    def seconds(call: Call) -> float:
        made = [call(scene, number) for number in range(repeats)]
        return median_time(lambda requests: list(map(server.ask, requests)), made)

    ours, empty = seconds(call), seconds(get(EMPTY))
    client, floors = Client(SERVER_NAME="localhost"), []

    def send(request: Request, headers: dict[str, str]) -> tuple[int, str]:
        found.seconds += empty
        client.cookies.load(headers.get("Cookie", ""))
        response = client.generic(*request, headers=headers)
        response.getvalue()
        return response.status_code, response.get("Location", "")

    for number in range(max(repeats // 3, 2)):
        with needs() as found:
            for request in call(scene, number):
                follow(request, send)
        floors.append(found.seconds)
    # The first may have had to load a kernel or read the collection.
    return Timing(ours, statistics.median(floors[1:]), statements=found.statements)
