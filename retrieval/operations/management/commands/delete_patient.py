from typing import Any

from django.core.management.base import CommandError, CommandParser

from retrieval.archive.deletion import images_of
from retrieval.operations.commands import DeletingCommand
from retrieval.operations.patients import Erased, UnclearPatient, UnknownPatient, find_patients


class Command(DeletingCommand):
    help = "Delete a patient's images from all collections for good."

    def add_arguments(self, parser: CommandParser) -> None:
        who = parser.add_mutually_exclusive_group(required=True)
        who.add_argument("patient_id", nargs="?", default="", metavar="PATIENT_ID")
        who.add_argument("--image", type=int, metavar="ID", help="the patient of this image")
        which = parser.add_mutually_exclusive_group()
        which.add_argument("--issuer", help='the issuer of the id, or "" for none')
        which.add_argument("--all-issuers", action="store_true", help="everyone with this id")
        parser.add_argument("--dry-run", action="store_true", help="only list the images")

    def handle(self, *, dry_run: bool, **options: Any) -> None:
        asked = {name: options[name] for name in ("patient_id", "issuer", "image", "all_issuers")}
        try:
            choice = find_patients(None, **asked)
        except UnknownPatient as error:
            self.clear_up()  # An earlier run may have been killed after it had hidden the images.
            raise CommandError(str(error)) from None
        except UnclearPatient as error:
            listed = "".join(f"\n  {match}" for match in error.matches)
            raise CommandError(
                f"{error} Nothing was deleted.{listed}\n"
                "Choose one with --issuer or --image, or delete them all with --all-issuers."
            ) from None
        if dry_run:
            ids = sorted({image.pk for each in choice.chosen for image in images_of(each.key)})
            erased = Erased(ids, choice.others, [])
            summary = f"These images would go: {', '.join(map(str, ids))}."
        else:
            erased = choice.erase(None)
            self.clear_up()
            summary = f"Images deleted: {len(erased.images):,}."
        self.emit(erased.as_json(), "\n".join([summary, *erased.remaining]))
