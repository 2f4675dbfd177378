"""The words that describe radiographs. Any other word could be somebody's name."""

import re
from functools import lru_cache

from features.codes import parse_code

ANATOMY = re.compile(
    r"(abdom|ankle|arm|bauch|bein|becken|breast|brust|calcane|cervical|chest|clavic|cocc|crani"
    r"|dental|elbow|extremit|facial|feet|femur|fibula|finger|foot|forearm|fuss|hand|head|heel|hip"
    r"|humer|hüfte|jaw|knee|knie|kopf|leg|limb|lumbar|lung|mamm|mandib|neck|patella|pelvi|radius"
    r"|rib|sacr|scapula|schädel|schulter|shoulder|sinus|skull|spin|stern|thigh|thora|thoracic"
    r"|thumb|tibia|toe|ulna|wrist|wirbelsäule|ellenbogen|handgelenk|sprunggelenk)"
    r"(s|es|e|a|al|ae|en|um|us|x|y|ies|ic|le|les|ium|ography|ogram|yx)?|cxr|hws|bws|lws"
)
FINDINGS = re.compile(
    r"(abnormal(it(y|ie))?|aneurysm|atelectas[ie]|benign|bronchiectas[ie]|calcification|cancer|cast"
    r"|catheter|cavit(y|ie|ation)|consolidation|copd|covid|cyst|deformity|degenerative|device"
    r"|disease|dislocat(ed|ion)|dysplasia|o?edema|effusion|emphysema|enlarge(d|ment)|erguss"
    r"|fractured?|fraktur|hardware|hernia|hyperinflation|ild|implant|infection|infiltrat(e|ion)?"
    r"|lesion|luxation|malignan(t|cy)|mass(es)?|metal|metastas[ie]|nodule|opacit(y|ie)|osteopenia"
    r"|osteophyte|pacemaker|pleural|pneumo(nia|nie|thorax|peritoneum|mediastinum)|prosthes[ie]"
    r"|subluxation|tb|thickening|tumou?r|arthrose|\w{3,}(megaly|pathy)"
    r"|(osteo)?(arthr|myel|bronch|bronchiol|pneumon|spondyl|sinus|fibr|tubercul|scoli|por|kyph"
    r"|sten|scler|necr|sarcoid|silic|asbest)(itis|osis)"
    r"|(carcin|granul|sarc|ha?emat|lymph)oma)s?"
)
QUALIFIERS = re.compile(
    r"ap|pa|ll|rl|cc|mlo|lat|lateral|frontal|oblique|axial|coronal|sagittal|left|right|upper|lower"
    r"|links|rechts|seitlich|supine|erect|portable|view|xray|ray|xr|normal|others?|misc|class"
    r"|category|label|type|group|grade|klasse|no[nt]?|and|positive|negative|findings?|viral"
    r"|bacterial|healthy|ct|mri|mild|moderate|severe|advanced|acute|chronic|distal|proximal|of|with"
    r"|without|callback|pulmonary|aortic|support|cardiomediastinum|visible|bilateral|bone|joint"
    r"|masks?"
)
#: Says that an image was read, and that nothing was found.
NO_FINDING = re.compile(
    r"no[ _]?(findings?|abnormalit(y|ies))|normal|none|healthy|negative|unremarkable|nad"
    r"|o\. ?b\.|ohne befund|unauffällig|non[ _-]?fractured"
)
#: Denies the finding that it names.
DENIAL = re.compile(r"(?:non?|not|without|negative for)[ _-](.+)|(.+)[ _-](?:excluded|absent)")
# A DICOM name, a date, a record number or a UID, "P01", or a folder that says what it is.
IDENTIFYING = re.compile(
    r"\^|\d{4}|^(patient|pat|pt|id|sub|subject|case|study|series|st|se|p)(?![a-z])[-_ ]?\d"
    r"|^(patient|subject|case|study|series)(?![a-z])|^[a-z][-_ ]?\d{2,}$",
    re.IGNORECASE,
)


def words(text: str) -> list[str]:
    """Also those of "JaneDoe"."""
    return re.findall(r"[^\W\d_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", text).casefold())


@lru_cache(4096)
def _is_known(word: str) -> bool:
    return any(known.fullmatch(word) for known in (ANATOMY, QUALIFIERS, FINDINGS))


def unknown_words(text: str) -> list[str]:
    return [word for word in words(text) if not _is_known(word)]


def is_class_name(text: str) -> bool:
    """A code, or mostly words that describe radiographs."""
    unknown, total = (sum(len(w) > 1 for w in found(text)) for found in (unknown_words, words))
    return bool(parse_code(text)) or (2 * unknown < total and not IDENTIFYING.search(text))


def may_be_personal(text: str) -> bool:
    """Any unknown word could be a surname, and two unknown letters could be initials."""
    unknown = "".join(unknown_words(text))
    strange = len(unknown) > 1 and not QUALIFIERS.fullmatch(unknown)  # "P.A." is a view.
    return not parse_code(text) and (strange or bool(IDENTIFYING.search(text)))


def looks_like_a_name(text: str) -> bool:
    """As in "Doe^Jane", "Jane Doe", "Doe, J." or "seen by Dr Doe"."""
    if "^" in text or {"mr", "mrs", "ms", "dr", "prof", "herr", "frau"} & set(words(text)):
        return True
    return len([word for word in unknown_words(text) if word.title() in text]) > 1


def is_name_in_capitals(text: str) -> bool:
    """As in "JANE DOE". Abbreviations look the same, so this needs other grounds for doubt."""
    return text.isupper() and len([word for word in unknown_words(text) if len(word) > 1]) > 1


def is_anatomy(text: str) -> bool:
    return bool(parse_code(text)) or any(map(ANATOMY.fullmatch, words(text)))


def is_finding(text: str) -> bool:
    """Also true of the ways to say that there is none."""
    return bool(NO_FINDING.fullmatch(text.lower())) or any(map(FINDINGS.fullmatch, words(text)))
