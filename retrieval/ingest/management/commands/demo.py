from typing import Any

from django.core.management import CommandParser

from retrieval.core import commands
from retrieval.ingest.demo import NAME, add_demo, remove_demo


class Command(commands.Command):
    help = "Add the collection of synthetic phantoms, or remove it."

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument("--remove", action="store_true", help="delete the collection")

    def handle(self, *, remove: bool, **options: Any) -> None:
        if remove:
            removed = remove_demo()
            self.emit({"removed": removed}, "Removed the demo." if removed else "There is no demo.")
            return
        images = add_demo().images.count()
        text = f"The collection {NAME} has {images} synthetic images."
        self.emit({"collection": NAME, "images": images}, text)
