from typing import Any

from django.core.management import CommandError, CommandParser

from features.engine import xml_export
from features.engine.xml_format import Document
from retrieval.core import commands
from retrieval.pipeline.models import Network
from retrieval.workbench.documents import experiment_document, network_document


class Command(commands.QuickCommand):
    help = "Print an experiment, a network, the methods or the feature types as XML."

    def add_arguments(self, parser: CommandParser) -> None:
        kinds = parser.add_subparsers(dest="kind", required=True)
        kinds.add_parser("experiment", help="an experiment with its network").add_argument("name")
        network = kinds.add_parser("network", help="a network")
        network.add_argument("name")
        network.add_argument("--number", type=int, help="its version; by default the last")
        network.add_argument("--user", help="its author, if several use the name")
        kinds.add_parser("methods", help="the installed methods")
        kinds.add_parser("types", help="the feature types")

    def handle(self, *, kind: str, **options: Any) -> None:
        data = _export(kind, options)
        # ASCII is valid UTF-8, which the document declares, in a terminal of any encoding.
        self.stdout.write(data.decode().encode("ascii", "xmlcharrefreplace").decode())


def _export(kind: str, options: dict[str, Any]) -> bytes:
    if kind == "experiment":
        return xml_export.document_xml(experiment_document(options["name"]))
    if kind == "network":
        return xml_export.document_xml(_network(**options))
    return xml_export.methods_xml() if kind == "methods" else xml_export.types_xml()


def _network(name: str, number: int | None, user: str | None, **_: Any) -> Document:
    wanted = {"name": name, "version": number, "author__username": user}
    rows = Network.objects.filter(**{k: v for k, v in wanted.items() if v is not None})
    if rows.values("author").distinct().count() > 1:
        raise CommandError(f"Several users have a network named {name}. Choose one with --user.")
    if row := rows.order_by("version").last():
        return network_document(row)
    raise CommandError(f"There is no such network: {name}.")
