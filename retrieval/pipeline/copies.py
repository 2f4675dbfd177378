"""The copies of a query, which neither rank nor vote, in a search or in an evaluation.

A copy is what ``archive.identity`` takes for the same image, masked or not, or is the same picture
in another orientation. Pictures go by the first 64 bits of their digests, as in the engine.
"""

from collections.abc import Collection as Several
from functools import cache

import numpy as np
from django.db.models import Exists, OuterRef, Q, Value
from django.db.models.functions import NullIf

from features.engine.store import Numbers
from features.imaging import UnreadableImage
from features.turned_copies import turned_digests
from retrieval.archive.decoding import from_original
from retrieval.archive.identity import LOOKUPS, with_copies
from retrieval.archive.models import Image
from retrieval.core.batching import chunks
from retrieval.pipeline.roster import numbers


def copies_of_pictures(digests: Several[str]) -> Numbers:
    """These pictures, and those of all their copies."""
    shown = dict(Image.objects.showing(digests).values_list("pk", "digest"))
    others = copies_of_images(np.array([*shown], np.int64)).values()
    return np.unique(np.concatenate([numbers([*digests, *shown.values()]), *others]))


def copies_of_images(ids: Numbers) -> dict[int, Numbers]:
    """The pictures of each image's copies. An image is left out if all have its own picture."""
    found: dict[int, Numbers] = {}
    for some in chunks(ids.tolist(), LOOKUPS):
        images = Image.objects.filter(_has_relatives(), pk__in=some)
        found |= {image.pk: numbers(_pictures_of_copies(image)) for image in images}
    return found


def is_turned_copy(digest: str, image: Image) -> bool:
    """Whether the digest is that of the image's picture in another orientation."""
    try:
        return digest in from_original(image, turned_digests)
    except (FileNotFoundError, UnreadableImage):
        return False


def _pictures_of_copies(image: Image) -> list[str]:
    return [copy.digest for copy in with_copies([image], everywhere=True)]


@cache
def _has_relatives() -> Exists:
    """Whether another picture shares a UID or an original. Few do, and only those are compared."""
    # A blank field becomes NULL, which equals nothing.
    unmasked, instance, source = (
        NullIf(OuterRef(field), Value("")) for field in ("unmasked", "instance", "source_instance")
    )
    related = Q(digest=unmasked) | Q(unmasked=unmasked) | Q(unmasked=OuterRef("digest"))
    for uid in instance, source:
        related |= Q(instance=uid) | Q(source_instance=uid)
    related |= Q(checksum=OuterRef("checksum"))
    return Exists(Image.objects.filter(related).exclude(digest=OuterRef("digest")))
