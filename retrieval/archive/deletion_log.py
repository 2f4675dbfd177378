"""A file that lists every deletion for good, so that they outlast the database.

A line is a keyed hash and the JSON that it signs. It names neither a picture nor a patient.
"""

import json
import os
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

from django.conf import settings

from retrieval.archive.images import pseudonym
from retrieval.archive.models import Image

NAME = "deletions.log"


class Deletion(NamedTuple):
    #: In seconds since 1970. What an admin imported again after it is not meant.
    time: float
    #: ``place_of`` each image.
    places: list[str]
    patient: str
    #: Of its tombstones.
    marks: list[str]


def place_of(image: Image) -> str:
    """Stands for a picture in a collection. Ids will not do: a restore gives them out again."""
    return pseudonym(f"{image.collection.uuid}|{image.original_digest}")


def own_file() -> Path:
    return Path(settings.IRMA_DATA_DIR, NAME)


def note(deletions: Iterable[Deletion]) -> None:
    append("\n".join(f"{pseudonym(text)} {text}" for text in map(json.dumps, deletions)).encode())


def append(lines: bytes) -> None:
    own_file().touch(0o600)
    with own_file().open("ab") as file:
        file.write(b"\n" + lines)  # The break comes first, as a crash may have cut a line short.
        file.flush()
        os.fsync(file.fileno())


def read(path: Path) -> tuple[list[Deletion], int]:
    """Its deletions, and how many other lines it has: damaged ones, or another archive's."""
    deletions, others = [], 0
    with path.open(encoding="ascii", errors="replace") as file:
        for line in filter(None, map(str.strip, file)):
            signature, _, text = line.partition(" ")
            if text and signature == pseudonym(text):
                deletions.append(Deletion(*json.loads(text)))
            else:
                others += 1
    return deletions, others
