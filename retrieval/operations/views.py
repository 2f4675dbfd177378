"""The status page, the audit log's export, and the page that deletes a patient."""

from django import forms
from django.contrib import messages
from django.core.exceptions import ValidationError
from django.http import Http404, HttpRequest, HttpResponse
from django.http.response import HttpResponseBase
from django.shortcuts import redirect, render
from django.views.decorators.cache import never_cache
from django.views.decorators.http import require_http_methods, require_safe

from retrieval.accounts.middleware import refusal
from retrieval.accounts.roles import Role, requires
from retrieval.archive.erasure import erase_patient, images_of
from retrieval.operations.auditing import log_csv
from retrieval.operations.clearing import submit_due
from retrieval.operations.patients import UnknownPatient, find_patient
from retrieval.operations.status import status

SHOWN = 60


class PatientForm(forms.Form):
    patient_id = forms.CharField(label="Patient id", required=False)
    issuer = forms.CharField(required=False, help_text="IssuerOfPatientID, if the files had one.")


@requires(Role.ADMIN)
@require_safe
@never_cache
def status_page(request: HttpRequest) -> HttpResponse:
    return render(request, "operations/status.html", status())


@requires(Role.ADMIN)
@require_safe
@never_cache
def audit_log(request: HttpRequest) -> HttpResponseBase:
    try:
        return log_csv(forms.DateField(required=False).clean(request.GET.get("since")))
    except ValidationError:
        return refusal(request, 400, "Write `since` as YYYY-MM-DD.")


@requires(Role.ADMIN)
@require_http_methods(["GET", "HEAD", "POST"])
@never_cache
def lookup(request: HttpRequest) -> HttpResponse:
    """The id is posted, so that it is in no address, and so in no proxy's log."""
    form = PatientForm(request.POST or None)
    if form.is_valid():
        try:
            patient = find_patient(**form.cleaned_data)
            return redirect("patient-delete", images_of(patient).filter(patient=patient)[0].pk)
        except UnknownPatient as error:
            form.add_error(None, str(error))
    return render(request, "operations/lookup.html", {"form": form})


@requires(Role.ADMIN)
@require_http_methods(["GET", "HEAD", "POST"])
@never_cache
def delete_patient(request: HttpRequest, pk: int) -> HttpResponse:
    """Shows the images of an image's patient, and deletes them."""
    try:
        patient = find_patient(image=pk)
    except UnknownPatient as error:
        raise Http404(str(error)) from None
    if request.method == "POST":
        messages.success(request, f"Images deleted: {len(erase_patient(patient, request)):,}.")
        submit_due()
        return redirect("patient-lookup")
    images = images_of(patient).select_related("collection").order_by("pk")
    context = {"images": images[:SHOWN], "count": images.count()}
    return render(request, "operations/patient.html", context)
