"""Runs, result matrices, grid searches and the papers' experiments in the API."""

from typing import Any

from django.db.models import QuerySet
from django.http import HttpResponse
from django.http.response import HttpResponseBase
from drf_spectacular.types import OpenApiTypes
from drf_spectacular.utils import OpenApiParameter, extend_schema
from rest_framework import generics, status, viewsets
from rest_framework.decorators import action
from rest_framework.parsers import MultiPartParser
from rest_framework.request import Request
from rest_framework.response import Response
from rest_framework.views import APIView

from features.evaluation.metrics import reliability
from retrieval.accounts.roles import IsAdmin, IsDeveloper
from retrieval.core.requests import validated
from retrieval.evaluation import (
    exports,
    findings,
    grid_search,
    matrices,
    npz,
    papers,
    runs,
    samples,
    serializers,
)
from retrieval.evaluation.models import FindingsRun, Optimisation, Reproduction, Run
from retrieval.evaluation.options import read_collections
from retrieval.evaluation.report import report_for
from retrieval.evaluation.serializers import OptimisationSerializer, ReproductionSerializer
from retrieval.evaluation.submissions import score_files
from retrieval.pipeline.models import ResultMatrix

ID = r"\d{1,18}"
EXPORT = OpenApiParameter("name", str, "path", enum=exports.NAMES)
FILE = OpenApiParameter("name", str, "path", enum=list(papers.FILES))


class ForDevelopers(APIView):
    permission_classes = [IsDeveloper]
    lookup_value_regex = ID


class EvaluationViewSet(ForDevelopers, viewsets.ReadOnlyModelViewSet[Any]):
    queryset: QuerySet[Any]

    def get_queryset(self) -> QuerySet[Any]:
        rows: QuerySet[Any] = self.queryset.model.visible_to(self.request)
        return rows

    def destroy(self, request: Request, pk: str) -> Response:
        """For its owner and admins."""
        self.get_object().discard(request)
        return Response(status=status.HTTP_204_NO_CONTENT)


class RunViewSet(EvaluationViewSet):
    """Evaluations of the collections that you may see."""

    queryset = Run.objects.none()
    serializer_class = serializers.RunSerializer

    @extend_schema(request=serializers.StartRun, responses={202: serializers.RunSerializer})
    def create(self, request: Request) -> Response:
        """Starts a run as a job."""
        run = runs.start(validated(serializers.StartRun, request.data), request)
        return Response(self.get_serializer(run).data, status.HTTP_202_ACCEPTED)

    @extend_schema(parameters=[serializers.FoldQuery], responses=serializers.RunReport)
    @action(detail=True)
    def report(self, request: Request, pk: str) -> Response:
        """The error of each class, the confusion matrix and the reliability plot's points."""
        report = report_for(request, pk)
        names, cells = report.confusion.names, report.confusion.cells
        found = {
            "folds": list(report.folds),
            "error_rate": report.confusion.error_rate,
            "classes": report.class_rows,
            "confusion": [
                {"true": names[a], "predicted": names[p], "samples": n} for a, p, n in cells
            ],
            "reliability": reliability(report.outcomes).values(),
        }
        return Response(serializers.RunReport(found).data)

    @extend_schema(parameters=[serializers.SampleQuery], responses=serializers.RunSample(many=True))
    @action(detail=True)
    def samples(self, request: Request, pk: str) -> Response:
        """Samples with their guesses and neighbours, errors first."""
        report = report_for(request, pk)
        rows: Any = self.paginate_queryset(report.select(request.GET.dict()).tolist())
        shown = serializers.RunSample(samples.entries(report, rows), many=True)
        return self.get_paginated_response(shown.data)

    @extend_schema(responses=serializers.RunComparison)
    @action(detail=True, url_path=f"compare/(?P<other>{ID})")
    def compare(self, request: Request, pk: str, other: str) -> Response:
        """The samples that changed between this run and another."""
        first, second = (report_for(request, run) for run in (pk, other))
        return Response(serializers.RunComparison(samples.compare(first, second)).data)

    @extend_schema(parameters=[EXPORT, serializers.FoldQuery], responses=OpenApiTypes.BINARY)
    @action(detail=True, url_path=r"export/(?P<name>[\w.-]+)")
    def export(self, request: Request, pk: str, name: str) -> HttpResponseBase:
        """The run as a file."""
        return exports.download(report_for(request, pk), name)

    @extend_schema(request=serializers.CorrectLabel, responses={204: None})
    @action(["put", "delete"], True, f"labels/(?P<image>{ID})", permission_classes=[IsAdmin])
    def correct(self, request: Request, pk: str, image: str) -> Response:
        """PUT gives a sample a confirmed label in place of its own, and DELETE takes that back."""
        report = report_for(request, pk)
        if request.method == "PUT":
            label = validated(serializers.CorrectLabel, request.data)["category"]
            samples.correct(report, int(image), label, request.user)  # type: ignore[arg-type]
        else:
            samples.undo(report, int(image), request.user)  # type: ignore[arg-type]
        return Response(status=status.HTTP_204_NO_CONTENT)


class FindingsRunViewSet(EvaluationViewSet):
    """Evaluations of the findings of the collections that you may see."""

    queryset = FindingsRun.objects.none()
    serializer_class = serializers.FindingsRunSerializer

    @extend_schema(request=serializers.StartFindingsRun, responses={202: serializer_class})
    def create(self, request: Request) -> Response:
        """Starts one as a job."""
        run = findings.start(validated(serializers.StartFindingsRun, request.data), request)
        return Response(self.get_serializer(run).data, status.HTTP_202_ACCEPTED)

    @extend_schema(parameters=[serializers.CaseQuery], responses=serializers.FindingCase(many=True))
    @action(detail=True)
    def images(self, request: Request, pk: str) -> Response:
        """The images that were read for a finding, the likeliest first."""
        cases = findings.ScoredImages(findings.run_for(request, pk), request.GET.dict())
        shown = cases.shown(self.paginate_queryset(cases.rows) or [], request)
        return self.get_paginated_response(serializers.FindingCase(shown, many=True).data)


class MatrixViewSet(ForDevelopers, viewsets.GenericViewSet[ResultMatrix]):
    """Result matrices: those that runs computed, and those of outside systems."""

    queryset = ResultMatrix.objects.none()
    serializer_class = serializers.ListedMatrix
    parser_classes = [MultiPartParser]

    def list(self, request: Request) -> Response:
        shown = self.paginate_queryset(matrices.listed(request)) or []
        return self.get_paginated_response([matrices.described(matrix) for matrix in shown])

    @extend_schema(request=serializers.ImportMatrix, responses={201: serializers.ImportedMatrix})
    def create(self, request: Request) -> Response:
        """Imports an .npz file with `samples`, `references`, and `distances` or `scores`."""
        given = validated(serializers.ImportMatrix, request.data)
        collections = read_collections(given, request)
        stored = npz.import_matrix(given["file"], given["name"], *collections, request)
        return Response(stored, status.HTTP_201_CREATED)

    @extend_schema(responses=OpenApiTypes.BINARY)
    def retrieve(self, request: Request, pk: str) -> HttpResponseBase:
        """The matrix as an .npz file."""
        return npz.download(request, pk)

    def destroy(self, request: Request, pk: str) -> Response:
        matrices.delete(request, pk)
        return Response(status=status.HTTP_204_NO_CONTENT)


class Score(ForDevelopers, generics.GenericAPIView[Any]):
    parser_classes = [MultiPartParser]
    serializer_class = serializers.ScoreFiles

    @extend_schema(request=serializers.ScoreFiles, responses=serializers.SubmissionScore)
    def post(self, request: Request) -> Response:
        """The ImageCLEF score of a file of predicted codes against a file of true ones."""
        files = validated(serializers.ScoreFiles, request.data)
        return Response(score_files(files["truth"].read(), files["predictions"].read()))


class OptimisationViewSet(EvaluationViewSet):
    """Grid searches on the collections that you may see."""

    queryset = Optimisation.objects.none()
    serializer_class = OptimisationSerializer

    @extend_schema(request=serializers.StartOptimisation, responses={202: OptimisationSerializer})
    def create(self, request: Request) -> Response:
        """Starts a search as a job."""
        row = grid_search.start(validated(serializers.StartOptimisation, request.data), request)
        return Response(self.get_serializer(row).data, status.HTTP_202_ACCEPTED)

    @extend_schema(request=serializers.SaveWinner)
    @action(detail=True, methods=["post"])
    def save(self, request: Request, pk: str) -> Response:
        """Saves the winner as an experiment of yours."""
        row = self.get_object()
        grid_search.save_winner(
            row, validated(serializers.SaveWinner, request.data)["name"], request
        )
        return Response(self.get_serializer(row).data)


class ReproductionViewSet(EvaluationViewSet):
    """The papers' tables and figures on the collections that you may see."""

    queryset = Reproduction.objects.none()
    serializer_class = ReproductionSerializer

    @extend_schema(request=serializers.StartReproduction, responses={202: ReproductionSerializer})
    def create(self, request: Request) -> Response:
        """Starts the papers' experiments as a job."""
        row = papers.start(validated(serializers.StartReproduction, request.data), request)
        return Response(self.get_serializer(row).data, status.HTTP_202_ACCEPTED)

    @extend_schema(parameters=[FILE], responses=OpenApiTypes.BINARY)
    @action(detail=True, url_path=r"export/(?P<name>[\w.]+)")
    def export(self, request: Request, pk: str, name: str) -> HttpResponse:
        """One of the files that `irma papers` writes."""
        return papers.download(self.get_object(), name)
