from importlib import import_module

from django.apps import AppConfig

from retrieval.jobs import chores


class PipelineConfig(AppConfig):
    name = "retrieval.pipeline"

    def ready(self) -> None:
        import_module("retrieval.pipeline.hooks")
        chores.register("retrieval.pipeline.jobs.submit_download", 60 * 60)
        chores.register("retrieval.pipeline.jobs.submit_chosen_downloads", 60 * 60)
        chores.register("retrieval.pipeline.preparation.prepare_defaults", 60)
        chores.register("retrieval.pipeline.findings.submit_all", 60)
        chores.register("retrieval.pipeline.prune.prune_superseded", 6 * 60 * 60)
