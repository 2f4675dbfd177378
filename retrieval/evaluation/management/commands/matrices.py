from pathlib import Path
from typing import Any

from django.core.management import CommandError, CommandParser

from retrieval.core import commands
from retrieval.evaluation import matrices, npz
from retrieval.evaluation.options import CollectionOptions, read_collections


class Command(commands.Command):
    help = "List result matrices, or import or export one as an .npz file."

    def add_arguments(self, parser: CommandParser) -> None:
        add = parser.add_mutually_exclusive_group().add_argument
        add("--import", dest="source", metavar="FILE", type=Path, help="an outside system's matrix")
        add("--export", nargs=2, metavar=("ID", "FILE"))
        parser.add_argument("--name", default="outside system", help="of the imported matrix")
        CollectionOptions.add_flags(parser)

    def handle(self, *, source: Path | None, export: list[str] | None, **flags: Any) -> None:
        try:
            if source:
                self._import(source, flags)
            elif export:
                self._export(*export)
            else:
                self._list()
        except OSError as error:
            raise CommandError(str(error)) from None

    def _import(self, source: Path, flags: dict[str, Any]) -> None:
        with source.open("rb") as file:
            stored = npz.import_matrix(file, flags["name"], *read_collections(flags))
        advice = f"Score it with irma evaluate --matrix {stored['id']}."
        self.emit(stored, f"{npz.IMPORTED.format(**stored)} {advice}")

    def _export(self, number: str, target: str) -> None:
        matrix = matrices.numbered(number)
        with Path(target).open("wb") as file:
            npz.export_matrix(matrix, file, None)
        self.emit({"id": matrix.pk, "file": target}, f"Saved result matrix {number} as {target}.")

    def _list(self) -> None:
        found = [matrices.described(matrix) for matrix in matrices.listed()]
        lines = ["{id:>5} {samples:>7,} x {references:<7,} {name}".format(**row) for row in found]
        self.emit(found, "\n".join(lines) or "There are no result matrices yet.")
