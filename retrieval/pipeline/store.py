"""The engine's store, on the database, the index and the file storage."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from typing import Any

import numpy as np
from django.conf import settings
from django.core.files.storage import default_storage
from django.db import connection
from numpy.typing import NDArray

from features.engine.batch import Batch
from features.engine.contexts import Context, digest
from features.engine.executor import LARGE, Model, StepFailed
from features.engine.plan import Plan
from features.engine.store import Images, Matrix, Numbers
from features.engine.types import Fit, Picture
from features.engine.values import References, Rows
from features.errors import UserError
from retrieval.archive.changes import one_writer
from retrieval.archive.decoding import decode_original
from retrieval.archive.models import Collection, Image
from retrieval.core.batching import chunks
from retrieval.pipeline import contexts, encoding, models
from retrieval.pipeline.copies import copies_of_images, is_turned_copy
from retrieval.pipeline.index import Index, Mapped
from retrieval.pipeline.matrices import open_matrix, record_matrix, write_matrix
from retrieval.pipeline.matrix_shards import MatrixShard, cut_matrix, sharded_blocks
from retrieval.pipeline.roster import DELETED, current_digests, unchanged
from retrieval.pipeline.runner import Progress, Runner, no_progress

#: The most features, and the most bytes of them, that are read at once.
BLOCK, BLOCK_BYTES = 4096, 64 << 20
#: How often work is begun again for images that have changed under it.
ATTEMPTS = 3


@contextmanager
def _in_any_thread() -> Iterator[None]:
    """Closes a database connection that the block opened, as a pooled thread never would."""
    was_connected = connection.connection is not None
    try:
        yield
    finally:
        if not was_connected:
            connection.close()


class DatabaseStore:
    """Fits belong to the first of the collections, and result matrices to all of them.

    Without ``keep_matrices``, a result matrix lives in memory only.

    Images may change while a job works with a list of them. A redrawn image then gives its new
    features. A deleted one gives a stand-in and is noted in ``deleted``, to be no candidate.
    """

    def __init__(
        self,
        collections: Sequence[Collection],
        progress: Progress = no_progress,
        keep_matrices: bool = True,
        share_matrices: bool = True,
    ) -> None:
        self.share_matrices = share_matrices and bool(settings.REDIS_URL)
        self.collections, self.keep_matrices = collections, keep_matrices
        self.progress, self.runner = progress, Runner(progress)
        self.deleted: set[int] = set()
        self._copies: dict[str, Mapping[int, Numbers]] = {}

    @_in_any_thread()
    def picture(self, image: int) -> Picture:
        row = Image.objects.filter(pk=image)
        try:
            return decode_original(row.get()).pixels
        except (Image.DoesNotExist, FileNotFoundError):
            if row.exists():
                raise
            return np.zeros((64, 64), np.uint8)

    def copies(self, images: Images) -> Mapping[int, Numbers]:
        if images.key not in self._copies:
            self._copies[images.key] = copies_of_images(images.ids)
        return self._copies[images.key]

    @_in_any_thread()
    def is_turned_copy(self, image: int, other: int) -> bool:
        rows = Image.objects.in_bulk([image, other])
        return len(rows) == 2 and is_turned_copy(rows[image].original_digest, rows[other])

    def index(self, model: Model, step: str, images: Images) -> Images:
        """Compute and index a step's features. Returns the images with the digests to look up."""
        lacking = indexed(model, step, images, self.progress)[1] < 0
        if not lacking.any():
            return images
        self.runner.complete(model, [step], images.ids[lacking])
        digests = images.digests.copy()
        digests[lacking] = current_digests(images.ids[lacking])
        there = digests != DELETED
        indexed(
            model, step, replace(images, digests=digests).take(there.nonzero()[0]), self.progress
        )
        return replace(images, digests=np.where(there, digests, images.digests))

    def features(
        self, model: Model, step: str, images: Images, attempts: int = ATTEMPTS
    ) -> References[Any]:
        images = self.index(model, step, images)
        found = Index(model.contexts[step].key).read(images.digests)
        data, slots = found.data, found.slots
        lacking = np.flatnonzero(slots < 0)
        deleted = current_digests(images.ids[lacking]) == DELETED
        self.deleted.update(images.ids[lacking[deleted]].tolist())
        if len(again := lacking[~deleted]):
            if attempts == 1:
                raise StepFailed(f"{step}: It fails on image {images.ids[again[0]]}.")
            more = self.features(model, step, images.take(again), attempts - 1)
            kept, added = slots >= 0, more.data[more.slots]
            data = np.concatenate([data[slots[kept]], added]) if kept.any() else added
            slots = np.where(kept, kept.cumsum() - 1, -1)
            slots[again] = np.arange(len(data) - len(again), len(data))
        if len(slots) and not len(data):
            if data.ndim == 1:
                raise StepFailed("Its images were deleted meanwhile.")
            data = np.zeros((1, *data.shape[1:]), data.dtype)
        return References(data, np.where(slots < 0, slots.max(initial=0), slots))

    def fit(self, context: Context, members: Images, estimate: Callable[[], Fit]) -> Fit:
        if (fit := stored_fit(self.collections[0], context)) is None:
            fit = estimate()
            save_fits(self.collections[0], [(context, fit)], members)
        return fit

    def matrix(
        self,
        context: Context,
        samples: Images,
        references: Images,
        blocks: Callable[[], Iterator[Matrix]],
    ) -> Matrix:
        stage = f"Comparing with {context.method}"

        def watched() -> Iterator[Matrix]:
            done = 0
            for block in blocks():
                done += len(block)
                self.progress(done, len(samples), stage)
                yield block

        if not self.keep_matrices:
            return np.concatenate(list(watched()))
        key = digest(context.key, samples.key, references.key)
        with suppress(models.ResultMatrix.DoesNotExist, OSError, ValueError):
            return open_matrix(models.ResultMatrix.objects.only("key").get(key=key))
        rows = watched()
        owners = [collection.pk for collection in self.collections]
        if self.share_matrices and (shards := cut_matrix(owners, context, samples, references)):
            rows = sharded_blocks(shards, stage, self.progress, shard_rows, watched)
        write_matrix(key, (len(samples), len(references)), rows)
        return self._keep(key, context, samples, references)

    def _keep(self, key: str, context: Context, samples: Images, references: Images) -> Matrix:
        """Opens a written matrix. It stays in the storage only if its images are as they were."""
        unsaved, row = models.ResultMatrix(key=key), contexts.context_id(context)
        values = open_matrix(unsaved)
        with one_writer():
            digests = current_digests(references.ids)
            self.deleted.update(references.ids[digests == DELETED].tolist())
            if np.array_equal(digests, references.digests) and unchanged(samples).all():
                record_matrix(key, self.collections, samples.ids, references.ids, context_id=row)
            else:
                default_storage.delete(unsaved.file_name)
        return values


def save_fits(collection: Collection, fits: list[tuple[Context, Fit]], members: Images) -> None:
    """Store those of these fits that are not stored.

    A fit with a deleted member is marked as outdated, so that a later purge replaces it.
    """
    by_key = {context.key: (context, fit) for context, fit in fits}
    with one_writer():
        rows = collection.fits.filter(context__key__in=[*by_key])
        stored = set(rows.values_list("context__key", flat=True))
        for context, fit in (pair for key, pair in by_key.items() if key not in stored):
            collection.fits.create(
                context_id=contexts.context_id(context),
                value=encoding.pack_fit(fit),
                members=encoding.pack(members.digests),
                outdated=not unchanged(members).all(),
            )


def stored_fit(collection: Collection, context: Context) -> Fit | None:
    rows = models.Fit.objects.filter(context__key=context.key, collection=collection)
    value = rows.values_list("value", flat=True).first()
    return None if value is None else encoding.unpack_fit(bytes(value))


def restore(collection: Collection, plan: Plan, salts: dict[str, str]) -> Model | None:
    """A model from its stored fits, or None if one is gone."""
    contexts = plan.contexts(salts)
    fits = {name: stored_fit(collection, contexts[name]) for name in salts}
    whole = {name: fit for name, fit in fits.items() if fit is not None}
    return Model(plan, whole, salts) if len(whole) == len(fits) else None


def shard_rows(shard: MatrixShard, progress: Progress) -> Matrix | None:
    """Reads a shard's rows, or computes and stores them. None if one of its fits is gone."""
    owners = [Collection.objects.get(pk=pk) for pk in shard.collections]
    model = restore(owners[0], shard.plan(), shard.salts)
    if model is None:
        return None
    if model.contexts[shard.key].key != shard.key:
        raise UserError("This worker has another version of a method.")
    store = DatabaseStore(owners, progress, share_matrices=False)
    return Batch(store, *shard.images()).matrix(model, model.plan[shard.key])


def indexed(
    model: Model, step: str, images: Images, progress: Progress = no_progress
) -> tuple[Mapped, Rows]:
    """A step's index, with what the database has for these images, and their slots in it."""
    context = model.contexts[step]
    index = Index(context.key)
    mapped = index.map()
    slots = mapped.slots(images.digests)
    if (slots >= 0).all():
        return mapped, slots
    absent, row = images.take(np.flatnonzero(slots < 0)), contexts.context_id(context)

    def blocks() -> Iterator[tuple[Numbers, NDArray[Any]]]:
        size = _block_size(row, len(absent))
        for rows in chunks(range(len(absent)), size):
            progress(rows[0], len(absent), f"Indexing {step}")
            block = absent.take(np.array(rows))
            if values := contexts.load(row, block.ids.tolist()):
                # A redrawn image's new feature must not be indexed under its old digest.
                found = np.isin(block.ids, [*values]) & unchanged(block)
                if found.any():
                    packed = [values[image] for image in block.ids[found].tolist()]
                    yield block.digests[found], encoding.unpack_all(packed)

    try:
        index.extend(blocks())
    except ValueError as error:
        raise StepFailed(f"{step}: {error} Scale the picture to a fixed size first.") from None
    mapped = index.map()
    return mapped, mapped.slots(images.digests)


def _block_size(context: int, count: int) -> int:
    if count * LARGE <= BLOCK_BYTES:
        return BLOCK
    values = models.Feature.objects.filter(context=context).values_list("value", flat=True)
    return min([BLOCK, *(BLOCK_BYTES // len(value) for value in values[:1])])
