from importlib import import_module

from django.apps import AppConfig

from retrieval.jobs import chores


class SearchConfig(AppConfig):
    name = "retrieval.search"

    def ready(self) -> None:
        import_module("retrieval.search.hooks")
        chores.register("retrieval.search.saved_queries.delete_expired", 600)
