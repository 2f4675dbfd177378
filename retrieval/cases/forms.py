"""The words and filters that find cases, declared once for the page, the API and the commands."""

from collections.abc import Mapping
from typing import Any

from django.core.management import CommandParser

from retrieval.core.options import Options, Text
from retrieval.search.filters import FILTERS, PatientFilter

#: The filters that need no example.
KINDS = [kind for kind in FILTERS if kind is not PatientFilter]


class FindOptions(Options):
    """Which images of a collection are meant. With no words and no filter, all are."""

    collection = Text("Collection", "default: default", metavar="C")

    @classmethod
    def add_flags(cls, parser: CommandParser) -> None:
        """Also adds the positional WORDS, so add a command's own positional arguments first."""
        parser.add_argument(
            "terms",
            nargs="*",
            metavar="WORDS",
            help="as for --match; put -- before them if one starts with a minus",
        )
        super().add_flags(parser)

    @classmethod
    def from_flags(cls, flags: Mapping[str, Any]) -> dict[str, Any]:
        words = " ".join([flags.get("match") or "", *flags.get("terms", ())])
        return super().from_flags({**flags, "match": words})


FindOptions.base_fields.update({name: o for kind in KINDS for name, o in kind.options.items()})
