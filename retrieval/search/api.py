"""Queries in the API."""

from typing import Any, cast

from django.http import Http404
from django.shortcuts import get_object_or_404
from drf_spectacular.utils import extend_schema, inline_serializer
from rest_framework import serializers, status
from rest_framework.exceptions import ValidationError
from rest_framework.parsers import MultiPartParser
from rest_framework.request import Request
from rest_framework.response import Response
from rest_framework.views import APIView

from features.engine.executor import StepFailed
from features.imaging import UnreadableImage
from retrieval.accounts.models import User
from retrieval.archive.choosing import chosen_collection
from retrieval.jobs.api import JobSerializer
from retrieval.pipeline.experiments import visible
from retrieval.pipeline.searcher import EmptyCollection, Preparing
from retrieval.search.examples import Example, read_upload
from retrieval.search.finding import find_neighbours
from retrieval.search.models import Query
from retrieval.search.options import Options, OptionsSerializer
from retrieval.search.serializers import ResultSerializer, as_json

PREPARING = inline_serializer(
    "Preparing",
    {"status": serializers.CharField(), "detail": serializers.CharField(), "job": JobSerializer()},
)
ANSWERS = {200: ResultSerializer, 202: PREPARING}


class SearchView(APIView):
    def options_of(self, request: Request) -> Options:
        given = request.query_params.dict()
        collection = chosen_collection(request, given.get("collection", ""))[0]
        if collection is None:
            raise Http404("There is no collection yet. Import an archive first.")
        return Options.read(collection, given, request)

    def handle_exception(self, exc: Exception) -> Response:
        if isinstance(exc, Preparing):
            job = JobSerializer(exc.job, context={"request": self.request}).data
            detail = f"{exc} Ask again when the job is done."
            body = {"status": "preparing", "detail": detail, "job": job}
            return Response(body, status.HTTP_202_ACCEPTED, headers={"Retry-After": "2"})
        if isinstance(exc, UnreadableImage | StepFailed):
            exc = ValidationError({"image": [str(exc)]})
        elif isinstance(exc, EmptyCollection):
            exc = ValidationError({"collection": [str(exc)]})
        return super().handle_exception(exc)


class Queries(SearchView):
    parser_classes = [MultiPartParser]

    @extend_schema(
        parameters=[OptionsSerializer],
        request=inline_serializer("Upload", {"image": serializers.FileField()}),
        responses=ANSWERS,
    )
    def post(self, request: Request) -> Response:
        """Find the neighbours of an uploaded image. It is kept for a day, for you alone."""
        options = self.options_of(request)
        if not (file := request.FILES.get("image")):
            raise ValidationError({"image": ["Send the image as the multipart field `image`."]})
        query = read_upload(file, cast(User, request.user))
        result = find_neighbours(Example(query), options, request)
        query.save()
        return Response(as_json(result, query.pk, file.name))


class QueryDetail(SearchView):
    @extend_schema(parameters=[OptionsSerializer], responses=ANSWERS)
    def get(self, request: Request, pk: int) -> Response:
        """Run one of your queries again, with any options."""
        query = get_object_or_404(Query.objects.visible_to(request), pk=pk)
        result = find_neighbours(Example(query), self.options_of(request), request)
        return Response(as_json(result, pk, str(pk)))

    @extend_schema(responses={204: None})
    def delete(self, request: Request, pk: int) -> Response:
        """Delete one of your queries with its picture."""
        get_object_or_404(Query.objects.visible_to(request).only("pk"), pk=pk).delete()
        return Response(status=status.HTTP_204_NO_CONTENT)


class ExperimentSummarySerializer(serializers.Serializer[Any]):
    name = serializers.CharField()
    description = serializers.CharField(source="network.description")
    obstacle = serializers.CharField(help_text="Why it cannot run here, if it cannot.")


class Experiments(APIView):
    @extend_schema(responses=ExperimentSummarySerializer(many=True))
    def get(self, request: Request) -> Response:
        """The experiments that you may query with."""
        return Response(ExperimentSummarySerializer(visible(request), many=True).data)
