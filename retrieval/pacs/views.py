from typing import Any, cast

from django.http import HttpRequest, HttpResponse, StreamingHttpResponse
from django.shortcuts import redirect, render
from django.views.decorators.http import require_http_methods, require_safe

from retrieval.accounts.models import User
from retrieval.accounts.roles import Role, requires
from retrieval.archive.collections import chosen_collection, collection_of
from retrieval.core.requests import page_of
from retrieval.jobs.models import Job
from retrieval.pacs import body_parts
from retrieval.pacs.configuration import BadConfiguration
from retrieval.pacs.services import HANDLER, SearchForm, arrivals, overview, start_search

LISTED = 12
SEARCHES = 3
PAGE_SIZE = 48


@requires(Role.ADMIN)
@require_http_methods(["GET", "HEAD", "POST"])
def sources(request: HttpRequest) -> HttpResponse:
    try:
        states, form = overview(), SearchForm(request.POST if request.method == "POST" else None)
    except BadConfiguration as error:
        return render(request, "pacs/sources.html", {"problem": error})
    if form.is_valid():
        start_search(cast(User, request.user), **form.cleaned_data)
        return redirect("pacs")
    context = {
        "sources": states,
        "form": form,
        "jobs": Job.objects.listed_for(request).filter(handler=HANDLER)[:SEARCHES],
        "arrivals": arrivals().filter(failed=False)[:LISTED],
        "failures": arrivals(failed=True)[:LISTED],
    }
    return render(request, "pacs/sources.html", context)


@requires(Role.ADMIN)
@require_http_methods(["GET", "HEAD", "POST"])
def report(request: HttpRequest) -> HttpResponse:
    collection, collections = chosen_collection(request)
    context: dict[str, Any] = {"collection": collection, "collections": collections}
    if collection:
        if request.method == "POST":
            return redirect(body_parts.start_check(collection, cast(User, request.user)).link)
        context["page"] = page_of(request, body_parts.disagreements(collection), PAGE_SIZE)
        context["job"] = body_parts.last_check(collection)
    return render(request, "pacs/body_parts.html", context)


@requires(Role.ADMIN)
@require_safe
def download(request: HttpRequest) -> StreamingHttpResponse:
    return body_parts.report_csv(request, collection_of(request))
