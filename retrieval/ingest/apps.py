from importlib import import_module

from django.apps import AppConfig

from retrieval.jobs import chores


class IngestConfig(AppConfig):
    name = "retrieval.ingest"

    def ready(self) -> None:
        import_module(f"{self.name}.destination")  # It holds a model.
        chores.register("retrieval.ingest.uploads.remove_abandoned", 60 * 60)
