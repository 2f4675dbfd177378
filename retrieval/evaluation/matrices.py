"""Stored result matrices: who sees them, and how a run scores them in place of an experiment."""

import math
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from functools import partial
from typing import Any

import numpy as np
from django.core.exceptions import PermissionDenied
from django.db.models import Q, QuerySet
from django.db.models.functions import Length
from django.http import HttpRequest
from django.shortcuts import get_object_or_404

from features.engine.methods import Setting, catalogue
from features.engine.store import Matrix, Numbers
from features.engine.values import Rows
from features.errors import UserError
from features.evaluation.evaluator import Evaluator, Watcher
from features.evaluation.matrices import WEIGHTS, Part, run_matrices
from features.evaluation.outcomes import Outcomes
from retrieval.accounts.roles import Role, has_role
from retrieval.archive.models import Collection
from retrieval.core.requests import id_in
from retrieval.evaluation import contexts
from retrieval.evaluation.models import Upload
from retrieval.evaluation.protocol import Protocol
from retrieval.pipeline.encoding import HEADER, unpack
from retrieval.pipeline.matrices import open_matrix
from retrieval.pipeline.models import Context, ResultMatrix
from retrieval.pipeline.roster import Roster
from retrieval.pipeline.runner import Progress
from retrieval.pipeline.store import DatabaseStore


def visible(request: HttpRequest | None = None) -> QuerySet[ResultMatrix]:
    """With a request, the matrices whose collections and whose source its user may see."""
    matrices = ResultMatrix.objects.select_related("context", "upload").order_by("-pk")
    if request is None:
        return matrices
    if not has_role(request, Role.ADMIN):
        hidden = Collection.objects.exclude(pk__in=Collection.objects.visible_to(request))
        computed = Context.objects.filter(pk__in=ResultMatrix.objects.values("context"))
        seen = Q(context__in=contexts.visible(request, computed))
        seen |= Q(upload__in=Upload.objects.filter(Upload.seen_by(request)))
        matrices = matrices.filter(seen).exclude(collections__in=hidden)
    return matrices.exclude(collections=None)


def is_public(matrix: ResultMatrix, protocol: Protocol) -> bool:
    """Whether every developer who sees the protocol's collections may see the matrix."""
    own = [protocol.collection.pk, protocol.test_collection.pk]
    if matrix.collections.filter(open=False).exclude(pk__in=own).exists():
        return False
    if matrix.context:
        return contexts.is_public(matrix.context)
    return not any(upload.is_private for upload in Upload.objects.filter(matrix=matrix))


def numbered(number: str, request: HttpRequest | None = None) -> ResultMatrix:
    if matrix := visible(request).filter(pk=id_in(number) or 0).first():
        return matrix
    raise UserError(f"There is no result matrix {number}.")


def read_weighted(text: str, request: HttpRequest | None) -> tuple[ResultMatrix, float]:
    number, _, weight = text.partition(":")
    matrix = numbered(number, request)
    try:
        return matrix, float(weight or 1)
    except ValueError:
        raise UserError(f"A result matrix is given as ID or ID:WEIGHT, not as {text!r}.") from None


def name_of(matrix: ResultMatrix) -> str:
    upload = getattr(matrix, "upload", None)
    return str(matrix.context or upload or matrix)


def ids_of(matrix: ResultMatrix) -> tuple[Numbers, Numbers]:
    """The images of its rows and of its columns."""
    return unpack(bytes(matrix.samples)), unpack(bytes(matrix.references))


def values_of(matrix: ResultMatrix) -> Matrix:
    """Opens its file. Read its ids afterwards, because this may bring the row up to date.

    The deletion of an image moves the matrix to a smaller file. An open file stays readable.
    """
    while True:
        key = matrix.key
        with suppress(OSError, ValueError):
            return open_matrix(matrix)
        try:
            matrix.refresh_from_db(fields=["key", "samples", "references"])
        except ResultMatrix.DoesNotExist:
            raise UserError(f"Result matrix {matrix.pk} was deleted.") from None
        if matrix.key == key:
            raise UserError(f"The file of result matrix {matrix.pk} is missing or damaged.")


def listed(request: HttpRequest | None = None) -> QuerySet[ResultMatrix]:
    """The visible matrices, with the numbers of ``rows`` and ``columns`` in place of their ids."""
    sizes = {
        name: (Length(field) - HEADER.size) / 8
        for name, field in (("rows", "samples"), ("columns", "references"))
    }
    matrices = visible(request).defer("samples", "references").prefetch_related("collections")
    return matrices.annotate(**sizes)


def described(matrix: Any) -> dict[str, Any]:
    """An item of ``listed``."""
    return {
        "id": matrix.pk,
        "name": name_of(matrix),
        "collections": [collection.name for collection in matrix.collections.all()],
        "samples": matrix.rows,
        "references": matrix.columns,
        "is_score": matrix.is_score,
        "imported": matrix.context_id is None,
    }


def may_delete(matrix: ResultMatrix, request: HttpRequest) -> bool:
    """A computed matrix is only a cache. An imported one is its owner's."""
    upload = getattr(matrix, "upload", None)
    return not upload or upload.owner_id == request.user.pk or has_role(request, Role.ADMIN)


def delete(request: HttpRequest, pk: int | str) -> None:
    matrix = get_object_or_404(visible(request), pk=pk)
    if not may_delete(matrix, request):
        raise PermissionDenied("Only the matrix's owner or an admin may delete it.")
    matrix.delete()


def check(
    weighted: Sequence[tuple[ResultMatrix, float]], parameters: Mapping[str, Setting]
) -> None:
    """Raises UserError unless these can be evaluated."""
    weights = [weight for _, weight in weighted]
    if len(weights) > len(WEIGHTS):
        raise UserError(f"At most {len(WEIGHTS)} matrices can be combined.")
    if not all(weight >= 0 for weight in weights) or not 0 < sum(weights) < math.inf:
        raise UserError("Weights must be numbers from 0 up, and at least one above 0.")
    _voters(parameters)


def covered(matrix: ResultMatrix, roster: Roster, is_samples: bool) -> Roster:
    """The images that the matrix has as rows, or else as columns. Raises UserError for none."""
    roster = roster.only(np.isin(roster.images.ids, ids_of(matrix)[0 if is_samples else 1]))
    if not len(roster):
        side = "samples" if is_samples else "references"
        raise UserError(f"Result matrix {matrix.pk} has none of the run's {side}.")
    return roster


def collections_of(matrix: ResultMatrix) -> dict[str, str]:
    """The options of a run that name the collections of its rows and of its columns."""
    found = {}
    for option, ids in zip(("test_collection", "collection"), ids_of(matrix), strict=True):
        if collection := matrix.collections.filter(images__in=ids[:100].tolist()).first():
            found[option] = collection.name
    return found


def evaluation(
    protocol: Protocol,
    weighted: Sequence[tuple[int, float]],
    parameters: Mapping[str, Setting],
    progress: Progress,
) -> tuple[Evaluator, Callable[[Watcher], Outcomes]]:
    """An evaluator over the images that all the matrices have, and the function that runs it."""
    found = ResultMatrix.objects.in_bulk([pk for pk, _ in weighted])
    if gone := [pk for pk, _ in weighted if pk not in found]:
        raise UserError(f"Result matrix {gone[0]} was deleted.")
    values = {pk: values_of(matrix) for pk, matrix in found.items()}

    def usable(store: DatabaseStore, roster: Roster, is_samples: bool) -> Roster:
        for matrix in found.values():
            roster = covered(matrix, roster, is_samples)
        return roster

    evaluator, parts = protocol.narrowed(usable, progress), []
    for pk, weight in weighted:
        samples, references = ids_of(found[pk])
        rows = _positions(samples, evaluator.batch.samples.ids)
        columns = _positions(references, evaluator.batch.references.ids)
        parts.append(Part(values[pk], rows, columns, found[pk].is_score, weight))
    return evaluator, partial(run_matrices, evaluator, parts, _voters(parameters))


def _positions(ids: Numbers, wanted: Numbers) -> Rows:
    order = np.argsort(ids)
    return order[np.searchsorted(ids, wanted, sorter=order)]


def _voters(parameters: Mapping[str, Setting]) -> int:
    if unknown := sorted(parameters.keys() - {"k"}):
        raise UserError(f"{unknown[0]} is not a parameter. A result matrix has only k.")
    try:
        return int(catalogue()["knn"].parameters["k"].clean(parameters.get("k", 1)))
    except ValueError as error:
        raise UserError(str(error)) from None
