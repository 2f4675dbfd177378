from pathlib import Path
from typing import Any

from django.core.management import CommandError, CommandParser

from features.codes import Level
from retrieval.archive.collections import add_collection_argument, collection_named
from retrieval.core import commands


class Command(commands.Command):
    help = "Find the neighbours and class posteriors of image files."

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument("images", nargs="+", type=Path, metavar="IMAGE")
        add_collection_argument(parser)
        parser.add_argument("--experiment", metavar="E", help="default: the collection's own")
        parser.add_argument("--level", choices=[level.value for level in Level])
        parser.add_argument("-k", type=int, metavar="N", help="how many neighbours (default: 10)")
        parser.add_argument("--exhaustive", action="store_true", help="bypass the shortlist")
        parser.add_argument("--box", metavar="L,T,R,B", help="search for this part, in fractions")
        only = parser.add_argument_group("filters", "They narrow the neighbours, not the vote.")
        only.add_argument("--category", help="in or below this category")
        only.add_argument("--above", metavar="P", help="with a likelihood of it above P")
        only.add_argument("--view", help="such as frontal, PA or lateral")
        only.add_argument("--finding", help="with this finding")
        only.add_argument("--words", help="with all of these words in the notes")
        only.add_argument("--patient", metavar="{same,other}", help="the query's own, or others")

    def handle(self, *args: Any, **given: Any) -> None:
        from retrieval.search.terminal import query_files

        unread = 0
        for path, outcome in query_files(
            given["images"], collection_named(given["collection"]), given
        ):
            if isinstance(outcome, str):
                self.stderr.write(f"{path}: {outcome}")
                unread += 1
            else:
                self.emit(outcome, _text(outcome))
        if unread:
            raise CommandError(f"{unread} of {len(given['images'])} files could not be searched.")


def _text(result: dict[str, Any]) -> str:
    def named(category: str, name: str) -> str:
        return name if name == category else f"{name} ({category})"

    lines = [f"{result['query']}, with {result['experiment']} in {result['collection']}"]
    if result["rotation"] or result["inverted"]:
        negative = " and inverted" * result["inverted"]
        lines.append(f"  It was turned by {result['rotation']} degrees anticlockwise{negative}.")
    if result["unfamiliar"]:
        lines.append("  It is unlike the collection's images, so no class can be trusted.")
    for each in result["posteriors"][:3]:
        lines.append(f"  {each['probability']:6.1%}  {named(each['category'], each['name'])}")
    for rank, each in enumerate(result["neighbours"], 1):
        labels = ", ".join(each["labels"]) + " (already in the archive)" * each["same_image"]
        if "box" in each:
            labels += f"  at {','.join(f'{side:.2f}' for side in each['box'])}"
        lines.append(f"  {rank:3}. {each['score']:.3f}  {each['name']}  {labels}")
    return "\n".join(lines)
