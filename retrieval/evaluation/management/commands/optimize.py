from typing import Any

from django.core.management import CommandError, CommandParser

from features.evaluation.grid import Grid
from retrieval.core import commands
from retrieval.evaluation import grid_search
from retrieval.evaluation.models import Optimisation
from retrieval.evaluation.options import add_collection_flags, add_label_flags
from retrieval.evaluation.protocol import Refused
from retrieval.evaluation.wording import percent
from retrieval.pipeline.jobs import download_for_command


class Command(commands.Command):
    help = "Search a grid of parameters and weights. One split chooses, and another is reported."

    def add_arguments(self, parser: CommandParser) -> None:
        add_collection_flags(parser)
        add = parser.add_argument
        add("--experiment", metavar="E", help="default: the collection's")
        add("--grid", metavar="NAME=VALUES", action="append", help="as k=1,3,5 or radius=0:2:0.25")
        add("--weights", metavar="[NODE=]STEP", help="try all weights that sum to 1, as 0.05")
        add("--set", metavar="NAME=VALUE", action="append", help="change a parameter throughout")
        add("--choose-on", metavar="S", help="default: development, or all that is not reported")
        add("--report-on", metavar="S", help="default: test, or half of the patients")
        add("--reference-split", metavar="S", help="default: all that is not reported")
        add("--seed", type=int, metavar="N", help="draws the half of the patients; default: 0")
        add_label_flags(parser, "label")
        add("--save", metavar="NAME", help="save the winner as an experiment")

    def handle(self, **flags: Any) -> None:
        if flags["experiment"]:
            download_for_command(flags["experiment"])
        try:
            study = grid_search.start(flags).finish()
            if flags["save"]:
                grid_search.save_winner(study, flags["save"])
        except Refused as error:
            raise CommandError(str(error)) from None
        about = {"id": study.pk, "experiment": study.experiment, "saved_as": study.saved_as}
        notes = {"setting": grid_search.setting(study), "caveats": grid_search.caveats(study)}
        self.emit(about | notes | study.result, _in_words(study))


def _in_words(study: Optimisation) -> str:
    grid, reported = Grid(**study.grid), study.result["winner"]["reported"]["samples"]
    lines = [f"Optimisation {study.pk}: {study}, {len(grid):,} points", grid_search.setting(study)]
    lines.append(f"{'Error':<10}{'choosing':>10}{'reported':>10}")
    for rival in grid_search.rivals(study):
        rates = percent(rival["error_rate"]), percent(rival["reported"]["error_rate"])
        values = map(" = ".join, zip(grid.titles().values(), rival["cells"], strict=True))
        lines.append(f"{rival['name']:<10}{rates[0]:>10}{rates[1]:>10}  {', '.join(values)}")
    lines.append(f"{'images':<10}{study.result['choosing_samples']:>10,}{reported:>10,}")
    saved = [f"The winner is saved as {study.saved_as}."] if study.saved_as else []
    return "\n".join([*lines, grid_search.verdict(study), *grid_search.caveats(study), *saved])
