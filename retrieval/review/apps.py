from importlib import import_module

from django.apps import AppConfig

from retrieval.jobs import chores


class ReviewConfig(AppConfig):
    name = "retrieval.review"

    def ready(self) -> None:
        import_module("retrieval.review.quality.hooks")
        chores.register("retrieval.review.quality.checks.submit_all", 15)
        chores.register("retrieval.review.predictions.categorise_all", 3)
