"""The evaluation's pages, for developers."""

from collections.abc import Callable
from functools import wraps
from typing import Any

from django.contrib import messages
from django.forms import Form
from django.http import HttpRequest, HttpResponse
from django.http.response import HttpResponseBase
from django.shortcuts import get_object_or_404, redirect, render
from django.urls import reverse
from django.utils.http import urlencode
from django.views.decorators.http import require_http_methods, require_POST, require_safe
from django_htmx.http import HttpResponseClientRedirect

from retrieval.accounts import audit
from retrieval.accounts.middleware import refusal
from retrieval.accounts.roles import Role, requires
from retrieval.core.requests import page_of
from retrieval.evaluation import access, exports, grid_search, matrices, npz, papers
from retrieval.evaluation import samples as comparing
from retrieval.evaluation import samples as corrections
from retrieval.evaluation.models import EvaluationJob, Optimisation, Reproduction, Run
from retrieval.evaluation.options import (
    MatrixForm,
    OptimisationForm,
    ReproductionForm,
    RunForm,
    read_collections,
    start_run,
)
from retrieval.evaluation.protocol import Refused
from retrieval.evaluation.report import KINDS, Report
from retrieval.evaluation.samples import entries
from retrieval.pipeline.experiments import saved_experiments

View = Callable[..., HttpResponseBase]

RUNS_A_PAGE, SAMPLES_A_PAGE, NEIGHBOURS_SHOWN = 50, 20, 6
form_methods = require_http_methods(["GET", "HEAD", "POST"])


def page(view: View) -> View:
    """For developers, and with a refusal's reason as the error page."""

    @wraps(view)
    def guarded(request: HttpRequest, **arguments: Any) -> HttpResponseBase:
        try:
            return view(request, **arguments)
        except Refused as error:
            return refusal(request, 400, str(error))

    return requires(Role.DEVELOPER)(guarded)


def _links(request: HttpRequest, run: Run) -> dict[str, Any]:
    """What the links between a run's pages start from. They keep the chosen context."""
    chosen = request.GET.get("context")
    shown_as = urlencode({"context": chosen}) if chosen else ""
    address = reverse("run-samples", args=[run.pk])
    return {"shown_as": shown_as, "samples": f"{address}?{shown_as and shown_as + '&'}"}


@page
@form_methods
def run_list(request: HttpRequest) -> HttpResponse:
    form = RunForm(request)
    if form.is_valid():
        try:
            return redirect(start_run(form.cleaned_data, request))
        except Refused as error:
            form.add_error(None, str(error))
    audit.refused(request)
    runs = page_of(request, Run.visible_to(request), RUNS_A_PAGE)
    return render(request, "evaluation/runs.html", {"form": form, "page": runs})


@page
@require_safe
def report(request: HttpRequest, pk: int) -> HttpResponse:
    run = access.run_for(request, pk)
    context = _links(request, run) | {"run": run, "mine": run.is_controlled_by(request)}
    if run.figures:
        context |= exports.overview(Report(run, request, request.GET.get("fold", "")))
    return render(request, "evaluation/report.html", context)


@page
@require_safe
def samples(request: HttpRequest, pk: int) -> HttpResponse:
    report, filters = access.report_for(request, pk), request.GET.dict()
    rows = page_of(request, report.select(filters).tolist(), SAMPLES_A_PAGE)
    shown, only = entries(report, rows, NEIGHBOURS_SHOWN), filters.get("only", "")
    named = {named.category: named for named in report.folded}
    context = _links(request, report.run) | {
        "run": report.run,
        "page": rows,
        "entries": shown,
        "only": only,
        "heading": KINDS.get(only, "Samples"),
        "actual": named.get(filters.get("true", "")),
        "predicted": named.get(filters.get("predicted", "")),
        "corrected": corrections.standing(entry.card.id for entry in shown),
    }
    return render(request, "evaluation/samples.html", context)


@requires(Role.ADMIN)
@page
@require_POST
def correct(request: HttpRequest, pk: int, image: int) -> HttpResponse:
    """Gives the image the posted label, or without one undoes its correction."""
    report, author = access.report_for(request, pk), request.user
    if label := request.POST.get("label"):
        corrections.correct(report, image, label, author)  # type: ignore[arg-type]
    else:
        corrections.undo(report, image, author)  # type: ignore[arg-type]
    [entry] = entries(report, [report.outcomes.samples.tolist().index(image)], 0)
    context = {"run": report.run, "entry": entry, "corrected": corrections.standing([image])}
    return render(request, "evaluation/_correction.html", context)


@page
@require_safe
def export(request: HttpRequest, pk: int, name: str) -> HttpResponseBase:
    return exports.download(access.report_for(request, pk), name)


@page
@require_POST
def delete(request: HttpRequest, pk: int) -> HttpResponse:
    access.run_for(request, pk).discard(request)
    return HttpResponseClientRedirect(reverse("runs"))


@page
@require_safe
def compare(request: HttpRequest) -> HttpResponse:
    if len(chosen := request.GET.getlist("run")) != 2:
        messages.warning(request, "Tick two runs to compare them.")
        return redirect("runs")
    reports = [access.report_for(request, pk) for pk in chosen]
    first, second = sorted(reports, key=lambda report: report.run.pk)
    comparison, lost = comparing.compare(first, second), request.GET.get("changed") == "lost"
    ids = (comparison.lost if lost else comparison.gained).tolist()
    shown = page_of(request, ids, SAMPLES_A_PAGE)
    context = {
        "first": first.run,
        "second": second.run,
        "comparison": comparison,
        "figures": comparing.paired_figures(first, second),
        "lost": lost,
        "page": shown,
        "pairs": comparing.paired_entries(first, second, list(shown), NEIGHBOURS_SHOWN // 2),
    }
    return render(request, "evaluation/compare.html", context)


@page
@form_methods
def matrix_list(request: HttpRequest) -> HttpResponse:
    form = MatrixForm(request)
    if form.is_valid():
        given = form.cleaned_data
        try:
            collections = read_collections(given, request)
            stored = npz.import_matrix(given["file"], given["name"], *collections, request)
            messages.success(request, npz.IMPORTED.format(**stored))
            return redirect("matrices")
        except Refused as error:
            form.add_error(None, str(error))
    audit.refused(request)
    shown = page_of(request, matrices.listed(request), RUNS_A_PAGE)
    rows = [(matrices.described(m), matrices.may_delete(m, request)) for m in shown]
    return render(request, "evaluation/matrices.html", {"form": form, "page": shown, "rows": rows})


@page
@require_safe
def matrix_file(request: HttpRequest, pk: int) -> HttpResponseBase:
    return access.download_matrix(request, pk)


@page
@require_POST
def matrix_delete(request: HttpRequest, pk: int) -> HttpResponse:
    access.delete_matrix(request, pk)
    return HttpResponseClientRedirect(reverse("matrices"))


@page
@form_methods
def optimisations(request: HttpRequest) -> HttpResponse:
    return _listing(request, Optimisation, OptimisationForm(request), grid_search.start)


@page
@form_methods
def reproductions(request: HttpRequest) -> HttpResponse:
    return _listing(request, Reproduction, ReproductionForm(request), papers.start)


def _listing(
    request: HttpRequest, kind: type[EvaluationJob], form: Form, start: Callable[..., EvaluationJob]
) -> HttpResponse:
    if form.is_valid():
        try:
            return redirect(start(form.cleaned_data, request))
        except Refused as error:
            form.add_error(None, str(error))
    audit.refused(request)
    studies = page_of(request, kind.visible_to(request), RUNS_A_PAGE)
    template = f"evaluation/optimisation/{kind._meta.model_name}s.html"
    return render(request, template, {"form": form, "page": studies})


@page
@form_methods
def optimisation(request: HttpRequest, pk: int) -> HttpResponse:
    """A POST saves the winner."""
    study = get_object_or_404(Optimisation.visible_to(request), pk=pk)
    context = _head(request, study) | {"setting": grid_search.setting(study)}
    if request.method == "POST":
        name = request.POST.get("name", "").strip()
        try:
            grid_search.save_winner(study, name, request)
            study.refresh_from_db(fields=["saved_as"])
            return redirect(study) if study.saved_as == name else redirect("experiment", name)
        except Refused as error:
            audit.refused(request)
            context |= {"name": name, "problem": str(error)}
    if study.result:
        context |= grid_search.overview(study)
        context["saved"] = saved_experiments(request).filter(name=study.saved_as).exists()
    return render(request, "evaluation/optimisation/optimisation.html", context)


@page
@require_safe
def reproduction(request: HttpRequest, pk: int) -> HttpResponse:
    study = get_object_or_404(Reproduction.visible_to(request), pk=pk)
    context = _head(request, study) | {"files": papers.FILES}
    if study.result:
        context |= papers.overview(study)
    return render(request, "evaluation/optimisation/reproduction.html", context)


def _head(request: HttpRequest, study: EvaluationJob) -> dict[str, Any]:
    return {"study": study, "mine": study.is_controlled_by(request)}


@page
@require_safe
def reproduction_file(request: HttpRequest, pk: int, name: str) -> HttpResponse:
    return papers.download(get_object_or_404(Reproduction.visible_to(request), pk=pk), name)


@page
@require_POST
def delete_study(request: HttpRequest, pk: int, kind: type[EvaluationJob]) -> HttpResponse:
    get_object_or_404(kind.visible_to(request), pk=pk).discard(request)
    return HttpResponseClientRedirect(reverse(f"{kind._meta.model_name}s"))
