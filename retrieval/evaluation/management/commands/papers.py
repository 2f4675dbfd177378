from pathlib import Path
from typing import Any

from django.core.management import CommandError, CommandParser

from retrieval.archive.collections import add_collection_argument
from retrieval.core import commands
from retrieval.evaluation import papers
from retrieval.evaluation.options import add_label_flags
from retrieval.evaluation.protocol import Refused


class Command(commands.Command):
    help = "Regenerate the tables and figures of both papers on a collection."

    def add_arguments(self, parser: CommandParser) -> None:
        add_collection_argument(parser)
        add_label_flags(parser, "region for the first paper, label for the second")
        files = ", ".join(papers.FILES)
        parser.add_argument(
            "--out", metavar="FOLDER", type=Path, required=True, help=f"for {files}"
        )

    def handle(self, out: Path, **flags: Any) -> None:
        try:
            out.mkdir(parents=True, exist_ok=True)
            study = papers.start(flags).finish()
            for name, (_, write) in papers.FILES.items():
                (out / name).write_text(write(study), "utf-8")
        except Refused as error:
            raise CommandError(str(error)) from None
        except OSError as error:
            raise CommandError(f"{out} cannot be written to: {error.strerror}.") from None
        text = f"{papers.markdown(study)}\nThe plots are in {out / 'papers.html'}."
        self.emit({"id": study.pk} | study.result, text)
