from pathlib import Path
from typing import Any

from django.core.management import CommandError, CommandParser

from retrieval.archive.collections import collection_named
from retrieval.archive.models import DEFAULT_COLLECTION
from retrieval.core import commands
from retrieval.search.forms import SearchOptions
from retrieval.search.serializers import turn_in_words

NOTHING_LIKELY = "No finding stands out, which rules nothing out"


class Command(commands.Command):
    help = "Find the neighbours, class posteriors and likely findings of image files."

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument("images", nargs="+", type=Path, metavar="IMAGE")
        SearchOptions.add_flags(parser)

    def handle(self, *args: Any, **given: Any) -> None:
        from retrieval.search.terminal import query_files

        collection, unread = collection_named(given["collection"] or DEFAULT_COLLECTION), 0
        for path, outcome in query_files(given["images"], collection, given):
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
    if turning := turn_in_words(result["rotation"], result["inverted"]):
        lines.append(f"  It was {turning} to match the archive.")
    lines += [f"  Warning: {each['text']}" for each in result["warnings"]]
    if result["unfamiliar"]:
        lines.append("  It fits no category of the collection well enough to be trusted.")
    elif result["unsure"]:
        lines.append("  Each category is more likely wrong than right.")
    for each in result["posteriors"][:3]:
        lines.append(f"  {each['probability']:6.1%}  {named(each['category'], each['name'])}")
    for each in result["findings"]:
        if each["likely"] or each["finding"] == result["about"]:
            lines.append(_likelihood(each))
    if result["findings"] and not result["unfamiliar"]:
        pointed_out = any(each["likely"] for each in result["findings"])
        lines.append(f"  {'This is no diagnosis' if pointed_out else NOTHING_LIKELY}.")
    for rank, each in enumerate(result["neighbours"], 1):
        labels = ", ".join(each["labels"])
        if each["findings"]:
            labels += f"  with {', '.join(each['findings'])}"
        if each.get("present") is False:
            labels += f"  without {result['about']}"
        if each["same_image"]:
            labels += " (already in the archive)"
        if "box" in each:
            labels += f"  at {_sides(each['box'])}"
        lines.append(f"  {rank:3}. {each['score']:.3f}  {each['name']}  {labels}")
    return "\n".join(lines)


def _likelihood(each: dict[str, Any]) -> str:
    if not each["reliable"]:
        return f"  No likelihood of {each['finding']} can be trusted for this image."
    place = f", at {_sides(each['box'])}" if each["box"] else ""
    return (
        f"  {each['probability']:6.1%}  {each['finding']}{place} ({each['rate']:.1%} of the read "
        f"images in this category; AUC {each['auc']:.2f} on other patients)"
    )


def _sides(box: list[float]) -> str:
    return ",".join(f"{side:.2f}" for side in box)
