from django.apps import AppConfig

from retrieval.jobs import chores


class EvaluationConfig(AppConfig):
    name = "retrieval.evaluation"

    def ready(self) -> None:
        chores.register("retrieval.evaluation.runs.prune_runs", 60)
