from typing import Any

from django.core.management import CommandError, CommandParser

from retrieval.archive.deletion import erase_images
from retrieval.archive.images import purge_deleted
from retrieval.archive.models import Image
from retrieval.operations.commands import DeletingCommand


class Command(DeletingCommand):
    help = "Delete images for good, with all that was derived from them."

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument("ids", nargs="+", type=int, metavar="ID")

    def handle(self, *, ids: list[int], **options: Any) -> None:
        purge_deleted()  # An earlier run may have been killed.
        if unknown := [pk for pk in ids if not Image.objects.filter(pk=pk).exists()]:
            raise CommandError(f"There is no image {unknown[0]}. Nothing was deleted.")
        self.finish(erase_images(Image.objects.filter(pk__in=ids), None))
