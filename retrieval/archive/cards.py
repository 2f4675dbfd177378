"""Images as a list or a grid shows them to one viewer."""

from collections.abc import Sequence
from dataclasses import dataclass

from django.http import HttpRequest

from features.codes import describe
from retrieval.accounts.roles import Role, has_role
from retrieval.archive.categories import code_table
from retrieval.archive.labels import labels_of
from retrieval.archive.models import Image, Source, file_name


@dataclass(frozen=True)
class ShownLabel:
    text: str
    name: str
    source: str
    likelihood: float


@dataclass(frozen=True)
class Card:
    id: int
    #: The file's name for admins and the command line, and the id for everyone else.
    name: str
    labels: list[ShownLabel]

    @property
    def voting(self) -> list[ShownLabel]:
        return [label for label in self.labels if label.source != Source.PREDICTED]


def sees_names(request: HttpRequest | None) -> bool:
    """Only admins and the command line see the names of files."""
    return request is None or has_role(request, Role.ADMIN)


def cards(ids: Sequence[int], request: HttpRequest | None) -> dict[int, Card]:
    """A card for each of these images that still exists, in their order, in three queries."""
    named = sees_names(request)
    paths = dict(Image.objects.filter(pk__in=ids).values_list("pk", "path"))
    labels, table = labels_of(ids), code_table()
    return {
        pk: Card(
            pk,
            file_name(paths[pk]) if named else str(pk),
            [ShownLabel(text, describe(text, table=table), *rest) for text, *rest in labels[pk]],  # type: ignore[arg-type]
        )
        for pk in ids
        if pk in paths
    }
