"""Finds the patient whom an admin means."""

from retrieval.archive.images import pseudonym
from retrieval.archive.models import Image


class UnknownPatient(Exception):
    pass


def find_patient(patient_id: str = "", issuer: str = "", image: int | None = None) -> str:
    """The pseudonym of a patient who has images, from their id or from one of those."""
    if image is not None:
        patient = Image.objects.filter(pk=image).values_list("patient", flat=True).first()
        if not patient:
            raise UnknownPatient(f"There is no image {image} with a known patient.")
        return patient
    patient = pseudonym(f"{issuer.strip()}|{patient_id.strip()}")
    if not Image.objects.filter(patient=patient).exists():
        raise UnknownPatient(
            "No image has this patient. The id and its issuer must be as in the imported files."
        )
    return patient
