from django.apps import AppConfig

from retrieval.jobs import chores


class IngestConfig(AppConfig):
    name = "retrieval.ingest"

    def ready(self) -> None:
        chores.register("retrieval.ingest.services.remove_abandoned", 60 * 60)
