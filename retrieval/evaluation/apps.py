from importlib import import_module

from django.apps import AppConfig

from retrieval.jobs import chores


class EvaluationConfig(AppConfig):
    name = "retrieval.evaluation"

    def ready(self) -> None:
        import_module("retrieval.evaluation.hooks")
        chores.register("retrieval.evaluation.runs.prune_runs", 60)
