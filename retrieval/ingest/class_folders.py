"""Takes labels from folder names, where those are classes and not patients."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence

from features.codes import parse_code
from retrieval.archive.label_files import SPLITS

from .kinds import INNER_ARCHIVE
from .matching import wrapping_folders

# Folders that sort files without saying what they show.
CONTAINERS = re.compile(
    r"(images?|imgs?|pictures|bilder|scans|files|data|dataset|export|png|jpe?g|tiff?|dicom|raw"
    r"|originals?|new|old|unlabell?ed|unsorted|part|batch|fold|dis[ck])[-_ ]?\d*",
    re.IGNORECASE,
)
ANATOMY = re.compile(
    r"(abdom|ankle|arm|bauch|bein|becken|breast|brust|calcane|cervical|chest|clavic|cocc|crani"
    r"|dental|elbow|extremit|facial|feet|femur|fibula|finger|foot|forearm|fuss|hand|head|heel|hip"
    r"|humer|hüfte|jaw|knee|knie|kopf|leg|limb|lumbar|lung|mamm|mandib|neck|patella|pelvi|radius"
    r"|rib|sacr|scapula|schädel|schulter|shoulder|sinus|skull|spin|stern|thigh|thora|thoracic"
    r"|thumb|tibia|toe|ulna|wrist|wirbelsäule)(s|es|e|a|al|ae|en|um|us|x|y|ies|ic|le|les|ium"
    r"|ography|ogram|yx)?|cxr|hws|bws|lws"
)
QUALIFIERS = re.compile(
    r"ap|pa|ll|rl|cc|mlo|lat|lateral|frontal|oblique|axial|coronal|sagittal|left|right|upper|lower"
    r"|links|rechts|seitlich|supine|erect|portable|view|xray|ray|(ab)?normal|others?|misc|class|category"
    r"|label|type|group|grade|klasse|no[nt]?|and|positive|negative|finding|fractured?|pneumonia"
    r"|effusion"
)
# A DICOM name, a date, a record number or a UID, "P01", or a folder that says what it is.
IDENTIFYING = re.compile(
    r"\^|\d{4}|^(patient|pat|pt|id|sub|subject|case|study|series|st|se|p)(?![a-z])[-_ ]?\d"
    r"|^(patient|subject|case|study|series)(?![a-z])|^[a-z][-_ ]?\d{2,}$",
    re.IGNORECASE,
)
# Patients are many, and each has few images.
MOST_SMALL_CLASSES, FILES_PER_LARGE_CLASS = 20, 30


def folder_labels(paths: Sequence[str], trusted: bool, by_patient: bool = False) -> dict[str, str]:
    """The label of each folder that has one, such as "chest/pa".

    ``trusted`` takes every folder for a class. ``by_patient`` says that the source is of a kind
    that is usually filed so.
    """
    wrapper = len(wrapping_folders(paths))
    sizes = Counter(path.rpartition("/")[0] for path in paths)
    names = {folder: _names(folder.split("/")[wrapper:]) for folder in sizes}
    depths: dict[int, Counter[str]] = {}
    for folder, parts in names.items():
        for depth, name in enumerate(parts):
            depths.setdefault(depth, Counter())[name] += sizes[folder]
    found = list(depths.values())
    classes = [set(depth) for depth in found] if trusted else list(_classes(found, by_patient))
    labels = {
        folder: "/".join(name for depth, name in enumerate(parts) if name in classes[depth])
        for folder, parts in names.items()
    }
    return {folder: _code_in(label) or label for folder, label in labels.items() if label}


def _names(parts: list[str]) -> list[str]:
    """An inner archive is a container too, unless it is named like "chest.zip"."""
    names = []
    for part in map(str.strip, parts):
        name = INNER_ARCHIVE.sub("", f"{part}/")[:-1]
        sorts = name.lower() in SPLITS or CONTAINERS.fullmatch(name)
        if name.strip(".") and not sorts and (name == part or is_class_name(name)):
            names.append(name)
    return list(dict.fromkeys(names))


def _classes(depths: list[Counter[str]], by_patient: bool) -> Iterator[set[str]]:
    """Each depth is judged by itself, so chest/Doe^Jane and Doe^Jane/chest both give "chest".

    An unknown word may be a class or a surname. It gets the benefit of the doubt unless other
    words name the anatomy, as in "Doe_chest", or it lies below patients.
    """
    doubted = by_patient or any(_half(filter(_is_anatomy, sizes), sizes) for sizes in depths)
    for sizes in depths:
        plain = {name for name in sizes if not _is_personal(name)}
        few = len(sizes) <= MOST_SMALL_CLASSES and not doubted
        large = sizes.total() >= FILES_PER_LARGE_CLASS * len(sizes)
        known = _half(filter(is_class_name, sizes), sizes)
        if known or ((few or large) and 2 * len(plain) > len(sizes)):
            yield plain
        else:
            doubted = True
            yield set()


def is_class_name(name: str) -> bool:
    """A code, or mostly words that describe radiographs."""
    unknown, words = (sum(len(w) > 1 for w in found(name)) for found in (_unknown_words, _words))
    mostly_known = 2 * unknown < words
    return bool(parse_code(name)) or (mostly_known and not _is_personal(name))


def _is_personal(name: str) -> bool:
    """A full name has two unknown words, of which one may be an initial."""
    unknown = _unknown_words(name)
    full_name = len(unknown) > 1 and any(len(word) > 1 for word in unknown)
    return not parse_code(name) and (full_name or bool(IDENTIFYING.search(name)))


def _is_anatomy(name: str) -> bool:
    return bool(parse_code(name)) or any(map(ANATOMY.fullmatch, _words(name)))


def _half(some: Iterable[str], names: Counter[str]) -> bool:
    return 2 * len(list(some)) >= len(names)


def _unknown_words(name: str) -> list[str]:
    return [w for w in _words(name) if not (ANATOMY.fullmatch(w) or QUALIFIERS.fullmatch(w))]


def _words(name: str) -> list[str]:
    """Also those of "JaneDoe"."""
    return re.findall(r"[^\W\d_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).casefold())


def _code_in(label: str) -> str | None:
    """A code says it all, whichever folders it is filed under."""
    return next(filter(None, map(parse_code, label.split("/"))), None)
