from typing import cast

from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.views.decorators.http import require_http_methods

from retrieval.accounts.models import User
from retrieval.accounts.roles import Role, requires
from retrieval.jobs.models import Job
from retrieval.pacs.configuration import BadConfiguration
from retrieval.pacs.services import HANDLER, SearchForm, arrivals, overview, start_search

LISTED = 12
SEARCHES = 3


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
