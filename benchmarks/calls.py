"""The requests that are timed. Each is made anew for a scene and the number of its repetition."""

import json
from collections.abc import Callable
from typing import Any

from benchmarks.collections import label
from benchmarks.scene import Scene
from benchmarks.serving import Request, multipart

Call = Callable[[Scene, int], list[Request]]

EMPTY = "/api/v1/collections/"
RESULT = "/queries/{query}/"
ADDRESSES = {
    "search page": "/?collection={c}",
    "result of an upload": RESULT,
    "result of an archive image": "/?image={image}",
    "result in a category": "/?image={image}&category=chest",
    "result, context switched": "/?image={image}&context={context}",
    "result as CSV": RESULT + "?as=csv",
    "viewer": "/viewer/?result=" + RESULT,
    "viewer's pixels": "/archive/{image}/pixels",
    "list of queries": "/queries/",
    "teaching set": "/sets/{set}/",
    "archive": "/archive/?collection={c}&page={page}",
    "archive, a category": "/archive/?collection={c}&category=chest&page={page}",
    "archive, context switched": "/archive/?collection={c}&context={context}&page={page}",
    "image": "/archive/{image}/",
    "thumbnail": "/archive/{image}/thumbnail.jpg",
    "picture": "/archive/{image}/picture.jpg",
    "feature browser": "/features/?collection={c}",
    "an image's features": "/features/images/{image}/",
    "a feature": "/features/images/{image}/{context}/",
    "review queue": "/review/?collection={c}",
    "label changes": "/review/changes/?collection={c}",
    "terms": "/review/terms/?collection={c}",
    "regions": "/regions/?collection={c}",
    "list of evaluations": "/evaluation/?collection={c}",
    "evaluation report": "/evaluation/{run}/",
    "evaluation's samples": "/evaluation/{run}/samples/?page={page}",
    "networks": "/networks/",
    "builder": "/networks/experiments/icons/",
    "jobs": "/jobs/",
    "imports": "/imports/",
    "status": "/status/",
    "API: result again": "/api/v1/queries/{query}/",
    "API: images": "/api/v1/images/?collection={c}",
    "API: categories": "/api/v1/categories/?collection={c}",
    "API: review queue": "/api/v1/review/?collection={c}",
    "API: evaluation": "/api/v1/runs/{run}/",
    "API: a feature": "/api/v1/features/images/{image}/{context}/",
}


def get(address: str) -> Call:
    def call(scene: Scene, number: int) -> list[Request]:
        fields = scene.fields | {"image": scene.fields["image"] + number, "page": 1 + number % 5}
        return [Request("GET", address.format_map(fields))]

    return call


def _upload(address: str, kind: str) -> Call:
    return lambda scene, _: [multipart(address.format_map(scene.fields), scene.uploads[kind])]


def _post(path: str, body: Any) -> Request:
    return Request("POST", path, json.dumps(body).encode(), "application/json")


def _feedback(scene: Scene, number: int) -> list[Request]:
    ratings = {pk: (-1, 1)[pk % 2] for pk in scene.spare[number : number + 10]}
    return [_post(f"/api/v1/queries/{scene.fields['query']}/feedback/", {"ratings": ratings})]


def _relabel(scene: Scene, number: int) -> list[Request]:
    return [_post("/api/v1/labels/", {"labels": {scene.spare.pop(): [label(number)]}})]


def _delete(scene: Scene, number: int) -> list[Request]:
    return [Request("DELETE", f"/api/v1/images/{scene.spare.pop()}/")]


def _then(first: Call, second: Call) -> Call:
    return lambda scene, number: first(scene, number) + second(scene, number)


CALLS: dict[str, Call] = {name: get(address) for name, address in ADDRESSES.items()} | {
    "upload by page, PNG": _upload("/?collection={c}", "PNG"),
    "upload by page, DICOM": _upload("/?collection={c}", "DICOM"),
    "API: upload, PNG": _upload("/api/v1/queries/?collection={c}", "PNG"),
    "API: upload, DICOM": _upload("/api/v1/queries/?collection={c}", "DICOM"),
    "API: feedback": _feedback,
    "API: relabel": _relabel,
    "API: delete": _delete,
    "relabel, then a result": _then(_relabel, get(RESULT)),
    "relabel, then the review queue": _then(_relabel, get(ADDRESSES["review queue"])),
    "delete, then a result": _then(_delete, get(RESULT)),
}
