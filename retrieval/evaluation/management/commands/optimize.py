from typing import Any

from django.core.management import CommandParser

from features.evaluation.grid import Grid
from retrieval.core import commands
from retrieval.evaluation import grid_search
from retrieval.evaluation.captions import percent
from retrieval.evaluation.models import Optimisation
from retrieval.evaluation.options import GridSearchOptions
from retrieval.pipeline.jobs import download_for_command


class Command(commands.Command):
    help = "Search a grid of parameters and weights. One split chooses, and another is reported."

    def add_arguments(self, parser: CommandParser) -> None:
        GridSearchOptions.add_flags(parser)
        parser.add_argument("--save", metavar="NAME", help="save the winner as an experiment")

    def handle(self, **flags: Any) -> None:
        if flags["experiment"]:
            download_for_command(flags["experiment"])
        options = GridSearchOptions.from_flags(flags) | {"save": flags["save"]}
        search = grid_search.start(options).finish()
        if flags["save"]:
            grid_search.save_winner(search, flags["save"])
        about = {"id": search.pk, "experiment": search.experiment, "saved_as": search.saved_as}
        notes = {"setting": grid_search.setting(search), "caveats": grid_search.caveats(search)}
        self.emit(about | notes | search.result, _in_words(search))


def _in_words(search: Optimisation) -> str:
    grid, reported = Grid(**search.grid), search.result["winner"]["reported"]["samples"]
    lines = [
        f"Optimisation {search.pk}: {search}, {len(grid):,} points",
        grid_search.setting(search),
    ]
    lines.append(f"{'Error':<10}{'choosing':>10}{'reported':>10}")
    for point in grid_search.baseline_and_winner(search):
        rates = percent(point["error_rate"]), percent(point["reported"]["error_rate"])
        values = map(" = ".join, zip(grid.titles().values(), point["cells"], strict=True))
        lines.append(f"{point['name']:<10}{rates[0]:>10}{rates[1]:>10}  {', '.join(values)}")
    lines.append(f"{'images':<10}{search.result['choosing_samples']:>10,}{reported:>10,}")
    saved = [f"The winner is saved as {search.saved_as}."] if search.saved_as else []
    return "\n".join([*lines, grid_search.verdict(search), *grid_search.caveats(search), *saved])
