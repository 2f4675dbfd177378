"""The PACS page, and the page that a viewer's link opens."""

from typing import cast
from urllib.parse import urlencode

from django.http import Http404, HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.urls import reverse
from django.views.decorators.cache import never_cache
from django.views.decorators.http import require_http_methods, require_POST, require_safe
from rest_framework.exceptions import ValidationError

from retrieval.accounts.models import User
from retrieval.accounts.roles import Role, requires
from retrieval.archive.models import Image
from retrieval.core.requests import validated
from retrieval.jobs.models import Job
from retrieval.pacs.client import SourceFailed
from retrieval.pacs.configuration import BadConfiguration, Server, named
from retrieval.pacs.diagnosis import diagnose
from retrieval.pacs.folders import names_of
from retrieval.pacs.links import LinkSerializer, films_of
from retrieval.pacs.services import HANDLER, SearchForm, arrivals, overview, start_search
from retrieval.search.models import Query
from retrieval.search.pages import preferred
from retrieval.search.queries import Search, options_in
from retrieval.search.serializers import reasons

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
    failures = list(arrivals(failed=True)[:LISTED])
    names = names_of(failures)
    context = {
        "sources": states,
        "form": form,
        "jobs": Job.objects.listed_for(request).filter(handler=HANDLER)[:SEARCHES],
        "arrivals": arrivals().filter(failed=False)[:LISTED],
        "failures": [(each, names.get(each.mark)) for each in failures],
    }
    return render(request, "pacs/sources.html", context)


@requires(Role.ADMIN)
@require_POST
def connection_test(request: HttpRequest) -> HttpResponse:
    try:
        server = named(Server, request.POST.get("server", ""))
    except BadConfiguration as error:
        return render(request, "pacs/_diagnosis.html", {"problem": error})
    context = {"diagnosis": diagnose(server), "server": server.name}
    return render(request, "pacs/_diagnosis.html", context)


@require_safe
@never_cache
def open_link(request: HttpRequest) -> HttpResponse:
    try:
        link = validated(LinkSerializer, request.GET.dict())
        options = Search.asked(preferred(request, request.GET), request).options
        films = films_of(request, link, options)
    except ValidationError as error:
        problem = reasons(error).removeprefix("non_field_errors: ")
        return _notice(request, 400, "This link is not complete", problem)
    except Http404 as error:
        return _notice(request, 404, "No film to search with", str(error))
    except SourceFailed as error:
        return _notice(request, error.status, "The film could not be fetched", str(error))
    choices = [(film, _search_page(request, film)) for film in films.shown]
    if len(choices) == 1 and not films.missing:
        return redirect(choices[0][1])
    return render(request, "pacs/choice.html", {"films": films, "choices": choices})


def _search_page(request: HttpRequest, film: Image | Query) -> str:
    if isinstance(film, Query):
        return film.get_absolute_url()
    return f"{reverse('query')}?{urlencode({'image': film.pk} | options_in(request.GET))}"


def _notice(request: HttpRequest, status: int, heading: str, message: str) -> HttpResponse:
    return render(request, "error.html", {"heading": heading, "message": message}, status=status)
