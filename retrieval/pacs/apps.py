from django.apps import AppConfig
from django.core import checks

from retrieval.jobs import chores
from retrieval.pacs.configuration import check_sources


class PacsConfig(AppConfig):
    name = "retrieval.pacs"
    verbose_name = "PACS"

    def ready(self) -> None:
        checks.register(check_sources, "irma")
        chores.register("retrieval.pacs.folders.look", 20)
