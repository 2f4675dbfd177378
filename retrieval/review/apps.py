from django.apps import AppConfig

from retrieval.jobs import chores


class ReviewConfig(AppConfig):
    name = "retrieval.review"

    def ready(self) -> None:
        chores.register("retrieval.review.predictions.categorise_all", 60)
