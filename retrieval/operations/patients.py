"""Finds the patient whom an admin means, and deletes them. One id may belong to several."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

from django.db.models import Q
from django.http import HttpRequest

from features.errors import UserError
from retrieval.archive.deletion import disputed_copies, erase_patients
from retrieval.archive.identity import Patient
from retrieval.archive.models import Image
from retrieval.archive.upgrade import header_of, identify, try_unread_again, unidentified
from retrieval.ingest.models import Import
from retrieval.pipeline import redraw

#: A request reads this many headers of an upgraded archive itself. More are left to the job.
MOST_HEADERS = 500


@dataclass
class PatientMatch:
    """A patient with the id that was asked for."""

    key: str
    images: list[Image]

    @property
    def collections(self) -> list[str]:
        return sorted({image.collection.name for image in self.images})

    @property
    def issuer(self) -> str | None:
        """Blank for none, and None for a table's own id. No row has it, so a file is read."""
        issued = (i for i in self.images if not i.local_patient)
        # The header of a film that an admin has moved here names somebody else.
        if not (image := min(issued, key=lambda i: "patient" in i.overruled, default=None)):
            return None
        if image.patient == image.patient_number:
            return ""
        stated = (header_of(image) or ("",))[0]
        if Patient.issued(stated).key == self.key:
            return stated.partition("|")[0]
        imports = Import.objects.filter(entries__image=image)
        return next((each.options.issuer for each in imports if each.options.issuer), "unknown")

    @property
    def origin(self) -> str:
        if (issuer := self.issuer) is None:
            return "a label file's own id"
        return f"issuer {issuer}" if issuer else "no issuer"

    def as_json(self) -> dict[str, Any]:
        ids = [image.pk for image in self.images]
        return {"issuer": self.issuer, "collections": self.collections, "images": ids}

    def __str__(self) -> str:
        return (
            f"{self.origin}, in {', '.join(self.collections)}: "
            f"{len(self.images):,} of the images, such as image {self.images[0].pk}"
        )


class UnknownPatient(UserError):
    status = 404


class UnclearPatient(UserError):
    """It cannot be told whom the admin means. ``matches`` are the patients to choose from."""

    status = 409

    def __init__(self, message: str, matches: Iterable[PatientMatch] = ()) -> None:
        super().__init__(message)
        self.matches = list(matches)


@dataclass
class PatientChoice:
    """The patients to delete, and those with the same id who stay."""

    chosen: list[PatientMatch]
    others: list[PatientMatch]

    def erase(self, request: HttpRequest | None) -> "Erased":
        disputed = {image.pk for each in self.chosen for image in disputed_copies(each.key)}
        ids = erase_patients([each.key for each in self.chosen], request)
        # Images of the others go too if they are copies that only a table gave to them.
        gone = set(ids)
        left = (PatientMatch(o.key, [i for i in o.images if i.pk not in gone]) for o in self.others)
        return Erased(ids, [each for each in left if each.images], sorted(disputed - gone))


@dataclass
class Erased:
    images: list[int]
    others: list[PatientMatch]
    #: The images that stay as another patient's: copies, and films that an admin has moved.
    copies: list[int]

    def as_json(self) -> dict[str, Any]:
        left = {"others": [each.as_json() for each in self.others], "copies": self.copies}
        return {"images": self.images} | {name: some for name, some in left.items() if some}

    @property
    def remaining(self) -> list[str]:
        """Sentences on what is still there."""
        lines = [f"Another patient with this id remains ({each})." for each in self.others]
        if self.copies:
            listed = ", ".join(map(str, self.copies))
            lines.append(
                f"These images remain, as they are filed under another patient: {listed}. "
                "Each is a copy of a deleted one, or its original still names the deleted patient."
            )
        return lines


def find_patients(
    request: HttpRequest | None,
    patient_id: str = "",
    issuer: str | None = None,
    image: int | None = None,
    all_issuers: bool = False,
) -> PatientChoice:
    """From an id, or from one of the patient's images. Raises UnknownPatient or UnclearPatient."""
    _catch_up(request)
    if image is not None:
        if not (own := Image.objects.filter(pk=image).exclude(patient="").first()):
            raise UnknownPatient(f"There is no image {image} with a known patient.")
        wanted = Patient(own.patient, own.patient_number or own.patient)
    else:
        wanted = Patient.issued(f"{(issuer or '').strip()}|{patient_id.strip()}")
    matches = _matches(wanted)
    if not matches:
        raise UnknownPatient("No image has this patient. The id must be as in the imported files.")
    if all_issuers or (image is None and issuer is None and len(matches) == 1):
        return PatientChoice(matches, [])
    chosen = [each for each in matches if each.key == wanted.key]
    if image is None and issuer is None:
        raise UnclearPatient(f"{len(matches)} patients have this id.", matches)
    if not chosen:
        raise UnclearPatient("Nobody has this id under that issuer.", matches)
    return PatientChoice(chosen, [each for each in matches if each.key != wanted.key])


def _catch_up(request: HttpRequest | None) -> None:
    """No patient can be told apart before an upgraded archive's headers have been read."""
    try_unread_again()
    if request and (left := unidentified().count()) > MOST_HEADERS:
        redraw.submit_due(asked=True)
        raise UnclearPatient(
            f"After the upgrade, the headers of {left:,} images have yet to be read. "
            "Try again when the job that reads the originals has got past them."
        )
    identify(unidentified())


def _matches(wanted: Patient) -> list[PatientMatch]:
    found: dict[str, PatientMatch] = {}
    images = Image.objects.filter(Q(patient_number=wanted.number) | Q(patient=wanted.key))
    for image in images.select_related("collection").order_by("pk"):
        found.setdefault(image.patient, PatientMatch(image.patient, [])).images.append(image)
    return list(found.values())
