"""Removes what was derived from deleted images and is not a row that goes with them."""

from typing import Any

from django.core.files.storage import default_storage
from django.db import transaction
from django.db.models.signals import post_delete
from django.dispatch import receiver

from retrieval.archive.models import Collection
from retrieval.archive.signals import deleting_images, pictures_gone
from retrieval.pipeline.models import ResultMatrix


@receiver(pictures_gone)
def erase_from_indexes(digests: set[str], **_: Any) -> None:
    from retrieval.pipeline.index import Index
    from retrieval.pipeline.roster import numbers

    for index in Index.all().values():
        index.erase(numbers(list(digests)))


@receiver(deleting_images)
def drop_computed_matrices(collection: Collection, **_: Any) -> None:
    """They are kept for one exact set of images, so none would be read again."""
    collection.matrices.exclude(context=None).only("key").delete()


@receiver(post_delete, sender=ResultMatrix)
def delete_matrix_file(instance: ResultMatrix, **_: Any) -> None:
    transaction.on_commit(lambda: default_storage.delete(instance.file_name))
