from typing import Any

from django.db.models import QuerySet
from django.urls import reverse
from drf_spectacular.utils import extend_schema
from rest_framework import serializers, viewsets
from rest_framework.decorators import action
from rest_framework.exceptions import PermissionDenied
from rest_framework.request import Request
from rest_framework.response import Response

from retrieval.jobs import runner
from retrieval.jobs.models import Job


class JobSerializer(serializers.ModelSerializer[Job]):
    """`result` and `error` may name files, so only the job's owner and admins get them."""

    url = serializers.SerializerMethodField()

    class Meta:
        model = Job
        fields = read_only_fields = [
            "id",
            "url",
            "title",
            "state",
            "cancelling",
            "stage",
            "done",
            "total",
            "seconds_left",
            "result",
            "error",
            "link",
            "created",
            "ended",
        ]

    def get_url(self, job: Job) -> str:
        return reverse("api-job-detail", args=[job.pk])

    def to_representation(self, job: Job) -> dict[str, Any]:
        data = super().to_representation(job)
        request = self.context.get("request")
        if request is None or not job.is_controlled_by(request):
            data.update(result={}, error="")
        return data


def accepted(request: Request, job: Job) -> Response:
    """The answer to a request that has started a job."""
    return Response(JobSerializer(job, context={"request": request}).data, 202)


class JobViewSet(viewsets.ReadOnlyModelViewSet[Job]):
    """Long work, such as an import. Users see their own jobs, and admins all."""

    queryset = Job.objects.none()
    serializer_class = JobSerializer
    lookup_value_regex = r"\d+"

    def get_queryset(self) -> QuerySet[Job]:
        if self.action == "list":
            return Job.objects.listed_for(self.request)
        return Job.objects.watchable_by(self.request)

    @extend_schema(request=None)
    @action(detail=True, methods=["post"])
    def cancel(self, request: Request, pk: str) -> Response:
        """Stops a job and keeps what it has done. A job that has ended stays as it is."""
        return Response(self.get_serializer(runner.cancel(self._controlled_job())).data)

    @extend_schema(request=None)
    @action(detail=True, methods=["post"])
    def resume(self, request: Request, pk: str) -> Response:
        """Continues a cancelled or failed job from its checkpoint."""
        return Response(self.get_serializer(runner.resume(self._controlled_job())).data)

    def _controlled_job(self) -> Job:
        job = self.get_object()
        if not job.is_controlled_by(self.request):
            raise PermissionDenied("Only the job's owner or an admin may do this.")
        return job
