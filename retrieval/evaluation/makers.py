"""Finds the run or grid search that made each result matrix, so that lists can group by it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any
from urllib.parse import urlencode

from django.http import HttpRequest

from retrieval.evaluation import contexts, matrices
from retrieval.evaluation.models import Optimisation, Run
from retrieval.pipeline.contexts import Stored
from retrieval.pipeline.models import ResultMatrix

#: How many of the newest runs, and of the newest grid searches, are looked through.
NEWEST = 500


@dataclass(frozen=True)
class MadeMatrix:
    #: ``matrices.described``.
    about: dict[str, Any]
    #: None if it was imported, or if what made it is deleted or hidden.
    maker: Run | Optimisation | None
    #: The node whose distances it holds, or "".
    node: str
    may_delete: bool

    @property
    def heading(self) -> str:
        if self.maker:
            return f"{self.maker._meta.verbose_name} {self.maker.pk}".capitalize()
        return "Imported" if self.about["imported"] else "From other evaluations"

    @property
    def scoring(self) -> str:
        """The query string that has the form score it by the same labels as its maker."""
        values = {"matrix": self.about["id"]}
        if self.maker:
            options = self.maker.options
            values |= {key: options[key] for key in ("level", "leave_out")}
            values["sources"] = ",".join(options["sources"])
        return urlencode(values)


def of_matrices(request: HttpRequest, listed: Sequence[ResultMatrix]) -> list[MadeMatrix]:
    """Items of ``matrices.listed``, with those of one maker side by side."""
    stored = Stored.with_keys([matrix.context.key for matrix in listed if matrix.context])
    shapes, makers = contexts.shapes_by_key(stored.contexts.values()), _makers(request)
    groups: dict[str, list[MadeMatrix]] = {}
    for matrix in listed:
        maker, node = _maker_of(matrix, shapes, makers)
        about, mine = matrices.described(matrix), matrices.may_delete(matrix, request)
        made = MadeMatrix(about, maker, node, mine)
        groups.setdefault(made.heading, []).append(made)
    return [made for group in groups.values() for made in group]


def _makers(request: HttpRequest) -> list[Run | Optimisation]:
    """The newest first."""
    runs, searches = Run.visible_to(request)[:NEWEST], Optimisation.visible_to(request)[:NEWEST]
    both: list[Run | Optimisation] = [*runs, *searches]
    return sorted(both, key=lambda maker: maker.created, reverse=True)


def _maker_of(
    matrix: ResultMatrix, shapes: Mapping[str, str], makers: list[Run | Optimisation]
) -> tuple[Run | Optimisation | None, str]:
    """The last one that started before the matrix was stored, and that computes it."""
    collections = {collection.pk for collection in matrix.collections.all()}
    for maker in makers:
        if isinstance(maker, Run) and maker.notes.get("matrix") == matrix.pk:
            return maker, "final distances"
        fits = {maker.collection_id, maker.test_collection_id} == collections
        if not (fits and matrix.context and maker.network and maker.created <= matrix.created):
            continue
        won = maker.result.get("winner", {}) if isinstance(maker, Optimisation) else {}
        for settings in (dict[str, Any](), won.get("settings", {})):
            if node := contexts.nodes_of(maker.network, settings).get(shapes[matrix.context.key]):
                return maker, node
    return None, ""
