from importlib import import_module

from django.apps import AppConfig

from retrieval.jobs import chores


class OperationsConfig(AppConfig):
    name = "retrieval.operations"

    def ready(self) -> None:
        import_module("retrieval.operations.hooks")
        chores.register("retrieval.operations.status.report_alive", 10)
        chores.register("retrieval.operations.jobs.submit_after_rest", 10)
        chores.register("retrieval.archive.images.purge_deleted", 10)
        chores.register("retrieval.archive.jobs.repeat_after_rest", 60)
        chores.register("retrieval.pipeline.redraw.submit_due", 10)
        chores.register("retrieval.operations.jobs.sweep_if_changed", 60)
        chores.register("retrieval.operations.jobs.clear_sessions", 24 * 60 * 60)
        chores.register("retrieval.jobs.shards.delete_orphans", 24 * 60 * 60)
        chores.register("retrieval.operations.audit.delete_expired", 24 * 60 * 60)
