"""Reading and replacing the findings and the notes of images."""

import json
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, Literal, NamedTuple

import numpy as np
from django.db.models import TextField
from django.db.models.functions import Cast

from retrieval.accounts.models import User
from retrieval.archive.changes import changing
from retrieval.archive.models import (
    LONGEST_FINDING,
    Collection,
    Edit,
    EditedImage,
    Findings,
    Image,
    Source,
    Subject,
)
from retrieval.archive.rows import Ids

#: Points (x, y), as fractions of the upright picture's width and height. A box has four.
Outline = Sequence[tuple[float, float]]
#: Fractions with this many decimals are exact to a tenth of a pixel in a picture of 10,000.
DECIMALS = 5


class Statement(NamedTuple):
    """That a finding is present or absent. Without a statement, it is not known."""

    name: str
    present: bool
    source: str = Source.IMPORTED.value
    outlines: Sequence[Outline] = ()


def finding_text(text: str) -> str:
    """A name as it is stored, so that "Fracture" and "fracture" are one finding."""
    return text.lower()[:LONGEST_FINDING]


def box(left: float, top: float, right: float, bottom: float) -> Outline:
    return (left, top), (right, top), (right, bottom), (left, bottom)


def normalised(statements: Iterable[Sequence[Any]]) -> list[Statement]:
    """Statements, or their JSON, as they would be read back: one for each name, in order of name.

    Of two about one finding, a prediction gives way, and then an absence. Two that agree share
    their outlines.
    """
    found: dict[str, Statement] = {}
    for given in statements:
        name, present, source, outlines = Statement(*given)
        inside = tuple(map(_inside, outlines)) if present and outlines else ()
        new = Statement(finding_text(name), bool(present), str(source), inside)
        old = found.get(new.name)
        if old is None or _weight(new) > _weight(old):
            found[new.name] = new
        elif _weight(new) == _weight(old):
            found[new.name] = old._replace(outlines=tuple(dict.fromkeys([*old.outlines, *inside])))
    return sorted(found.values())


def _inside(outline: Outline) -> Outline:
    def fraction(value: float) -> float:
        return round(min(max(float(value), 0.0), 1.0), DECIMALS)

    return tuple((fraction(x), fraction(y)) for x, y in outline)


def _weight(statement: Statement) -> tuple[bool, bool]:
    return statement.source != Source.PREDICTED, statement.present


def statements_of(images: Iterable[int]) -> dict[int, list[Statement]]:
    """Each image's statements in order of name, in one query. An unread image has none."""
    found = defaultdict(list)
    rows = Findings.objects.filter(image__in=list(images))
    for image, present, absent, drawn in rows.values_list("image", "present", "absent", "outlines"):
        found[image] = sorted(
            Statement(name, is_present, source, _outlines(drawn[name]) if name in drawn else ())
            for is_present, by_source in ((True, present), (False, absent))
            for source, names in by_source.items()
            for name in names
        )
    return found


def _outlines(stored: list[list[list[float]]]) -> tuple[Outline, ...]:
    return tuple(tuple((x, y) for x, y in outline) for outline in stored)


def stated(by_source: Mapping[str, list[str]]) -> list[str]:
    """The names in a stored ``present`` or ``absent``, without the predicted ones."""
    lists = (names for source, names in by_source.items() if source != Source.PREDICTED)
    return sorted(name for names in lists for name in names)


def images_by_finding(
    collection: Collection, state: Literal["present", "absent"], only: Sequence[int] | None = None
) -> dict[str, Ids]:
    """For each finding, the searchable images in that state, ascending. Predictions do not count.

    ``only`` limits them to the images that the change log names.
    """
    if only is None:
        rows = Findings.objects.filter(image__collection=collection)
    else:
        rows = Findings.objects.filter(image__in=only)
    # Most images share their list with many others, so each distinct one is parsed once.
    alike = defaultdict(list)
    texts = rows.filter(image__held=False).values_list("image", Cast(state, TextField()))
    for image, text in texts.iterator():
        alike[text].append(image)
    found: dict[str, list[int]] = defaultdict(list)
    for text, images in alike.items():
        for name in stated(json.loads(text)):
            found[name] += images
    return {name: np.sort(np.array(images, np.int64)) for name, images in found.items()}


def insert_findings(collection: Collection, findings: Mapping[int, Iterable[Statement]]) -> None:
    """For images without findings, inside the collection's ``changing``."""
    tidied = {image: normalised(statements) for image, statements in findings.items()}
    Findings.objects.bulk_create(_row(image, own) for image, own in tidied.items() if own)


def _row(image: int, statements: list[Statement]) -> Findings:
    present: dict[str, list[str]] = {}
    absent: dict[str, list[str]] = {}
    for each in statements:
        (present if each.present else absent).setdefault(each.source, []).append(each.name)
    outlines = {each.name: each.outlines for each in statements if each.outlines}
    return Findings(image_id=image, present=present, absent=absent, outlines=outlines)


def set_findings(
    collection: Collection,
    findings: Mapping[int, Iterable[Statement]],
    by: User | None = None,
    note: str = "",
) -> Edit:
    """Replace all statements about each image, given by its id, and keep who did it."""
    after = {image: normalised(statements) for image, statements in findings.items()}
    with changing(collection) as touched:
        before = statements_of(after)
        Findings.objects.filter(image__in=list(after)).delete()
        insert_findings(collection, after)
        touched.update(after)
        return Edit.record(collection, Subject.FINDINGS, before, after, by, note)


def flipped(outlines: Iterable[Outline]) -> tuple[Outline, ...]:
    return tuple(_inside([(1 - x, y) for x, y in outline]) for outline in outlines)


def flipped_statements(statements: Iterable[Sequence[Any]]) -> tuple[Statement, ...]:
    return tuple(each._replace(outlines=flipped(each.outlines)) for each in normalised(statements))


def flip_outlines(image: int) -> None:
    """Also those in its history, for an undo. Call it inside the ``changing`` that flips it."""
    for row in Findings.objects.filter(image=image).exclude(outlines={}):
        row.outlines = {name: flipped(own) for name, own in row.outlines.items()}
        row.save(update_fields=["outlines"])
    for entry in EditedImage.objects.filter(image=image, edit__subject=Subject.FINDINGS):
        entry.before, entry.after = map(flipped_statements, (entry.before, entry.after))
        entry.save()


def set_notes(
    collection: Collection, notes: Mapping[int, str], by: User | None = None, note: str = ""
) -> Edit:
    """Replace the notes of each image, given by its id, and keep who did it."""
    with changing(collection) as touched:
        before = dict(Image.objects.filter(pk__in=list(notes)).values_list("pk", "notes"))
        Image.objects.bulk_update([Image(pk=pk, notes=notes[pk]) for pk in notes], ["notes"])
        touched.update(notes)
        return Edit.record(collection, Subject.NOTES, before, notes, by, note)
