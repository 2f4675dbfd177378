from typing import Any

from django.core.management import CommandError, CommandParser

from retrieval.archive.cards import cards
from retrieval.archive.collections import add_collection_argument, collection_named
from retrieval.core import commands
from retrieval.jobs.runner import finish
from retrieval.pipeline.experiments import find
from retrieval.pipeline.jobs import download_for_command, submit_run

SHOWN = 20


class Command(commands.Command):
    help = "Compute what an experiment lacks for a collection, and retry the images that failed."

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument("experiment", metavar="E")
        add_collection_argument(parser)

    def handle(self, experiment: str, collection: str, **_: Any) -> None:
        download_for_command(experiment)
        found = find(experiment)
        if found.obstacle:
            raise CommandError(found.obstacle)
        job = finish(submit_run(collection_named(collection), found))
        named = cards([failure["id"] for failure in job.result["failed"]], None)
        failed = [
            f | {"name": named[f["id"]].name} for f in job.result["failed"] if f["id"] in named
        ]
        result = job.result | {"failed": failed}
        self.emit(result, _in_words(result))


def _in_words(result: dict[str, Any]) -> str:
    lines = [f"Method calls: {result['computed']:,} computed, {result['reused']:,} reused."]
    lines += [
        f"  {node['node']:<20}{node['computed']:>10,} computed{node['reused']:>10,} reused"
        for node in result["nodes"]
    ]
    if result["refitted"]:
        lines.append(f"Fitted: {', '.join(result['refitted'])}.")
    if count := result["failed_images"]:
        lines.append(f"Images that failed and are left out: {count:,}.")
        lines += [f"  {f['name']} ({f['id']}): {f['reason']}" for f in result["failed"][:SHOWN]]
    return "\n".join(lines)
