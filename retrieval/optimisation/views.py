"""The pages of grid searches and of the papers' experiments, for developers."""

from collections.abc import Callable
from typing import Any

from django.forms import Form
from django.http import HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, redirect, render
from django.urls import reverse
from django.views.decorators.http import require_POST, require_safe
from django_htmx.http import HttpResponseClientRedirect

from retrieval.accounts import audit
from retrieval.evaluation.studies import Study
from retrieval.evaluation.trial import Refused
from retrieval.evaluation.views import RUNS_A_PAGE, form_methods, page
from retrieval.inputs import page_of
from retrieval.optimisation import optimising, outcome, paper_files, reproducing
from retrieval.optimisation.forms import OptimisationForm, ReproductionForm
from retrieval.optimisation.models import Optimisation, Reproduction
from retrieval.pipeline.experiments import saved_experiments


@page
@form_methods
def optimisations(request: HttpRequest) -> HttpResponse:
    return _listing(request, Optimisation, OptimisationForm(request), optimising.start)


@page
@form_methods
def reproductions(request: HttpRequest) -> HttpResponse:
    return _listing(request, Reproduction, ReproductionForm(request), reproducing.start)


def _listing(
    request: HttpRequest, kind: type[Study], form: Form, start: Callable[..., Study]
) -> HttpResponse:
    if form.is_valid():
        try:
            return redirect(start(form.cleaned_data, request))
        except Refused as error:
            form.add_error(None, str(error))
    audit.refused(request)
    studies = page_of(request, kind.visible_to(request), RUNS_A_PAGE)
    template = f"optimisation/{kind._meta.model_name}s.html"
    return render(request, template, {"form": form, "page": studies})


@page
@form_methods
def optimisation(request: HttpRequest, pk: int) -> HttpResponse:
    """A POST saves the winner."""
    study = get_object_or_404(Optimisation.visible_to(request), pk=pk)
    context = _head(request, study) | {"setting": outcome.setting(study)}
    if request.method == "POST":
        name = request.POST.get("name", "").strip()
        try:
            optimising.save_winner(study, name, request)
            study.refresh_from_db(fields=["saved_as"])
            return redirect(study) if study.saved_as == name else redirect("experiment", name)
        except Refused as error:
            audit.refused(request)
            context |= {"name": name, "problem": str(error)}
    if study.result:
        context |= outcome.overview(study)
        context["saved"] = saved_experiments(request).filter(name=study.saved_as).exists()
    return render(request, "optimisation/optimisation.html", context)


@page
@require_safe
def reproduction(request: HttpRequest, pk: int) -> HttpResponse:
    study = get_object_or_404(Reproduction.visible_to(request), pk=pk)
    context = _head(request, study) | {"files": paper_files.FILES}
    if study.result:
        context |= paper_files.overview(study)
    return render(request, "optimisation/reproduction.html", context)


def _head(request: HttpRequest, study: Study) -> dict[str, Any]:
    return {"study": study, "mine": study.is_controlled_by(request)}


@page
@require_safe
def reproduction_file(request: HttpRequest, pk: int, name: str) -> HttpResponse:
    return paper_files.download(get_object_or_404(Reproduction.visible_to(request), pk=pk), name)


@page
@require_POST
def delete(request: HttpRequest, pk: int, kind: type[Study]) -> HttpResponse:
    get_object_or_404(kind.visible_to(request), pk=pk).discard(request)
    return HttpResponseClientRedirect(reverse(f"{kind._meta.model_name}s"))
