"""What the archive claims about a film: whose it is, and its body parts, view and side."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from features.codes import Level, class_at, describe, is_clutter, parse_code
from features.codes.regions import region_of_words
from features.imaging.facts import narrowest_view, view_in_label, view_named
from retrieval.archive.categories import class_of, readable
from retrieval.archive.identity import LOOKUPS
from retrieval.archive.models import VOTING, Category, Collection, Image, Label
from retrieval.core.batching import chunks
from retrieval.pipeline.roster import roster_of


class Claims(NamedTuple):
    patient: str = ""
    #: From its labels, or else from its header. They are in lower case, and name no view.
    parts: tuple[str, ...] = ()
    view: str = ""
    side: str = ""
    sex: str = ""
    #: The header's body part, unless a label is in the same region.
    stray_part: str = ""
    pixels: int = 0
    digest: str = ""

    @classmethod
    def of(cls, patient: str, metadata: Mapping[str, str], labels: Sequence[str] = ()) -> "Claims":
        header = metadata.get("body_part", "")
        parts = sorted({part_in(label) for label in labels} - {""}) or [header.casefold()]
        agrees = not header or region_of_words(header) in map(_region_in, labels)
        return cls(
            patient,
            tuple(filter(None, parts)),
            metadata.get("view") or narrowest_view(map(view_in, labels)),
            metadata.get("laterality", ""),
            metadata.get("sex", ""),
            "" if agrees else header,
        )


def claims_of(images: Iterable[int]) -> dict[int, Claims]:
    """Deleted images are left out."""
    found, texts = {}, dict[int, str]()
    for some in chunks(images, LOOKUPS):
        links = Label.objects.filter(image__in=some, source__in=VOTING)
        by_image = defaultdict(list)
        for image, category in links.values_list("image", "category"):
            by_image[image].append(category)
        if new := {pk for own in by_image.values() for pk in own} - texts.keys():
            categories = Category.objects.filter(pk__in=new).select_related("meaning")
            texts |= {each.pk: _meant(each.meaning or each) for each in categories}
        rows = Image.objects.filter(pk__in=some)
        columns = "pk", "patient", "metadata", "width", "height", "digest"
        for pk, patient, metadata, width, height, digest in rows.values_list(*columns):
            claims = Claims.of(patient, metadata, [texts.get(each, "") for each in by_image[pk]])
            found[pk] = claims._replace(pixels=width * height, digest=digest)
    return found


def _meant(category: Category) -> str:
    return category.text if parse_code(category.text) else readable(category, None)


@lru_cache(maxsize=4096)
def _region_in(label: str) -> str | None:
    return class_of(label, Level.REGION) if label else None


@lru_cache(maxsize=4096)
def view_in(label: str) -> str:
    if not parse_code(label):
        return view_in_label(label)
    direction = class_at(label, Level.DIRECTION)
    return view_named(describe(direction[:2], Level.DIRECTION).split()[0]) if direction else ""


@lru_cache(maxsize=4096)
def part_in(label: str) -> str:
    """Such as "chest", for "Chest/PA" or for the code of a chest film."""
    if parse_code(label):
        return "" if is_clutter(label) else describe(label, Level.ANATOMY).casefold()
    return _without_view(label).casefold()


def _without_view(label: str) -> str:
    if not (view := view_in_label(label)):
        return label.strip()
    for gap in re.finditer(r"[\s/,_]+", label):
        before, after = label[: gap.start()], label[gap.end() :]
        if view_named(after) == view:
            return before
        if view_named(before) == view:
            return after
    return ""


def usual_label(collection: Collection, part: str, view: str | None) -> str | None:
    """The collection's commonest label with this body part and view, or with any view for None."""
    roster = roster_of(collection)
    used, sizes = np.unique_counts(roster.links["category"])
    counts = Counter({roster.categories[pk].text: n for pk, n in zip(used, sizes, strict=True)})
    fitting = (text for text, _ in counts.most_common() if part_in(text) == part)
    return next((text for text in fitting if view in (None, view_in(text))), None)


def label_with_view(collection: Collection, label: str, view: str) -> str:
    """The label for the same body part in another view. One that names no view stays."""
    if view_in(label) in ("", view):
        return label
    part = part_in(label) if parse_code(label) else _without_view(label)
    return usual_label(collection, part_in(label), view) or "/".join(filter(None, [part, view]))
