"""Which DICOM files an archive takes in, and which of them may show a patient's name."""

from collections.abc import Collection

from pydicom import Dataset, uid

from features.imaging import header, metadata
from features.imaging.errors import OtherModality, UnwantedImage

_SCREENS = {"SCREEN SAVE", "DOSE_INFO", "DOSE REPORT", "EXAM PROTOCOL"}


def check_wanted(dataset: Dataset, modalities: Collection[str]) -> None:
    """Raises UnwantedImage for a file that is no radiograph for a collection of these."""
    if header.term(dataset, "ConversionType") in ("SD", "DRW"):
        raise UnwantedImage("The image is a scanned document or a drawing.")
    modality = metadata.modality(dataset)
    if modality and modality not in modalities:
        raise OtherModality(
            f"The modality is {modality}, not {', '.join(sorted(modalities))}. "
            f"To import it, list {modality} with these in the collection's modalities."
        )
    # An X-ray unit files its dose screens under its own modality.
    if _SCREENS & set(header.term(dataset, "ImageType").split("\\")):
        raise OtherModality("The image is a dose screen or another screen capture.")
    if "YES" in (header.term(dataset, f"QualityControl{of}") for of in ("Image", "Subject")):
        raise UnwantedImage("The image was made for quality control.")
    intent = header.term(dataset, "PresentationIntentType")
    if "FOR PROCESSING" in (intent or header.sop_class(dataset).name.upper()):
        raise UnwantedImage("The image is raw detector data (FOR PROCESSING).")


def may_show_text(dataset: Dataset) -> bool:
    """A secondary capture can be a picture of anything, so it must say that it shows none."""
    stated = header.term(dataset, "BurnedInAnnotation")
    kind = f"{header.sop_class(dataset)}."
    is_capture = kind.startswith(f"{uid.SecondaryCaptureImageStorage}.")
    return stated == "YES" or (is_capture and stated != "NO")
