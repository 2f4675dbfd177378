"""Finds what a request names, among what its user may see."""

import tempfile

from django.conf import settings
from django.core.exceptions import PermissionDenied
from django.http import FileResponse, HttpRequest
from django.shortcuts import get_object_or_404

from retrieval.core.requests import id_in
from retrieval.evaluation import matrices, npz
from retrieval.evaluation.models import Run
from retrieval.evaluation.report import Report


def run_for(request: HttpRequest, pk: int | str) -> Run:
    return get_object_or_404(Run.visible_to(request), pk=id_in(str(pk)))


def report_for(request: HttpRequest, pk: int | str) -> Report:
    """Folded as the query string says. Raises Refused."""
    return Report(run_for(request, pk), request, request.GET.get("fold", ""))


def delete_matrix(request: HttpRequest, pk: int | str) -> None:
    matrix = get_object_or_404(matrices.visible(request), pk=pk)
    if not matrices.may_delete(matrix, request):
        raise PermissionDenied("Only the matrix's owner or an admin may delete it.")
    matrix.delete()


def download_matrix(request: HttpRequest, pk: int | str) -> FileResponse:
    matrix = get_object_or_404(matrices.visible(request), pk=pk)
    file = tempfile.TemporaryFile(dir=settings.IRMA_DATA_DIR)  # noqa: SIM115
    try:
        npz.export_matrix(matrix, file, request)
    except BaseException:
        file.close()
        raise
    file.seek(0)
    return FileResponse(file, as_attachment=True, filename=f"matrix-{matrix.pk}.npz")
