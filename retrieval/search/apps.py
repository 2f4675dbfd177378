from django.apps import AppConfig

from retrieval.jobs import chores


class SearchConfig(AppConfig):
    name = "retrieval.search"

    def ready(self) -> None:
        chores.register("retrieval.search.saved_queries.delete_expired", 600)
