from collections.abc import Callable

from django.core.exceptions import PermissionDenied
from django.http import HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, redirect, render
from django.views.decorators.http import require_POST, require_safe
from django_htmx.http import HttpResponseClientRefresh

from retrieval.core.requests import page_of
from retrieval.jobs.models import Job

PAGE_SIZE = 50


@require_safe
def job_list(request: HttpRequest) -> HttpResponse:
    jobs = Job.objects.listed_for(request).select_related("collection")
    page = page_of(request, jobs, PAGE_SIZE)
    return render(request, "jobs/list.html", {"page": page})


@require_safe
def detail(request: HttpRequest, pk: int) -> HttpResponse:
    return render(request, "jobs/detail.html", {"job": _job(request, pk)})


@require_safe
def progress(request: HttpRequest, pk: int) -> HttpResponse:
    job = _job(request, pk)
    if job.finished:
        return HttpResponseClientRefresh()
    return render(request, "jobs/_progress.html", {"job": job})


@require_POST
def control(request: HttpRequest, pk: int, action: Callable[[Job], Job]) -> HttpResponse:
    job = _job(request, pk)
    if not job.is_controlled_by(request):
        raise PermissionDenied
    job = action(job)
    return HttpResponseClientRefresh() if "HX-Request" in request.headers else redirect(job)


def _job(request: HttpRequest, pk: int) -> Job:
    return get_object_or_404(Job.objects.watchable_by(request), pk=pk)
