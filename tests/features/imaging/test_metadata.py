import logging
import traceback

import pytest

from features.imaging import PROJECTION_MODALITIES, UnreadableImage, read_radiograph, real_id
from tests.features.imaging.files import dicom, item, malformed


def metadata(**attributes):
    return read_radiograph(dicom(Modality="", **attributes)).metadata


def test_only_the_safe_list_is_kept():
    radiograph = read_radiograph(
        dicom(
            PatientName="Quillfeather^Zed",
            PatientID="P-4711",
            IssuerOfPatientID="North",
            StudyInstanceUID="1.2.840.99",
            PatientBirthDate="19700615",
            PatientSex="F",
            StudyDate="20200614",
            BodyPartExamined="CHEST",
            ViewPosition="PA",
            ImageLaterality="L",
            ImagerPixelSpacing=[0.143, 0.143],
            BurnedInAnnotation="YES",
        )
    )
    assert radiograph.metadata == {
        "modality": "CR",
        "body_part": "CHEST",
        "view": "PA",
        "laterality": "L",
        "pixel_spacing": "0.143",
        "study_date": "2020-06-14",
        "sex": "F",
        "age_band": "40-49",
    }
    assert (radiograph.patient, radiograph.study) == ("North|P-4711", "North|1.2.840.99")
    assert radiograph.burned_in
    assert "4711" not in repr(radiograph)


@pytest.mark.parametrize(
    ("age", "band"),
    [("018M", "0-9"), ("200D", "0-9"), ("089Y", "80-89"), ("090Y", "90+"), ("104Y", "90+")],
)
def test_ages_are_banded(age, band):
    assert metadata(PatientAge=age) == {"age_band": band}


@pytest.mark.parametrize("typed", ["QUILLFEATHER", "Jane Roe", "ROE^JANE", "ZEDQUILLFEATHER"])
def test_a_name_typed_into_a_safe_field_does_not_pass(typed):
    fields = ("BodyPartExamined", "ViewPosition", "Laterality", "PatientSex", "PatientAge")
    attributes = dict.fromkeys((*fields, "StudyDate"), typed)
    assert metadata(PatientName="Quillfeather^Zed", **attributes) == {}


@pytest.mark.parametrize("part", ["Chest", "L-SPINE", "UP_EXM", "C SPINE"])
def test_vendors_body_parts_pass(part):
    assert metadata(BodyPartExamined=part, PatientName="C^Est") == {"body_part": part.upper()}


@pytest.mark.parametrize(
    "text", ["", " ", "0", "000-00", "Unknown", "ANONYMOUS", "none", "N/A", "\\N", "?"]
)
def test_a_placeholder_is_no_id(text):
    assert real_id(text) == ""
    assert read_radiograph(dicom(PatientID=text, IssuerOfPatientID="North")).patient == ""


@pytest.mark.parametrize("text", ["007", "10", "anon-17", "患者"])
def test_a_real_id_is_kept(text):
    assert real_id(f" {text} ") == text


@pytest.mark.parametrize(
    "keyword",
    [
        "Modality",
        "PhotometricInterpretation",
        "SpecificCharacterSet",
        "Rows",
        "NumberOfFrames",
        "WindowCenter",
        "StudyInstanceUID",
        "SOPClassUID",
        "PatientID",
    ],
)
def test_header_text_reaches_no_error_warning_or_log(keyword, caplog, recwarn, capfd):
    caplog.set_level(logging.DEBUG)
    vr = {"NumberOfFrames": "IS", "WindowCenter": "DS", "StudyInstanceUID": "UI", "PatientID": "LO"}
    data = malformed(**{keyword: (vr.get(keyword, "CS"), b"QUILLFEATHER" * 7)})
    caplog.clear()
    try:
        said = repr(read_radiograph(data, modalities=PROJECTION_MODALITIES))
    except UnreadableImage as error:
        said = "".join(traceback.format_exception(error))
    assert "QUILL" not in said + caplog.text + str(capfd.readouterr())
    assert not recwarn


@pytest.mark.parametrize(
    ("age", "band"), [("62", "60-69"), ("062y", "60-69"), ("0", None), ("412", None)]
)
def test_an_age_without_a_unit_is_in_years(age, band):
    assert read_radiograph(dicom(PatientAge=age)).metadata.get("age_band") == band


@pytest.mark.parametrize(
    ("sequence", "code", "found"),
    [
        ("ViewCodeSequence", ("399368009", "SCT", ""), {"view": "MLO"}),
        ("ViewCodeSequence", ("R-10242", "SNM3", "kraniokaudal"), {"view": "CC"}),
        ("ViewCodeSequence", ("7", "99LOCAL", "Postero-anterior"), {"view": "PA"}),
        ("AnatomicRegionSequence", ("T-04000", "SRT", "Mamma"), {"body_part": "BREAST"}),
        ("AnatomicRegionSequence", ("122494005", "SCT", ""), {"body_part": "CSPINE"}),
        ("AnatomicRegionSequence", ("7", "99LOCAL", "Jane Doe"), {}),
    ],
)
def test_view_and_anatomy_may_be_codes(sequence, code, found):
    coded = item(CodeValue=code[0], CodingSchemeDesignator=code[1], CodeMeaning=code[2])
    assert read_radiograph(dicom(**{sequence: [coded]})).metadata == {"modality": "CR"} | found


def test_an_instance_is_known_without_its_study():
    assert read_radiograph(dicom()).instances == ("|1.2.3",)
