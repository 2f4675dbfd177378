"""Ties the patient key to the database. Under another key, one patient would count as two."""

import hashlib

from django.conf import settings
from django.core.exceptions import ImproperlyConfigured

from retrieval.accounts.models import PatientKeyFingerprint


def verify() -> None:
    known, _ = PatientKeyFingerprint.objects.get_or_create(pk=1, defaults={"digest": _digest()})
    if known.digest != _digest():
        raise ImproperlyConfigured(
            f"patient.key in {settings.IRMA_DATA_DIR} is not the key of this database. "
            "Restore it from a backup or, if it is lost, run `irma adopt_patient_key`."
        )


def adopt() -> None:
    PatientKeyFingerprint.objects.update(digest=_digest())


def _digest() -> str:
    return hashlib.sha256(settings.IRMA_PATIENT_KEY).hexdigest()
