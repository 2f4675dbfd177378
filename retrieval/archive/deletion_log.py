"""A file that lists what a restore must not take back: deletions, masks, holds and corrections.

A line is a keyed hash and the JSON that it signs. It names neither a picture nor a patient.
"""

import json
import os
from collections.abc import Iterable
from pathlib import Path
from typing import Any, NamedTuple

from django.conf import settings
from django.utils import timezone

from retrieval.archive.identity import pseudonym
from retrieval.archive.models import Image

NAME = "deletions.log"


class Deletion(NamedTuple):
    #: In seconds since 1970. It does not apply to images that an admin imported again later.
    time: float
    #: ``places_of`` each image.
    places: list[str]
    patient: str
    #: The marks of its tombstones.
    marks: list[str]


class Amendment(NamedTuple):
    time: float
    places: list[str]
    #: New values for any of ``held``, ``masks``, ``former`` and the parts of a filing.
    fields: dict[str, Any]


Line = Deletion | Amendment


def places_of(image: Image) -> set[str]:
    """Hashes that stand for an image in its collection, because a restore reuses ids.

    A redrawn image has another digest and a corrected one another file, so there are several.
    """
    names = {image.original_digest, image.checksum, image.instance, *image.former} - {""}
    return {pseudonym(f"{image.collection.uuid}|{name}") for name in names}


def own_file() -> Path:
    return Path(settings.IRMA_DATA_DIR, NAME)


def note_amendment(images: Iterable[Image], **fields: Any) -> None:
    places = sorted(place for image in images for place in places_of(image))
    note([Amendment(timezone.now().timestamp(), places, fields)])


def note(lines: Iterable[Line]) -> None:
    append("\n".join(f"{pseudonym(text)} {text}" for text in map(json.dumps, lines)).encode())


def append(lines: bytes) -> None:
    own_file().touch(0o600)
    with own_file().open("ab") as file:
        file.write(b"\n" + lines)  # The break comes first, as a crash may have cut a line short.
        file.flush()
        os.fsync(file.fileno())


def read(path: Path) -> tuple[list[Line], int]:
    """Its lines, and how many others it has: damaged ones, or another archive's."""
    lines: list[Line] = []
    others = 0
    with path.open(encoding="ascii", errors="replace") as file:
        for line in filter(None, map(str.strip, file)):
            signature, _, text = line.partition(" ")
            if text and signature == pseudonym(text):
                values = json.loads(text)
                kind = Amendment if len(values) == len(Amendment._fields) else Deletion
                lines.append(kind(*values))
            else:
                others += 1
    return lines, others
