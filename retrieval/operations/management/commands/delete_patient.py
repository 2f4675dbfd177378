from typing import Any

from django.core.management import CommandError, CommandParser

from retrieval.archive.erasure import erase_patient, images_of
from retrieval.operations.patients import UnknownPatient, find_patient
from retrieval.operations.terminal import DeletingCommand


class Command(DeletingCommand):
    help = "Delete a patient's images from all collections for good."

    def add_arguments(self, parser: CommandParser) -> None:
        who = parser.add_mutually_exclusive_group(required=True)
        who.add_argument("patient_id", nargs="?", default="", metavar="PATIENT_ID")
        who.add_argument("--image", type=int, metavar="ID", help="the patient of this image")
        parser.add_argument("--issuer", default="", help="IssuerOfPatientID, if the files had one")
        parser.add_argument("--dry-run", action="store_true", help="only list the images")

    def handle(self, *, patient_id: str, issuer: str, image: int | None, **flags: Any) -> None:
        try:
            patient = find_patient(patient_id, issuer, image)
        except UnknownPatient as error:
            raise CommandError(str(error)) from None
        if flags["dry_run"]:
            ids = sorted(images_of(patient).values_list("pk", flat=True))
            self.emit({"images": ids}, f"These images would go: {', '.join(map(str, ids))}.")
        else:
            self.finish(erase_patient(patient, None))
