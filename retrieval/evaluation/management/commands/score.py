from pathlib import Path
from typing import Any

from django.core.management import CommandError, CommandParser

from features.codes import CodeTable
from retrieval.core import commands
from retrieval.core.tables import decode_text
from retrieval.evaluation.submissions import score_files


class Command(commands.Command):
    help = "Score a file of predicted IRMA codes as ImageCLEF does. 0 is best."

    def add_arguments(self, parser: CommandParser) -> None:
        add = parser.add_argument
        add("truth", metavar="TRUTH", help="a label file with the true codes")
        add("predictions", metavar="PREDICTIONS", help="a label file whose codes may hold *")
        add("--code-table", metavar="FILE", type=Path, help="default: the imported one")
        add("--id-column", metavar="N", help="of the truth: a heading, or a number from 1")
        add("--label-column", metavar="N", help="of the truth: a heading, or a number from 1")

    def handle(self, *, truth: str, predictions: str, **flags: Any) -> None:
        try:
            table = flags["code_table"] and CodeTable.parse(
                decode_text(flags["code_table"].read_bytes())
            )
            found = score_files(
                truth, predictions, table, flags["id_column"], flags["label_column"]
            )
        except (OSError, ValueError) as error:
            raise CommandError(str(error)) from None
        if not found["code_table"]:
            self.stderr.write(
                "Without --code-table, the weights come from the truth's and the archive's codes."
            )
        text = (
            "{total:.3f} over {images:,} images: {missing:,} without a prediction, {clutter:,} "
            "clutter. {unmatched:,} predictions name no image of the truth."
        )
        self.emit(found, text.format(**found))
