"""The evaluation's pages, for developers."""

from collections.abc import Callable
from typing import Any

from django.contrib import messages
from django.forms import Form
from django.http import HttpRequest, HttpResponse, JsonResponse
from django.http.response import HttpResponseBase
from django.shortcuts import get_object_or_404, redirect, render
from django.urls import reverse
from django.utils.http import urlencode
from django.views.decorators.http import require_http_methods, require_POST, require_safe
from django_htmx.http import HttpResponseClientRedirect

from features.codes import describe
from features.engine.descriptions import describe_settings
from features.errors import UserError
from retrieval.accounts import audit
from retrieval.accounts.roles import Role, requires
from retrieval.archive.categories import code_table
from retrieval.core.errors import json_body
from retrieval.core.requests import page_of
from retrieval.evaluation import (
    exports,
    findings,
    grid_search,
    makers,
    matrices,
    npz,
    papers,
    plots,
    runs,
    samples,
)
from retrieval.evaluation.forms import FindingsForm, GridSearchForm, MatrixForm, PaperForm, RunForm
from retrieval.evaluation.models import EvaluationJob, FindingsRun, Optimisation, Reproduction, Run
from retrieval.evaluation.options import read_collections
from retrieval.evaluation.report import KINDS, Report, report_for, run_for
from retrieval.pipeline.experiments import find, wanted_default

RUNS_A_PAGE, SAMPLES_A_PAGE, NEIGHBOURS_SHOWN, CASES_A_PAGE = 50, 20, 6, 48
MOST_SWAPS, MOST_RIVALS = 12, 10
form_methods = require_http_methods(["GET", "HEAD", "POST"])
for_developers = requires(Role.DEVELOPER)


def _list(
    request: HttpRequest, kind: type[EvaluationJob], form: Form, start: Callable[..., EvaluationJob]
) -> HttpResponse:
    """Lists one kind of evaluation, under the form that starts another."""
    if form.is_valid():
        try:
            return redirect(start(form.cleaned_data, request))
        except UserError as error:
            form.add_error(None, str(error))
    audit.refused(request)
    rows = page_of(request, kind.visible_to(request), RUNS_A_PAGE)
    template = f"evaluation/{kind._meta.model_name}s.html"
    return render(request, template, {"form": form, "page": rows})


@for_developers
@require_POST
def delete(request: HttpRequest, pk: int, kind: type[EvaluationJob]) -> HttpResponse:
    get_object_or_404(kind.visible_to(request), pk=pk).discard(request)
    return HttpResponseClientRedirect(reverse(f"{kind._meta.model_name}s"))


def _detail(request: HttpRequest, row: EvaluationJob) -> dict[str, Any]:
    """The row under its model's name, and whether the user may delete it."""
    return {str(row._meta.model_name): row, "mine": row.is_controlled_by(request)}


def _links(request: HttpRequest, run: Run) -> dict[str, Any]:
    """What the links between a run's pages start from. They keep the chosen context."""
    chosen = request.GET.get("context")
    shown_as = urlencode({"context": chosen}) if chosen else ""
    address = reverse("run-samples", args=[run.pk])
    return {"shown_as": shown_as, "samples": f"{address}?{shown_as}&" if chosen else f"{address}?"}


@for_developers
@form_methods
def run_list(request: HttpRequest) -> HttpResponse:
    return _list(request, Run, RunForm(request), runs.start)


@for_developers
@require_safe
def parameters(request: HttpRequest) -> JsonResponse:
    """What a form may offer to change in its experiment, once the methods in ``swap`` are in."""
    try:
        name, collection = request.GET.get("experiment"), read_collections(request.GET, request)[0]
        network = (find(name, request) if name else wanted_default(collection)).network
        found = {each["key"]: each for each in describe_settings(network)}
    except UserError as error:
        return JsonResponse(json_body(error), status=error.status)
    for key, _, method in (
        text.partition("=") for text in request.GET.getlist("swap")[:MOST_SWAPS]
    ):
        if key in network.completed().nodes and method in found.get(key, {}).get("choices", ()):
            for each in describe_settings(network.bind({key: method})):
                found.setdefault(each["key"], each)
    return JsonResponse({"parameters": list(found.values())})


@for_developers
@require_safe
def report(request: HttpRequest, pk: int) -> HttpResponse:
    run = run_for(request, pk)
    context = _links(request, run) | _detail(request, run)
    context["again"] = urlencode(runs.form_values(run))
    if run.figures:
        context |= exports.overview(Report(run, request, request.GET.get("fold", "")))
        alike = {"test_collection": run.test_collection, "options__level": run.options["level"]}
        finished = Run.named_for(request).filter(**alike).exclude(outcomes=None)
        context["rivals"] = finished.exclude(pk=pk)[:MOST_RIVALS]
    return render(request, "evaluation/report.html", context)


@for_developers
@require_safe
def sample_list(request: HttpRequest, pk: int) -> HttpResponse:
    report, filters = report_for(request, pk), request.GET.dict()
    rows = page_of(request, report.select(filters).tolist(), SAMPLES_A_PAGE)
    shown, only = samples.entries(report, rows, NEIGHBOURS_SHOWN), filters.get("only", "")
    named = {named.category: named for named in report.folded}
    context = _links(request, report.run) | {
        "run": report.run,
        "page": rows,
        "entries": shown,
        "only": only,
        "heading": KINDS.get(only, "Samples"),
        "actual": named.get(filters.get("true", "")),
        "predicted": named.get(filters.get("predicted", "")),
        "fold": report.fold.title if report.fold.key != report.level else "",
        "search": report.run.network and urlencode(runs.search_options(report.run, request)),
        "corrected": samples.standing(entry.card.id for entry in shown),
    }
    return render(request, "evaluation/samples.html", context)


@requires(Role.ADMIN)
@require_POST
def correct(request: HttpRequest, pk: int, image: int) -> HttpResponse:
    """Gives the image the posted label, or without one undoes its correction."""
    report, author = report_for(request, pk), request.user
    if label := request.POST.get("label"):
        samples.correct(report, image, label, author, request.POST.get("seen"))  # type: ignore[arg-type]
    else:
        samples.undo(report, image, author)  # type: ignore[arg-type]
    [entry] = samples.entries(report, [report.outcomes.samples.tolist().index(image)], 0)
    context = {"run": report.run, "entry": entry, "corrected": samples.standing([image])}
    return render(request, "evaluation/_correction.html", context)


@for_developers
@require_safe
def export(request: HttpRequest, pk: int, name: str) -> HttpResponseBase:
    return exports.download(report_for(request, pk), name)


@for_developers
@require_safe
def compare(request: HttpRequest) -> HttpResponse:
    if len(chosen := request.GET.getlist("run")) != 2:
        messages.warning(request, "Tick two runs to compare them.")
        return redirect("runs")
    reports = [report_for(request, pk) for pk in chosen]
    first, second = sorted(reports, key=lambda report: report.run.pk)
    comparison, lost = samples.compare(first, second), request.GET.get("changed") == "lost"
    ids = (comparison.lost if lost else comparison.gained).tolist()
    shown = page_of(request, ids, SAMPLES_A_PAGE)
    context = {
        "first": first.run,
        "second": second.run,
        "comparison": comparison,
        "unequal": not runs.same_task(first.run, second.run),
        "differences": runs.differences(first.run, second.run),
        "figures": samples.paired_figures(first, second),
        "lost": lost,
        "page": shown,
        "pairs": samples.paired_entries(first, second, list(shown), NEIGHBOURS_SHOWN // 2),
    }
    return render(request, "evaluation/compare.html", context)


@for_developers
@form_methods
def findings_runs(request: HttpRequest) -> HttpResponse:
    return _list(request, FindingsRun, FindingsForm(request), findings.start)


@for_developers
@require_safe
def findings_report(request: HttpRequest, pk: int) -> HttpResponse:
    run, table = findings.run_for(request, pk), code_table()
    context, address = _detail(request, run), reverse("findingsrun-images", args=[pk])
    if run.figures:
        context |= {"findings": run.figures["findings"], "caveats": findings.caveats(run)}
        for each in context["findings"]:
            each["link"] = f"{address}?{urlencode({'finding': each['finding']})}"
            each["plot"] = plots.calibration_plot(each["calibration"])
            for own in each["categories"]:
                own["link"] = f"{each['link']}&{urlencode({'category': own['category']})}"
                own["name"] = describe(own["category"], table=table) or "no label"
    return render(request, "evaluation/findingsrun.html", context)


@for_developers
@require_safe
def case_list(request: HttpRequest, pk: int) -> HttpResponse:
    run, filters = findings.run_for(request, pk), request.GET.dict()
    cases, only = findings.ScoredImages(run, filters), filters.get("only", "")
    rows = page_of(request, cases.rows, CASES_A_PAGE)
    context = {
        "run": run,
        "finding": cases.name,
        "category": describe(filters.get("category", ""), table=code_table()),
        "outlined": len(cases.places),
        "only": only,
        "heading": findings.KINDS.get(only, "The likeliest first"),
        "page": rows,
        "cases": cases.shown(list(rows), request),
    }
    return render(request, "evaluation/cases.html", context)


@for_developers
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
        except UserError as error:
            form.add_error(None, str(error))
    audit.refused(request)
    shown = page_of(request, matrices.listed(request), RUNS_A_PAGE)
    context = {"form": form, "page": shown, "rows": makers.of_matrices(request, list(shown))}
    return render(request, "evaluation/matrices.html", context)


@for_developers
@require_safe
def matrix_file(request: HttpRequest, pk: int) -> HttpResponseBase:
    return npz.download(request, pk)


@for_developers
@require_POST
def matrix_delete(request: HttpRequest, pk: int) -> HttpResponse:
    matrices.delete(request, pk)
    return HttpResponseClientRedirect(reverse("matrices"))


@for_developers
@form_methods
def optimisations(request: HttpRequest) -> HttpResponse:
    return _list(request, Optimisation, GridSearchForm(request), grid_search.start)


@for_developers
@form_methods
def reproductions(request: HttpRequest) -> HttpResponse:
    return _list(request, Reproduction, PaperForm(request), papers.start)


@for_developers
@form_methods
def optimisation(request: HttpRequest, pk: int) -> HttpResponse:
    """A POST saves the winner."""
    row = get_object_or_404(Optimisation.visible_to(request), pk=pk)
    context = _detail(request, row) | {"setting": grid_search.setting(row)}
    if request.method == "POST":
        name = request.POST.get("name", "").strip()
        try:
            grid_search.save_winner(row, name, request)
            row.refresh_from_db(fields=["saved_as"])
            return redirect(row) if row.saved_as == name else redirect("experiment", name)
        except UserError as error:
            audit.refused(request)
            context |= {"name": name, "problem": str(error)}
    if row.result:
        context |= grid_search.overview(row)
        context["saved"] = grid_search.saved_winner(row, request)
    return render(request, "evaluation/optimisation.html", context)


@for_developers
@require_safe
def reproduction(request: HttpRequest, pk: int) -> HttpResponse:
    row = get_object_or_404(Reproduction.visible_to(request), pk=pk)
    context = _detail(request, row) | {"files": papers.FILES}
    if row.result:
        context |= papers.overview(row)
    return render(request, "evaluation/reproduction.html", context)


@for_developers
@require_safe
def reproduction_file(request: HttpRequest, pk: int, name: str) -> HttpResponse:
    return papers.download(get_object_or_404(Reproduction.visible_to(request), pk=pk), name)
