from pathlib import Path
from typing import Any

from django.core.management import CommandError, CommandParser

from retrieval.accounts.models import User
from retrieval.core import commands
from retrieval.workbench.documents import import_file
from retrieval.workbench.serializers import ImportedSerializer


class Command(commands.Command):
    help = "Save the network or the experiment of an XML file."

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument("file", type=Path)
        parser.add_argument("--name", default="", help="instead of the name in the file")
        parser.add_argument("--user", help="its author; without one, it is for admins and commands")

    def handle(self, *, file: Path, name: str, user: str | None, **options: Any) -> None:
        author = User.objects.filter(username=user).first()
        if user and not author:
            raise CommandError(f"There is no user named {user}.")
        try:
            with file.open("rb") as opened:
                imported = ImportedSerializer(import_file(opened, author, name)).data
        except OSError as error:
            raise CommandError(f"{file} cannot be read: {error.strerror}.") from None
        self.emit(imported, f"Imported the {imported['kind']} {imported['name']}.")
