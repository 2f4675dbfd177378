"""Finds the archive's copies of an upload that was decoded coarsely, and so has no true digest.

They are known by the file's checksum, by its DICOM instance, or else by their size and their look.
"""

from collections.abc import Collection as Several
from collections.abc import Iterable
from contextlib import suppress
from typing import Any

from django.db.models import Q

from features.engine.executor import turned
from features.engine.types import Picture
from features.imaging import Radiograph
from features.imaging.likeness import SAME_EXPOSURE, SAME_PICTURE, agreement
from features.imaging.pictures import jpeg
from features.intake import THUMBNAIL
from retrieval.archive.identity import pseudonym, stored_thumbnail
from retrieval.archive.models import Image
from retrieval.search.models import Query


def traits_of(radiograph: Radiograph) -> dict[str, Any] | None:
    """The value of ``Query.coarse``."""
    if not radiograph.coarse:
        return None
    return {
        "checksum": radiograph.digest,
        "instances": list(map(pseudonym, radiograph.instances)),
        "sides": sorted([radiograph.width, radiograph.height]),
    }


def same_upload(first: Query, second: Query) -> bool:
    return first.digest == second.digest or bool(first.coarse and first.coarse == second.coarse)


def named_copies(query: Query, picture: Picture) -> list[Image]:
    """The images with its file, or with its instance and exposure. Some anonymisers repeat UIDs."""
    checksum, uids = _traits(query)["checksum"], _traits(query)["instances"]
    named = Q(checksum=checksum) | Q(instance__in=uids) | Q(source_instance__in=uids)
    images = list(Image.objects.filter(named))
    same_file = [image for image in images if image.checksum == checksum]
    return _adopt(query, same_file or _alike(picture, images, SAME_EXPOSURE))


def copies_among(query: Query, picture: Picture, turn: int, ids: Several[int]) -> list[Image]:
    """Those of its nearest images that show its picture, turned so."""
    sides = _traits(query)["sides"]
    images = Image.objects.filter(pk__in=ids, width__in=sides, height__in=sides)
    copies = _alike(turned(picture, turn), images, SAME_PICTURE)
    return copies if turn else _adopt(query, copies)


def uploads_of(images: Several[Image]) -> list[int]:
    """The ids of the coarse uploads that have the file or the instance of one of these images."""
    names = {name for i in images for name in (i.checksum, i.instance, i.source_instance)}
    rows = Query.objects.filter(coarse__isnull=False).values_list("pk", "coarse")
    return [pk for pk, traits in rows if names & _names(traits)]


def _traits(query: Query) -> dict[str, Any]:
    return query.coarse or {}


def _names(traits: Any) -> set[str]:
    return {traits["checksum"], *traits["instances"]}


def _adopt(query: Query, copies: list[Image]) -> list[Image]:
    """The query takes a copy's digest, so that all that goes by digests takes the two for one."""
    if copies and query.digest == _traits(query)["checksum"]:
        query.digest = copies[0].original_digest
        Query.objects.filter(pk=query.pk).update(digest=query.digest)
    return copies


def _alike(picture: Picture, images: Iterable[Image], least: float) -> list[Image]:
    if not (images := list(images)):
        return []
    thumbnail, found = jpeg(picture, THUMBNAIL), []
    for image in images:
        with suppress(OSError):  # Its thumbnail is missing or damaged.
            if agreement(thumbnail, stored_thumbnail(image)) >= least:
                found.append(image)
    return found
