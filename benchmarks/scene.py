"""A collection in use: with unlabelled images, an evaluation, a query and a teaching set."""

import io
import json
from dataclasses import dataclass
from typing import Any

from benchmarks.collections import augmented  # Sets Django up.

# isort: split
from django.core.management import call_command
from django.test import RequestFactory

from benchmarks.uploads import large_dicom
from features.imaging.pictures import png
from retrieval.accounts.models import User
from retrieval.accounts.roles import Role
from retrieval.archive.labels import set_labels
from retrieval.archive.models import Collection
from retrieval.pipeline.experiments import current_default
from retrieval.search.models import Query, TeachingSet
from retrieval.search.queries import read_upload
from retrieval.workbench.switch import choices


@dataclass(frozen=True)
class Scene:
    collection: Collection
    admin: User
    #: What fills the braces in addresses and commands.
    fields: dict[str, Any]
    #: Labelled images that may be changed or deleted.
    spare: list[int]
    uploads: dict[str, bytes]


def scene(collection: Collection) -> Scene:
    """One image in twenty has no label, and up to 100 are evaluated. No upload is in it."""
    ids = list(collection.images.order_by("pk").values_list("pk", flat=True))
    unlabelled, others = ids[-(len(ids) // 20) :], ids[: -(len(ids) // 20)]
    for start in range(0, len(unlabelled), 1000):
        set_labels(collection, {pk: [] for pk in unlabelled[start : start + 1000]})
    tested = others[: min(100, len(others) // 4)]
    collection.images.filter(pk__in=tested).update(split="test")
    admin = User.objects.get_or_create(username="bench", role=Role.ADMIN)[0]
    uploads = {"PNG": png(augmented(10**6)), "DICOM": large_dicom()}
    upload = read_upload(io.BytesIO(uploads["PNG"]), admin)
    (query := Query.begin(upload, {"collection": collection.name}, admin)).save()
    taught = TeachingSet.objects.create(owner=admin, name=collection.name)
    taught.images.set(tested[:24])
    request = RequestFactory().get("/")
    request.user = admin
    offered = choices(request, collection, current_default(collection))
    fields = {
        "c": collection.name,
        "image": tested[0],
        "query": query.pk,
        "set": taught.pk,
        "context": next(choice.key for choice in offered if choice.name.startswith("sobel")),
    }
    _irma("categorise", "--collection", collection.name)
    run = _irma("evaluate", "--collection", collection.name, "--split", "test", "--shortlist")
    return Scene(collection, admin, fields | {"run": run["id"]}, others[len(tested) :], uploads)


def _irma(*arguments: str) -> Any:
    call_command(*arguments, "--json", stdout=(printed := io.StringIO()), stderr=io.StringIO())
    return json.loads(printed.getvalue())
