"""The status page, the audit log, and the page that deletes a patient."""

import hashlib

from django import forms
from django.conf import settings
from django.contrib import messages
from django.db.models import prefetch_related_objects
from django.http import Http404, HttpRequest, HttpResponse
from django.http.response import HttpResponseBase
from django.shortcuts import redirect, render
from django.views.decorators.cache import never_cache
from django.views.decorators.http import require_http_methods, require_safe

from retrieval.accounts.middleware import refusal
from retrieval.accounts.roles import Role, requires
from retrieval.archive.deletion import images_of
from retrieval.core.requests import page_of
from retrieval.operations.audit import LogFilter, log_csv
from retrieval.operations.jobs import submit_due
from retrieval.operations.patients import UnclearPatient, UnknownPatient, find_patients
from retrieval.operations.sentences import sentence
from retrieval.operations.status import status

SHOWN = 60
ENTRIES = 100


class PatientForm(forms.Form):
    patient_id = forms.CharField(label="Patient id")
    issuer = forms.CharField(
        required=False,
        empty_value=None,
        help_text="Optional: who gave the id, such as a hospital. Without it, all are listed.",
    )


@requires(Role.ADMIN)
@require_safe
@never_cache
def status_page(request: HttpRequest) -> HttpResponse:
    return render(request, "operations/status.html", status())


@requires(Role.ADMIN)
@require_safe
@never_cache
def audit_log(request: HttpRequest) -> HttpResponse:
    form = LogFilter(request.GET)
    page = page_of(request, form.entries().reverse(), ENTRIES)
    rows = [(entry, sentence(entry)) for entry in page]
    context = {"form": form, "page": page, "rows": rows, "days": settings.IRMA_AUDIT_DAYS}
    return render(request, "operations/audit.html", context)


@requires(Role.ADMIN)
@require_safe
@never_cache
def audit_export(request: HttpRequest) -> HttpResponseBase:
    form = LogFilter(request.GET)
    if not form.is_valid():
        return refusal(request, 400, "Write dates as YYYY-MM-DD, and an image as its number.")
    return log_csv(form.entries())


@requires(Role.ADMIN)
@require_http_methods(["GET", "HEAD", "POST"])
@never_cache
def lookup(request: HttpRequest) -> HttpResponse:
    """The id is posted, so that it is in no address, and so in no proxy's log."""
    form, matches = PatientForm(request.POST or None), []
    if form.is_valid():
        try:
            (match,) = find_patients(request, **form.cleaned_data).chosen
            return redirect("patient-delete", match.images[0].pk)
        except UnknownPatient as error:
            form.add_error(None, str(error))
        except UnclearPatient as error:
            form.add_error(None, str(error))
            matches = error.matches
    return render(request, "operations/lookup.html", {"form": form, "matches": matches})


@requires(Role.ADMIN)
@require_http_methods(["GET", "HEAD", "POST"])
@never_cache
def delete_patient(request: HttpRequest, pk: int) -> HttpResponse:
    """Shows the images of an image's patient, and deletes them."""
    try:
        choice = find_patients(request, image=pk)
    except UnknownPatient as error:
        raise Http404(str(error)) from None
    images = images_of(choice.chosen[0].key)
    shown = hashlib.sha256(choice.chosen[0].key.encode()).hexdigest()
    if request.method == "POST" and request.POST.get("patient", shown) != shown:
        messages.warning(request, "This image now belongs to another patient. Nothing was deleted.")
    elif request.method == "POST":
        erased = choice.erase(request)
        submit_due()
        say = messages.warning if erased.remaining else messages.success
        say(request, " ".join([f"Images deleted: {len(erased.images):,}.", *erased.remaining]))
        return redirect("patient-lookup")
    prefetch_related_objects(images, "collection")
    context = {
        "images": images[:SHOWN],
        "count": len(images),
        "collections": sorted({image.collection.name for image in images}),
        "origin": choice.chosen[0].origin,
        "matches": choice.others,
        "shown": shown,
    }
    return render(request, "operations/patient.html", context)
