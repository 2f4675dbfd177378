"""Stores features that were computed elsewhere."""

from pathlib import Path
from typing import IO, Any

import numpy as np
from django.core.management import CommandError, CommandParser
from numpy.typing import NDArray

from features.descriptors.inserted import inserted
from features.engine import checks
from features.engine.contexts import Context
from features.engine.executor import LARGE
from features.engine.network import Network
from features.engine.plan import Plan
from features.errors import UserError
from retrieval.archive.changes import changing
from retrieval.archive.collections import add_collection_argument, collection_named
from retrieval.archive.models import Collection, Image
from retrieval.core import commands
from retrieval.core.batching import chunks, write_batches
from retrieval.evaluation.npz import image_ids, opened
from retrieval.pipeline import contexts, models
from retrieval.pipeline.contexts import Stored
from retrieval.pipeline.encoding import HEADER, pack

SUMMARY = "{context}: {inserted:,} inserted, {present:,} there already, {unknown:,} unknown images."
BATCH = 500
ANOTHER = "Features never change once stored, so choose another --name."


class Command(commands.Command):
    help = "Store features that were computed elsewhere, for the method `inserted`."

    def add_arguments(self, parser: CommandParser) -> None:
        add = parser.add_argument
        add("file", type=Path, metavar="FILE.npz", help="with the arrays images and features")
        add("--name", required=True, metavar="N")
        add_collection_argument(parser)

    def handle(self, file: Path, name: str, collection: str, **_: Any) -> None:
        try:
            with file.open("rb") as opened:
                result = insert_features(opened, name, collection_named(collection))
        except OSError as error:
            raise CommandError(f"{file}: {error.strerror}.") from None
        self.emit(result, SUMMARY.format(**result))


def insert_features(file: IO[bytes], name: str, collection: Collection) -> dict[str, Any]:
    """Stores the whole file or nothing of it. Images that the collection lacks are passed over."""
    context = _context(name)
    given, features = _read(file)
    ids = image_ids(given, "images", collection, None)
    values = dict(zip(ids[ids > 0].tolist(), features[ids > 0], strict=True))
    row, images = contexts.context_id(context), sorted(values)
    _check_layout(row, features[0])
    present = sum(
        _check_unchanged(row, {pk: values[pk] for pk in batch}) for batch in chunks(images, BATCH)
    )
    stored = Stored.of(models.Context.objects.all())
    readers = [stored.ids[key] for key in stored.following([context])]
    for batch in write_batches(images, BATCH):
        with changing(collection) as touched:
            contexts.save((row, pk, values[pk]) for pk in batch)
            # Experiments that failed on these images for lack of the feature try them again.
            failures = models.Failure.objects.filter(context__in=readers, image__in=batch)
            touched.update(failures.values_list("image", flat=True))
            failures.delete()
    counts = {"inserted": len(values) - present, "present": present}
    return {
        "context": context.name,
        "key": context.key,
        **counts,
        "unknown": len(ids) - len(values),
    }


def _context(name: str) -> Context:
    checks.check_name(name, "a feature")
    network = Network({"node": {"method": inserted.__name__, "name": name}}, {})
    return Plan.upto(network, ["node"]).contexts({})["node"]


def _read(file: IO[bytes]) -> tuple[NDArray[Any], NDArray[Any]]:
    with opened(file) as arrays:
        if not {"images", "features"} <= {*arrays}:
            raise UserError(
                "The file must hold the arrays images (ids or file names) and features "
                f"(a row for each), not: {', '.join(arrays) or 'nothing'}."
            )
        images, features = np.asarray(arrays["images"]).ravel(), np.asarray(arrays["features"])
    if features.dtype.kind not in "fiub" or features.shape[:1] != images.shape or not features.size:
        raise UserError(
            f"features must be numbers with a row for each of the {len(images):,} images, "
            f"not {features.dtype} of shape {features.shape}."
        )
    kept = features.dtype if features.dtype in (np.uint8, np.int8) else np.float32
    with np.errstate(over="ignore"):
        features = features.reshape(len(images), -1).astype(kept, copy=False)
    if features[0].nbytes > LARGE:
        raise UserError(f"A feature may have {LARGE:,} bytes, not {features[0].nbytes:,}.")
    for row in np.flatnonzero(~np.isfinite(features).all(axis=1))[:1]:
        raise UserError(f"The feature of {images[row]} holds NaN or an infinite value.")
    return images, features


def _check_layout(row: int, feature: NDArray[Any]) -> None:
    old = models.Feature.objects.filter(context=row).values_list("value", flat=True).first()
    if old and bytes(old[: HEADER.size]) != pack(feature)[: HEADER.size]:
        raise UserError(f"The features of that name have another length or type. {ANOTHER}")


def _check_unchanged(row: int, values: dict[int, NDArray[Any]]) -> int:
    """How many are stored already. The index holds one value for a picture, in any collection."""
    images = dict(Image.objects.filter(pk__in=values).values_list("digest", "pk"))
    copies = Image.objects.filter(digest__in=images).values_list("pk", "digest")
    owners = {pk: images[digest] for pk, digest in copies}
    old = contexts.load(row, [*owners])
    for pk, value in old.items():
        if bytes(value) != pack(values[owners[pk]]):
            raise UserError(f"Image {pk} has another value under that name. {ANOTHER}")
    return len(old.keys() & values.keys())
