"""The pages that start an export and list the stored ones."""

from django.contrib import messages
from django.http import FileResponse, HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, redirect, render
from django.urls import reverse
from django.views.decorators.http import require_POST, require_safe

from features.errors import UserError
from retrieval.accounts import audit
from retrieval.accounts.roles import Role, requires
from retrieval.cases.cohorts import services, storage
from retrieval.cases.models import KEPT_FOR, Cohort
from retrieval.cases.selections import Selection
from retrieval.core.requests import id_in, page_of
from retrieval.core.versions import version_of
from retrieval.search.sets import sets_for

PAGE = 20
#: The fields that say which images are meant.
CHOICE = "set", "all", "ticked"


@requires(Role.DEVELOPER)
@require_POST
def new(request: HttpRequest) -> HttpResponse:
    """The archive page or a set's page posts its images. This page posts them with the options."""
    back = f"{reverse('archive')}?{request.GET.urlencode()}"
    try:
        if "set" in request.POST:
            chosen = get_object_or_404(sets_for(request), pk=id_in(request.POST["set"]) or 0)
            ids, back = chosen.shown, chosen.get_absolute_url()
        else:
            ids = Selection.posted(request).ids
        if not (count := sum(some.count() for some in services.open_images(ids))):
            raise UserError(services.NOTHING)
    except UserError as error:
        messages.error(request, str(error))
        audit.refused(request)
        return redirect(back)
    seen = version_of({"images": ids})
    form = services.CohortOptions(request.POST if "start" in request.POST else None)
    if form.is_bound and request.POST.get("seen", seen) != seen:
        form.add_error(None, "The set has changed since you saw it. Export it as it is now?")
    if form.is_valid():
        try:
            services.start(ids, form.cleaned_data, request)
            return redirect("cohorts")
        except UserError as error:
            form.add_error(None, str(error))
    audit.refused(request)
    context = {
        "form": form,
        "count": count,
        "held": len(ids) - count,
        "choice": [(name, value) for name in CHOICE for value in request.POST.getlist(name)],
        "seen": seen,
        "back": back,
        "warning": services.WARNING,
    }
    return render(request, "cases/cohort_form.html", context)


@requires(Role.DEVELOPER)
@require_safe
def listing(request: HttpRequest) -> HttpResponse:
    cohorts = Cohort.objects.visible_to(request).select_related("owner", "job__owner")
    cohorts = cohorts.defer("job__arguments").prefetch_related("collections")
    context = {
        "page": page_of(request, cohorts, PAGE),
        "days": KEPT_FOR.days,
        "warning": services.WARNING,
        "withdrawn": storage.WITHDRAWN,
    }
    return render(request, "cases/cohorts.html", context)


@requires(Role.DEVELOPER)
@require_safe
def download(request: HttpRequest, pk: int) -> FileResponse:
    return storage.download(get_object_or_404(Cohort.objects.visible_to(request), pk=pk))


@requires(Role.DEVELOPER)
@require_POST
def delete(request: HttpRequest, pk: int) -> HttpResponse:
    storage.delete(get_object_or_404(Cohort.objects.visible_to(request), pk=pk))
    audit.record(request, "delete", cohort=pk)
    return redirect("cohorts")
