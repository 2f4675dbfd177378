from importlib import import_module

from django.apps import AppConfig

from retrieval.jobs import chores


class CasesConfig(AppConfig):
    name = "retrieval.cases"

    def ready(self) -> None:
        import_module("retrieval.cases.cohorts.storage")
        chores.register("retrieval.cases.cohorts.storage.delete_expired", 60)
