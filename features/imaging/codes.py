"""View and anatomy from code sequences, in the terms of ViewPosition and BodyPartExamined."""

import re

from pydicom import Dataset

from features.imaging import header

# The context groups of PS3.16: views in radiography and mammography, and anatomy.
_VIEW_GROUPS, _ANATOMY_GROUPS = ("cid4010", "cid4014"), ("cid4009",)
_VIEWS = {
    "antero-posterior": "AP",
    "postero-anterior": "PA",
    "frontal": "FRONTAL",
    "left lateral": "LL",
    "right lateral": "RL",
    "lateral": "LATERAL",
    "left anterior oblique": "LAO",
    "right anterior oblique": "RAO",
    "left posterior oblique": "LPO",
    "right posterior oblique": "RPO",
    "axial": "AXIAL",
    "tangential": "TANGENTIAL",
    "cranio-caudal": "CC",
    "caudo-cranial": "FB",
    "medial-lateral": "ML",
    "lateral-medial": "LM",
    "latero-medial": "LM",
    "medio-lateral oblique": "MLO",
    "latero-medial oblique": "LMO",
    "superolateral to inferomedial oblique": "SIO",
    "inferomedial to superolateral oblique": "ISO",
    "cranio-caudal exaggerated laterally": "XCCL",
    "cranio-caudal exaggerated medially": "XCCM",
}
# PS3.16 annex L. Most other terms are the meaning in capitals, without its blanks.
_BODY_PARTS = {
    "acromioclavicular joint": "ACJOINT",
    "ankle joint": "ANKLE",
    "cervical spine": "CSPINE",
    "cervico-thoracic spine": "CTSPINE",
    "elbow joint": "ELBOW",
    "entire body": "WHOLEBODY",
    "hip joint": "HIP",
    "jaw region": "JAW",
    "lower leg": "LEG",
    "lumbar spine": "LSPINE",
    "lumbo-sacral spine": "LSSPINE",
    "orbital structure": "ORBIT",
    "sacroiliac joint": "SIJOINT",
    "sternoclavicular joint": "SCJOINT",
    "temporomandibular joint": "TMJ",
    "thoracic spine": "TSPINE",
    "thoraco-lumbar spine": "TLSPINE",
    "wrist joint": "WRIST",
}


def view(dataset: Dataset) -> str:
    meaning = _meaning(dataset, "ViewCodeSequence", _VIEW_GROUPS)
    return _VIEWS.get(meaning, "OBLIQUE" if "oblique" in meaning else "")


def body_part(dataset: Dataset) -> str:
    meaning = _meaning(dataset, "AnatomicRegionSequence", _ANATOMY_GROUPS)
    return _BODY_PARTS.get(meaning) or re.sub(r"\band\b|\W", "", meaning).upper()


def _meaning(dataset: Dataset, keyword: str, groups: tuple[str, ...]) -> str:
    """The standard's own words for the code, so that no free text of the file gets through."""
    for item in header.items(dataset, keyword):
        from pydicom.sr import Code, codes  # These tables are large, and seldom needed.

        known = [code for group in groups for code in getattr(codes, group).concepts.values()]
        scheme = header.term(item, "CodingSchemeDesignator")
        # A Code equals its SNOMED-RT twin, which older files call SNM3 or 99SDM.
        scheme = "SRT" if scheme in ("SNM3", "99SDM") else scheme
        stated = Code(header.text(item, "CodeValue"), scheme, header.text(item, "CodeMeaning"))
        matches = [code for code in known if code == stated]
        matches += [code for code in known if code.meaning.lower() == stated.meaning.lower()]
        if matches:
            return matches[0].meaning.lower()
    return ""
