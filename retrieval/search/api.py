"""Queries in the API."""

from typing import Any, cast

from django.db import transaction
from django.shortcuts import get_object_or_404
from drf_spectacular.utils import extend_schema, inline_serializer
from rest_framework import serializers, status
from rest_framework.pagination import PageNumberPagination
from rest_framework.parsers import BaseParser
from rest_framework.request import Request
from rest_framework.response import Response
from rest_framework.views import APIView

from features.engine.executor import StepFailed
from features.engine.methods import Unavailable
from features.imaging import UnreadableImage
from retrieval.accounts import audit
from retrieval.accounts.models import User
from retrieval.archive.models import Image
from retrieval.core.parsers import DicomParser
from retrieval.core.requests import refuse_unknown, validated
from retrieval.jobs.api import JobSerializer
from retrieval.pipeline.experiments import visible
from retrieval.pipeline.searcher import EmptyCollection, Preparing
from retrieval.search import saved_queries, steps
from retrieval.search.forms import SearchOptions
from retrieval.search.models import Query
from retrieval.search.queries import Example, OptionsSerializer, Search, read_upload, stored
from retrieval.search.saved_queries import KeepingSerializer
from retrieval.search.serializers import (
    CombinationSerializer,
    ExampleSerializer,
    FeedbackSerializer,
    ResultSerializer,
    StepSerializer,
    refusal,
)
from retrieval.search.services import find

PREPARING = inline_serializer(
    "Preparing",
    {"status": serializers.CharField(), "detail": serializers.CharField(), "job": JobSerializer()},
)


def answers_with_result(request: Any = None) -> Any:
    responses = {200: ResultSerializer, 202: PREPARING}
    return extend_schema(parameters=[OptionsSerializer], request=request, responses=responses)


class SearchView(APIView):
    def get_parsers(self) -> list[BaseParser]:
        """An example may be the whole body. Listed always, it would be in every schema here."""
        raw = self.request and self.request.content_type == DicomParser.media_type
        return [DicomParser()] if raw else super().get_parsers()

    @property
    def given(self) -> dict[str, Any]:
        refuse_unknown(self.request, SearchOptions.base_fields)
        return self.request.query_params.dict()

    def source(self) -> Query | Image:
        """The one example of a request."""
        files = self.request.FILES.getlist("image")
        if len(files) == 1:
            return read_upload(files[0], cast(User, self.request.user))
        if not files and (pk := validated(ExampleSerializer, self.request.data).get("image_id")):
            return get_object_or_404(Image.objects.visible_to(self.request), pk=pk)
        raise refusal("image", "Send one image as the multipart field `image`, or an `image_id`.")

    def begin(self) -> Response:
        """Save the first step for the request's example, and answer with its result."""
        request = self.request
        search, source = Search.asked(self.given, request), self.source()
        result = find(search.of(Example(source)), request)
        query = Query.begin(source, search.options, request.user)
        with transaction.atomic():  # The step and its audit entry share one commit.
            query.save()
            audit.record(request, "query", path=request.path, query=query.pk)
        file = request.FILES.get("image")
        return Response(result.as_json(query, getattr(file, "name", "") or ""))

    def save_step(self, step: Query) -> Response:
        """Save a step that has a result, and answer with it."""
        result = find(Search.stored(step, {}, self.request), self.request)
        step.save()
        return Response(result.as_json(step))

    def handle_exception(self, exc: Exception) -> Response:
        """Answers 202 while an experiment is prepared, and files a failure under its field."""
        if isinstance(exc, Preparing):
            job = JobSerializer(exc.job, context={"request": self.request}).data
            detail = f"{exc} Ask again when the job is done."
            body = {"status": "preparing", "detail": detail, "job": job}
            return Response(body, status.HTTP_202_ACCEPTED, headers={"Retry-After": "2"})
        if isinstance(exc, UnreadableImage | StepFailed):
            exc = refusal("image", str(exc))
        elif isinstance(exc, EmptyCollection):
            exc = refusal("collection", str(exc))
        elif isinstance(exc, Unavailable):
            exc = refusal("experiment", str(exc))
        return super().handle_exception(exc)


class Queries(SearchView):
    pagination_class = PageNumberPagination

    @extend_schema(operation_id="queries_list", responses=KeepingSerializer(many=True))
    def get(self, request: Request) -> Response:
        """Your queries, and those that are shared with you."""
        paginator = self.pagination_class()
        page = paginator.paginate_queryset(saved_queries.listed(request), request)
        return paginator.get_paginated_response(KeepingSerializer(page, many=True).data)

    @answers_with_result(ExampleSerializer)
    def post(self, request: Request) -> Response:
        """Find the neighbours of an image. The query is kept for a day, for you alone."""
        return self.begin()


class QueryDetail(SearchView):
    @answers_with_result()
    def get(self, request: Request, pk: int) -> Response:
        """Run a step again. Options that you give replace its own, for this answer only."""
        query = stored(request, pk)
        return Response(find(Search.stored(query, self.given, request), request).as_json(query))

    @extend_schema(request=KeepingSerializer, responses=KeepingSerializer)
    def patch(self, request: Request, pk: int) -> Response:
        """Name, keep or share the whole query that a step of yours belongs to."""
        form = KeepingSerializer(saved_queries.own_root(request, pk), request.data, partial=True)
        form.is_valid(raise_exception=True)
        form.save(step=pk)
        return Response(form.data)

    @extend_schema(responses={204: None})
    def delete(self, request: Request, pk: int) -> Response:
        """Delete the whole query that a step of yours belongs to, with its pictures."""
        saved_queries.delete(saved_queries.own_root(request, pk))
        return Response(status=status.HTTP_204_NO_CONTENT)


class Feedback(SearchView):
    @answers_with_result(FeedbackSerializer)
    def post(self, request: Request, pk: int) -> Response:
        """Refine a step by ratings. The answer is a new step, under the same options."""
        query, data = stored(request, pk), validated(FeedbackSerializer, request.data)
        return self.save_step(steps.rate(query, self.given, data["ratings"], request))


class Examples(SearchView):
    @answers_with_result(ExampleSerializer)
    def post(self, request: Request, pk: int) -> Response:
        """A new step with one more example."""
        return self.save_step(steps.add_examples(stored(request, pk), self.given, [self.source()]))


class ChangedOptions(SearchView):
    @answers_with_result()
    def post(self, request: Request, pk: int) -> Response:
        """A new step with other options or filters. A blank one returns to its default."""
        return self.save_step(steps.change_options(stored(request, pk), self.given, request))


class Combination(SearchView):
    @answers_with_result(CombinationSerializer)
    def post(self, request: Request, pk: int) -> Response:
        """A new step that is the AND or the OR of this one and another."""
        query, data = stored(request, pk), validated(CombinationSerializer, request.data)
        other = stored(request, data["other"])
        return self.save_step(steps.combine(query, self.given, data["operator"], other, request))


class History(APIView):
    @extend_schema(responses=StepSerializer(many=True))
    def get(self, request: Request, pk: int) -> Response:
        """All steps of the query that a step belongs to, oldest first."""
        return Response(StepSerializer(steps.history(stored(request, pk)), many=True).data)


class ExperimentSummarySerializer(serializers.Serializer[Any]):
    name = serializers.CharField()
    description = serializers.CharField(source="network.description")
    obstacle = serializers.CharField(help_text="Why it cannot run here, if it cannot.")


class Experiments(APIView):
    @extend_schema(responses=ExperimentSummarySerializer(many=True))
    def get(self, request: Request) -> Response:
        """The experiments that you may query with."""
        return Response(ExperimentSummarySerializer(visible(request), many=True).data)
