from pathlib import Path
from typing import Any

from django.core.management import CommandError, CommandParser

from retrieval.core import commands
from retrieval.evaluation import captions, exports, runs
from retrieval.evaluation.models import Run
from retrieval.evaluation.options import RunOptions
from retrieval.evaluation.report import Report
from retrieval.pipeline.jobs import download_for_command


class Command(commands.Command):
    help = "Measure how well an experiment classifies a collection's labelled images."

    def add_arguments(self, parser: CommandParser) -> None:
        RunOptions.add_flags(parser)
        add = parser.add_argument
        add("--report", metavar="FILE.html", type=Path, help="save the report as one file")
        add("--radiographs", action="store_true", help="put the errors' pictures in the report")
        add("--submission", metavar="FILE", type=Path, help="save the predictions for irma score")

    def handle(self, **flags: Any) -> None:
        if flags["experiment"]:
            download_for_command(flags["experiment"])
        for path in filter(None, (flags["report"], flags["submission"])):
            if path.is_dir() or not path.parent.is_dir():
                raise CommandError(
                    f"{path} cannot be written. Name a file in a folder that exists."
                )
        try:
            run = runs.start(RunOptions.from_flags(flags)).finish()
            if path := flags["report"]:
                path.write_text(exports.standalone(Report(run), flags["radiographs"]), "utf-8")
            if path := flags["submission"]:
                path.write_text(exports.submission(Report(run)), "utf-8")
        except OSError as error:
            raise CommandError(str(error)) from None
        result = {"id": run.pk, "experiment": run.name, "level": run.options["level"]}
        result["kept_matrix"] = run.notes["matrix"]
        self.emit(result | run.figures | {"caveats": captions.caveats(run)}, _in_words(run))


def _in_words(run: Run) -> str:
    figures = [f"  {f.title:<25}{f.value:>7}  {f.detail}" for f in captions.figures(run)]
    lines = [f"Run {run.pk}: {run}", captions.setting(run), *figures, *captions.caveats(run)]
    if matrix := run.notes["matrix"]:
        lines.append(f"Save its distances with irma matrices --export {matrix} FILE.npz.")
    return "\n".join(lines)
