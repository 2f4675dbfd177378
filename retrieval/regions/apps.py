from importlib import import_module

from django.apps import AppConfig

from retrieval.jobs import chores


class RegionsConfig(AppConfig):
    name = "retrieval.regions"

    def ready(self) -> None:
        import_module("retrieval.regions.hooks")
        chores.register("retrieval.regions.places.keep_up", 60)
