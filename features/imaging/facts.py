"""The facts about a radiograph, in one spelling for headers, tables, paths and labels."""

import re
from collections.abc import Iterable, Mapping

#: The keys of an image's metadata that a table may state as well as a header.
FACTS = ("view", "laterality", "sex", "age_band", "study_date", "study_time")
VIEWS = {
    *("AP", "PA", "LL", "RL", "RLD", "LLD", "RLO", "LLO", "LAO", "RAO", "LPO", "RPO"),
    *("LAT", "LATERAL", "OBL", "OBLIQUE", "AXIAL", "FRONTAL", "TANGENTIAL", "SWIMMERS"),
    *("CC", "MLO", "ML", "LM", "LMO", "FB", "SIO", "ISO", "XCC", "XCCL", "XCCM"),
}
#: The views that a broader one includes.
NARROWER_VIEWS = {
    "FRONTAL": {"AP", "PA"},
    "LATERAL": {"LAT", "LL", "RL", "ML", "LM"},
    "OBLIQUE": {"OBL", "RLO", "LLO", "LAO", "RAO", "LPO", "RPO", "MLO", "LMO"},
}
_VIEWS_IN_WORDS = {
    "anteroposterior": "AP",
    "anteriorposterior": "AP",
    "posteroanterior": "PA",
    "posterioranterior": "PA",
    "leftlateral": "LL",
    "rightlateral": "RL",
    "craniocaudal": "CC",
    "mediolateral": "ML",
    "mediolateraloblique": "MLO",
    "seitlich": "LATERAL",
    "schräg": "OBLIQUE",
}
_POSTURES = {"supine", "erect", "upright", "standing", "horizontal", "portable", "semi", "view"}


def view_named(text: str) -> str:
    """The view that the whole text names, such as "AP" for "a.p. supine", or ""."""
    words = re.findall(r"[^\W_]+", text.casefold())
    name = "".join(word for word in words if word not in _POSTURES)
    return _VIEWS_IN_WORDS.get(name) or (name.upper() if name.upper() in VIEWS else "")


def view_in_label(label: str) -> str:
    """The view that a text label ends or starts with: "chest/pa", "Chest P.A." or "AP pelvis"."""
    words = re.split(r"[\s/,_]+", label.strip())
    parts = (words[-3:], words[-2:], words[-1:], words[:1])
    view = next(filter(None, (view_named(" ".join(part)) for part in parts)), "")
    # "Frontal sinus" and "lateral malleolus" are anatomy.
    return view if view in ("AP", "PA") or not view_named(words[0]) or len(words) == 1 else ""


def narrowest_view(views: Iterable[str]) -> str:
    """The one view that all of these describe, or "" if they disagree."""
    left = set(views) - {""}
    left -= {broad for broad, narrow in NARROWER_VIEWS.items() if left & narrow}
    return left.pop() if len(left) == 1 else ""


def age_band(years: float) -> str:
    decade = int(years // 10 * 10)
    # So few people are older that a narrower band could identify them.
    return "90+" if decade >= 90 else f"{decade}-{decade + 9}"


def time_of_day(text: str) -> str:
    """As "09:30:00", from DICOM's "093000.5" or from "9:30 am". Blank for other text."""
    found = re.fullmatch(
        r"(\d\d?):(\d\d)(?::(\d\d))?(?:[.,]\d*)? ?([ap]m)?|(\d\d)(\d\d)?(\d\d)?(?:[.,]\d*)?",
        text.strip().lower(),
    )
    if not found:
        return ""
    parts = found.groups()[:3] if found[1] else found.groups()[4:]
    hour, minute, second = (int(part or 0) for part in parts)
    if found[4]:
        hour = hour % 12 + (12 if found[4] == "pm" else 0)
    return f"{hour:02}:{minute:02}:{second:02}" if hour < 24 and max(minute, second) < 60 else ""


def facts_in(metadata: Mapping[str, str]) -> dict[str, str]:
    return {key: metadata[key] for key in FACTS if key in metadata}
