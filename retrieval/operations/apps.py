from importlib import import_module

from django.apps import AppConfig

from retrieval.jobs import chores


class OperationsConfig(AppConfig):
    name = "retrieval.operations"

    def ready(self) -> None:
        import_module(f"{self.name}.hooks")
        chores.register(f"{self.name}.workers.report_alive", 10)
        chores.register(f"{self.name}.clearing.submit_after_rest", 10)
        chores.register("retrieval.archive.images.purge_deleted", 10)
        chores.register("retrieval.pipeline.redraw.submit_due", 10)
        chores.register(f"{self.name}.indexes.sweep_if_changed", 60)
        chores.register(f"{self.name}.auditing.delete_expired", 24 * 60 * 60)
