from pathlib import Path
from typing import Any

from django.core.management import CommandError, CommandParser

from retrieval.core import commands
from retrieval.evaluation import captions, exports, findings, runs
from retrieval.evaluation.models import FindingsRun, Run
from retrieval.evaluation.options import RunOptions, read_parameters
from retrieval.evaluation.report import Report
from retrieval.pipeline.jobs import download_for_command


class Command(commands.Command):
    help = "Measure how well a collection's images are classified, or its findings recognised."

    def add_arguments(self, parser: CommandParser) -> None:
        RunOptions.add_flags(parser)
        add = parser.add_argument
        add("--findings", action="store_true", help="evaluate the findings, not the labels")
        add("--report", metavar="FILE.html", type=Path, help="save the report as one file")
        add("--radiographs", action="store_true", help="put the errors' pictures in the report")
        add("--submission", metavar="FILE", type=Path, help="save the predictions for irma score")

    def handle(self, **flags: Any) -> None:
        if flags["findings"]:
            self._findings(flags)
            return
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

    def _findings(self, flags: dict[str, Any]) -> None:
        others = [name for name in RunOptions.declared() if name not in ("collection", "set")]
        for name in filter(flags.get, [*others, "report", "radiographs", "submission"]):
            raise CommandError(f"--{name.replace('_', '-')} does not go with --findings.")
        given = read_parameters(flags["set"] or ())
        if given.keys() - {"encoder"}:
            raise CommandError("With --findings, only the encoder can be set.")
        if not given:
            download_for_command("best")
        run = findings.start(given | {"collection": flags["collection"]}).finish()
        result = {"id": run.pk, "collection": run.collection.name, "encoder": run.encoder}
        result |= run.figures | {"caveats": findings.caveats(run)}
        self.emit(result, _findings_in_words(run))


def _findings_in_words(run: FindingsRun) -> str:
    def auc(figures: dict[str, Any], key: str = "auc") -> str:
        if figures[key] is None:
            return "none"
        return "{:.3f} ({:.3f} to {:.3f})".format(figures[key], *figures[f"{key}_interval"])

    def counts(figures: dict[str, Any]) -> str:
        return f"{figures['present']:,} present, {figures['absent']:,} absent"

    lines = [
        f"Evaluation {run.pk}: {run}, with the encoder {run.encoder}",
        f"{run.figures['images']:,} images of {run.figures['patients']:,} patients, "
        "each scored with its patient left out. Intervals are 95 %.",
    ]
    for each in run.figures["findings"]:
        rows = [("AUC", auc(each)), ("within categories", auc(each, "auc_within"))]
        rows += [
            (f"  {own['category'] or 'no label'}", f"{auc(own)}, {counts(own)}")
            for own in each["categories"]
        ]
        if each["calibration"]:
            precision = f"{each['average_precision']:.3f}, by chance {each['rate']:.3f}"
            rows.append(("Average precision", precision))
            rows.append(("Calibration error", f"{each['calibration_error']:.3f}"))
        if each["outlined"]:
            touched = f"{captions.percent(each['place_rate'])} of {each['outlined']:,} outlined"
            rows.append(("Outline hit", touched))
        verdict = "reliable" if each["reliable"] else "not reliable"
        lines.append(f"{each['finding']}: {counts(each)}, {verdict}")
        lines += [f"  {title:<20} {value}" for title, value in rows]
    return "\n".join([*lines, *findings.caveats(run)])


def _in_words(run: Run) -> str:
    figures = [f"  {f.title:<25}{f.value:>7}  {f.detail}" for f in captions.figures(run)]
    lines = [f"Run {run.pk}: {run}", captions.setting(run), *figures, *captions.caveats(run)]
    if matrix := run.notes["matrix"]:
        lines.append(f"Save its distances with irma matrices --export {matrix} FILE.npz.")
    return "\n".join(lines)
