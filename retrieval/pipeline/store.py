"""The engine's store, on the database, the index and the file storage."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from typing import Any

import numpy as np
from django.conf import settings
from numpy.typing import NDArray

from features.engine.contexts import Context, digest
from features.engine.executor import LARGE, Model, StepFailed
from features.engine.store import Images, Matrix, Numbers
from features.engine.types import Fit, Picture
from features.engine.values import References, Rows
from retrieval.archive.decoding import decode_original
from retrieval.archive.models import Collection, Image
from retrieval.pipeline import encoding, feature_table, models
from retrieval.pipeline.index import Index, Mapped
from retrieval.pipeline.matrices import open_matrix, save_matrix
from retrieval.pipeline.runner import Progress, Runner, no_progress

#: The most features, and the most bytes of them, that are read at once.
BLOCK, BLOCK_BYTES = 4096, 64 << 20
#: The fewest entries of a result matrix that are worth another worker's while.
SHARE_ENTRIES = 1 << 20


class DatabaseStore:
    """Fits belong to the first of the collections, and result matrices to all of them.

    Without ``keep_matrices``, a result matrix lives in memory only.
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

    def picture(self, image: int) -> Picture:
        return decode_original(Image.objects.get(pk=image)).pixels

    def features(self, model: Model, step: str, images: Images) -> References[Any]:
        mapped, slots = indexed(model, step, images, self.progress)
        if (slots < 0).any():
            self.runner.complete(model, [step], images.ids[slots < 0])
            mapped, slots = indexed(model, step, images, self.progress)
        if (slots < 0).any():
            lost = images.ids[slots < 0][0]
            raise StepFailed(f"{step}: Image {lost} failed, or was deleted meanwhile. Try again.")
        return mapped.references(slots)

    def fit(self, context: Context, members: Images, estimate: Callable[[], Fit]) -> Fit:
        if (fit := stored_fit(self.collections[0], context)) is None:
            fit = estimate()
            models.Fit.objects.get_or_create(
                {"value": encoding.pack_fit(fit), "members": encoding.pack(members.digests)},
                context_id=feature_table.context_id(context),
                collection=self.collections[0],
            )
        return fit

    def matrix(
        self,
        context: Context,
        samples: Images,
        references: Images,
        blocks: Callable[[], Iterator[Matrix]],
    ) -> Matrix:
        def watched() -> Iterator[Matrix]:
            done = 0
            for block in blocks():
                done += len(block)
                self.progress(done, len(samples), f"Comparing with {context.method}")
                yield block

        if not self.keep_matrices:
            return np.concatenate(list(watched()))
        key = digest(context.key, samples.key, references.key)
        with suppress(models.ResultMatrix.DoesNotExist, OSError, ValueError):
            return open_matrix(models.ResultMatrix.objects.only("key").get(key=key))
        ids = samples.ids, references.ids
        row = feature_table.context_id(context)
        rows = watched()
        if self.share_matrices and len(samples) * len(references) >= 4 * SHARE_ENTRIES:
            from retrieval.pipeline.shared_matrices import shared_blocks  # It needs this store.

            rows = shared_blocks(self, context, samples, references)
        return open_matrix(save_matrix(key, self.collections, *ids, rows, context_id=row))


def stored_fit(collection: Collection, context: Context) -> Fit | None:
    rows = models.Fit.objects.filter(context__key=context.key, collection=collection)
    value = rows.values_list("value", flat=True).first()
    return None if value is None else encoding.unpack_fit(bytes(value))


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
    absent, row = images.take(np.flatnonzero(slots < 0)), feature_table.context_id(context)

    def blocks() -> Iterator[tuple[Numbers, NDArray[Any]]]:
        size = _block_size(row, len(absent))
        for start in range(0, len(absent), size):
            progress(start, len(absent), f"Indexing {step}")
            ids = absent.ids[start : start + size].tolist()
            if values := feature_table.load(row, ids):
                found = [image in values for image in ids]
                digests = absent.digests[start : start + size][found]
                yield digests, encoding.unpack_all([values[i] for i in ids if i in values])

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
