from django.apps import AppConfig

from retrieval.jobs import chores


class RegionsConfig(AppConfig):
    name = "retrieval.regions"

    def ready(self) -> None:
        chores.register("retrieval.regions.places.keep_up", 60)
