"""The safe part of a DICOM header. A value passes only in the shape that it should have."""

import re
from datetime import date

from pydicom import Dataset

from features.imaging import codes, header
from features.imaging.facts import VIEWS, age_band, time_of_day
from features.imaging.identity import real_id
from features.imaging.modalities import MODALITIES

_UNITS_PER_YEAR = {"D": 365, "W": 52, "M": 12, "Y": 1}
#: DICOM's codes for "uncompressed predecessor" and "lossy compressed predecessor".
_PREDECESSORS = {"121320", "121330"}


def safe_metadata(dataset: Dataset) -> dict[str, str]:
    anatomy = header.group(dataset, "FrameAnatomySequence")
    found = {
        "modality": modality(dataset),
        "body_part": _body_part(dataset) or codes.body_part(anatomy),
        "view": _term(dataset, "ViewPosition", VIEWS) or codes.view(dataset),
        "laterality": _term(dataset, "ImageLaterality", set("LRBU"))
        or _term(anatomy, "FrameLaterality", set("LRBU"))
        or _term(dataset, "Laterality", set("LR")),
        "pixel_spacing": f"{max(spacing):.4g}" if (spacing := pixel_spacing(dataset)) else "",
        "study_date": str(_date(dataset, "StudyDate") or ""),
        "study_time": time_of_day(header.text(dataset, "StudyTime")),
        "sex": _term(dataset, "PatientSex", set("MFO")),
        "age_band": _age_band(dataset),
    }
    return {key: value for key, value in found.items() if value}


def modality(dataset: Dataset) -> str:
    """Blank if none is stated, and OT (other) for text that is no known modality."""
    if not header.text(dataset, "Modality"):
        return ""
    return _term(dataset, "Modality", set(MODALITIES)) or "OT"


def pixel_spacing(dataset: Dataset) -> list[float]:
    """Millimetres between rows and between columns, or nothing."""
    for holder, keyword in (
        (header.group(dataset, "PixelMeasuresSequence"), "PixelSpacing"),
        (header.group(dataset, "FramePixelDataPropertiesSequence"), "ImagerPixelSpacing"),
        (dataset, "NominalScannedPixelSpacing"),
    ):
        spacing = header.numbers(holder, keyword)
        if len(spacing) == 2 and all(0 < step < 100 for step in spacing):
            return spacing
    return []


def issued_id(dataset: Dataset, keyword: str) -> str:
    """The text "issuer|id", or "" for a blank or placeholder id."""
    value = real_id(header.text(dataset, keyword))
    return value and f"{real_id(header.text(dataset, 'IssuerOfPatientID'))}|{value}"


def instances(dataset: Dataset) -> tuple[str, ...]:
    """The text "study|instance" for the file, and for the one that it was compressed from.

    Lossy compression should give a file a new UID and name the old one, but some keep it. The study
    is blank where the file names none.
    """
    uids = [header.text(dataset, "SOPInstanceUID")]
    for source in header.items(dataset, "SourceImageSequence"):
        purposes = header.items(source, "PurposeOfReferenceCodeSequence")
        if _PREDECESSORS & {header.text(purpose, "CodeValue") for purpose in purposes}:
            uids.append(header.text(source, "ReferencedSOPInstanceUID"))
    study = real_id(header.text(dataset, "StudyInstanceUID"))
    return tuple(f"{study}|{uid}" for uid in uids if real_id(uid))


def link_ids(dataset: Dataset) -> tuple[str, ...]:
    """The ids by which a viewer's link names the file. A placeholder is left blank."""
    keywords = "StudyInstanceUID", "SOPInstanceUID", "AccessionNumber"
    return tuple(real_id(header.text(dataset, keyword)) for keyword in keywords)


def _term(dataset: Dataset, keyword: str, terms: set[str]) -> str:
    value = header.term(dataset, keyword)
    return value if value in terms else ""


def _body_part(dataset: Dataset) -> str:
    """Vendors coin their own terms, so no list can check them; the patient's name can."""
    value = header.text(dataset, "BodyPartExamined")
    # Some devices write "Chest" or "L-SPINE". Several words in lower case are free text.
    if len(value) > 16 or not re.fullmatch(r"[A-Z][A-Z0-9 _-]+|[A-Za-z]+", value):
        return ""
    value = value.upper()
    names = re.findall(r"[A-Z]{2,}", header.text(dataset, "PatientName").upper())
    words = re.findall(r"[A-Z]+", value)
    joined = len(names) > 1 and sum(name in value for name in names) > 1
    return "" if joined or set(names) & set(words) else value


def _date(dataset: Dataset, keyword: str) -> date | None:
    try:
        # Files from before DICOM 3.0 write 1993.08.22.
        return date.fromisoformat(header.text(dataset, keyword).replace(".", ""))
    except ValueError:
        return None


def _age_band(dataset: Dataset) -> str:
    born, seen = _date(dataset, "PatientBirthDate"), _date(dataset, "StudyDate")
    stated = header.term(dataset, "PatientAge")
    if age := re.fullmatch(r"([0-9]{1,3}) ?([DWMY])", stated):
        years = int(age[1]) // _UNITS_PER_YEAR[age[2]]
    elif born and seen and born <= seen:
        years = seen.year - born.year - ((seen.month, seen.day) < (born.month, born.day))
    elif re.fullmatch(r"[0-9]{1,3}", stated) and 0 < int(stated) <= 120:
        years = int(stated)  # Some exports drop the unit. Their 0 and 999 mean "not known".
    else:
        return ""
    return age_band(years)
