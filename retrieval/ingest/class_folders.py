"""Takes labels from folder names, where those are classes and not patients."""

import re
from collections import Counter
from collections.abc import Sequence

from features.codes import parse_code
from retrieval.archive.label_files import SPLITS

from .matching import wrapping_folders

# Folders that sort files without saying what they show.
CONTAINERS = re.compile(
    r"(images?|imgs?|pictures|files|data|dataset|export|png|jpe?g|tiff?|dicom|unlabell?ed|unsorted"
    r"|part|batch|dis[ck])[-_ ]?\d*",
    re.IGNORECASE,
)
CLASS_WORDS = re.compile(
    r"(abdom|ankle|arm|bein|becken|breast|calcane|cervical|chest|clavic|cocc|crani|dental|elbow"
    r"|extremit|facial|feet|femur|fibula|finger|foot|forearm|fuß|hand|head|heel|hip|humer|hüfte|jaw"
    r"|knee|knie|leg|limb|lumbar|lung|mamm|mandib|neck|patella|pelvi|radius|rib|sacr|scapula"
    r"|schädel|schulter|shoulder|sinus|skull|spin|stern|thigh|thora|thumb|tibia|toe|ulna|wrist"
    r"|wirbelsäule)(s|es|e|a|al|ae|en|um|us|x|y|ies|ic|le|les|ium|ography|ogram|yx)?"
    r"|ap|pa|ll|rl|cc|mlo|lat|lateral|frontal|oblique|axial|coronal|sagittal|left|right|upper|lower"
    r"|supine|erect|view|xray|ray|cxr|hws|bws|lws|(ab)?normal|others?|misc|class|category|label"
    r"|positive|negative|fractured?|pneumonia|[a-z]",
)
# A DICOM name, a date, a record number or a UID, or a folder that says what it is.
IDENTIFYING = re.compile(
    r"\^|\d{4}|^(patient|pat|subject|case|study|series)(?![a-z])", re.IGNORECASE
)
# Classes that are named in other words are told from patients by their size.
FILES_PER_UNKNOWN_CLASS = 30


def folder_labels(paths: Sequence[str], trusted: bool) -> dict[str, str]:
    """The label of each folder that has one, such as "chest/pa".

    Each depth is judged by itself, so chest/Doe^Jane and Doe^Jane/chest both give "chest".
    ``trusted`` takes every folder for a class.
    """
    wrapper = len(wrapping_folders(paths))
    sizes = Counter(path.rpartition("/")[0] for path in paths)
    names = {folder: _names(folder.split("/")[wrapper:]) for folder in sizes}
    depths: dict[int, Counter[str]] = {}
    for folder, parts in names.items():
        for depth, name in enumerate(parts):
            depths.setdefault(depth, Counter())[name] += sizes[folder]
    classes = {depth: set(found) if trusted else _classes(found) for depth, found in depths.items()}
    labels = {
        folder: "/".join(name for depth, name in enumerate(parts) if name in classes[depth])
        for folder, parts in names.items()
    }
    return {folder: _code_in(label) or label for folder, label in labels.items() if label}


def _names(parts: list[str]) -> list[str]:
    return [
        part
        for part in map(str.strip, parts)
        if part.strip(".") and part.lower() not in SPLITS and not CONTAINERS.fullmatch(part)
    ]


def _classes(sizes: Counter[str]) -> set[str]:
    known = {name for name in sizes if is_class_name(name)}
    plain = {name for name in sizes.keys() - known if _is_one_plain_word(name)}
    large = sizes.total() >= FILES_PER_UNKNOWN_CLASS * len(sizes)
    if 2 * len(known) > len(sizes):
        return known | plain | set(filter(_mentions_a_class, sizes))
    if large and len(known | plain) == len(sizes):
        return known | plain
    return known if 2 * len(known) == len(sizes) else set()


def is_class_name(name: str) -> bool:
    if parse_code(name):
        return True
    words = _words(name)
    known = [word for word in words if CLASS_WORDS.fullmatch(word)]
    # An initial does not make "J. R. Smith" a class.
    enough = len(known) == len(words) or 2 * sum(len(word) > 1 for word in known) > len(words)
    numbered = re.fullmatch(r"[^\W\d_][-_ ]?\d+", name)  # P01
    return bool(words) and enough and not numbered and not IDENTIFYING.search(name)


def _mentions_a_class(name: str) -> bool:
    known = (len(word) > 1 and CLASS_WORDS.fullmatch(word) for word in _words(name))
    return any(known) and not IDENTIFYING.search(name)


def _words(name: str) -> list[str]:
    return re.findall(r"[^\W\d_]+", name.casefold())


def _is_one_plain_word(name: str) -> bool:
    return bool(re.fullmatch(r"[^\W\d_]+|\d{1,3}", name)) and not IDENTIFYING.search(name)


def _code_in(label: str) -> str | None:
    """A code says it all, whichever folders it is filed under."""
    return next(filter(None, map(parse_code, label.split("/"))), None)
