from pathlib import Path
from typing import Any

from django.core.management import CommandError, CommandParser

from retrieval.core import commands
from retrieval.evaluation import papers
from retrieval.evaluation.options import PaperOptions


class Command(commands.Command):
    help = "Regenerate the tables and figures of both papers on a collection."

    def add_arguments(self, parser: CommandParser) -> None:
        PaperOptions.add_flags(parser)
        files = ", ".join(papers.FILES)
        parser.add_argument(
            "--out", metavar="FOLDER", type=Path, required=True, help=f"for {files}"
        )

    def handle(self, out: Path, **flags: Any) -> None:
        try:
            out.mkdir(parents=True, exist_ok=True)
            reproduction = papers.start(PaperOptions.from_flags(flags)).finish()
            for name, (_, write) in papers.FILES.items():
                (out / name).write_text(write(reproduction), "utf-8")
        except OSError as error:
            raise CommandError(f"{out} cannot be written to: {error.strerror}.") from None
        text = f"{papers.markdown(reproduction)}\nThe plots are in {out / 'papers.html'}."
        self.emit({"id": reproduction.pk} | reproduction.result, text)
