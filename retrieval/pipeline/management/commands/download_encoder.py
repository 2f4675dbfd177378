from typing import Any

from django.core.management import CommandParser

from features.encoder import fetch, fingerprint
from features.encoder.registry import DEFAULT
from retrieval.accounts import audit
from retrieval.archive.collections import collection_named
from retrieval.archive.encoders import check_encoder
from retrieval.core import commands
from retrieval.jobs.runner import finish
from retrieval.pipeline.experiments import wanted_default
from retrieval.pipeline.findings import submit_findings
from retrieval.pipeline.preparation import submit_preparation


class Command(commands.Command):
    help = "Download an encoder's weights to this machine, and check that it runs."

    def add_arguments(self, parser: CommandParser) -> None:
        add = parser.add_argument
        add("encoder", nargs="?", default=DEFAULT, help="such as facebook/dinov2-base")
        add("--collection", metavar="C", help="use it for this collection's search and findings")

    def handle(self, encoder: str, collection: str | None, **_: Any) -> None:
        chosen = collection_named(collection) if collection else None
        if chosen and encoder != DEFAULT:
            check_encoder(encoder, chosen.default_experiment)
        fetch(encoder=encoder)
        text = f"The encoder {encoder} is ready."
        if chosen:
            chosen.encoder = "" if encoder == DEFAULT else encoder
            chosen.save(update_fields=["encoder"])
            audit.record(None, "change", what=f"collection {chosen}", changes=f"encoder: {encoder}")
            if chosen.images.filter(held=False).exists():
                finish(submit_preparation(chosen, wanted_default(chosen)))
            if job := submit_findings(chosen, asked=True):
                finish(job)
            text += f" The collection {chosen} is searched with {wanted_default(chosen).name}."
        self.emit({"encoder": encoder, "fingerprint": fingerprint(encoder)}, text)
