"""Takes labels from folder names, where those are classes and not patients."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import groupby
from operator import itemgetter

from features.codes import parse_code
from retrieval.archive.label_files import SPLITS
from retrieval.core.disk import DiskDict, DiskList, by_key
from retrieval.ingest.sources.kinds import INNER_ARCHIVE, wrapping_folders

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
    r"|effusion|pleural|pneumothorax|covid|tuberculosis|viral|bacterial|benign|malignant|healthy"
    r"|opacity|ct|mri"
)
# A DICOM name, a date, a record number or a UID, "P01", or a folder that says what it is.
IDENTIFYING = re.compile(
    r"\^|\d{4}|^(patient|pat|pt|id|sub|subject|case|study|series|st|se|p)(?![a-z])[-_ ]?\d"
    r"|^(patient|subject|case|study|series)(?![a-z])|^[a-z][-_ ]?\d{2,}$",
    re.IGNORECASE,
)
# Numbered patients are many, and each has few images.
MOST_SMALL_CLASSES, FILES_PER_LARGE_CLASS = 20, 30


@dataclass
class _Depth:
    """How many different folder names one depth has, in all and of each kind."""

    names: int = 0
    #: Those with enough files for a large class.
    large: int = 0
    #: Those that cannot be a person's or a record's.
    plain: int = 0
    known: int = 0
    anatomy: int = 0

    def add(self, name: str, files: int) -> None:
        self.names += 1
        self.large += files >= FILES_PER_LARGE_CLASS
        self.plain += not _is_personal(name)
        self.known += is_class_name(name) and not _is_personal(name)
        self.anatomy += _is_anatomy(name)

    def half(self, count: int) -> bool:
        return 2 * count >= self.names


def folder_labels(paths: Iterable[str], trusted: bool, by_patient: bool = False) -> DiskDict[str]:
    """The label of each folder that has one, such as "chest/pa".

    ``trusted`` takes every folder for a class. ``by_patient`` says that the source is of a kind
    that is usually filed so. ``paths`` is read twice.
    """
    wrapper = len(wrapping_folders(paths))
    folders = DiskList(
        (folder, _names(folder.split("/")[wrapper:]), sum(1 for _ in run))
        for folder, run in groupby(path.rpartition("/")[0] for path in paths)
    )
    depths = _depths((names, files) for _, names, files in folders)
    classes = list(_hold_classes(depths, by_patient))
    labels = DiskDict[str]()
    for folder, names, _ in folders:
        kept = (n for at, n in enumerate(names) if trusted or (classes[at] and not _is_personal(n)))
        if label := "/".join(kept):
            labels[folder] = _code_in(label) or label
    return labels


def _depths(folders: Iterable[tuple[list[str], int]]) -> list[_Depth]:
    """From each folder's names and its number of files."""
    depths: dict[int, _Depth] = defaultdict(_Depth)
    uses = ((name, (at, files)) for names, files in folders for at, name in enumerate(names))
    for name, same in groupby(by_key(uses), itemgetter(0)):
        sizes = Counter[int]()
        for _, (at, files) in same:
            sizes[at] += files
        for at, files in sizes.items():
            depths[at].add(name, files)
    return [depths[at] for at in range(len(depths))]


def _names(parts: list[str]) -> list[str]:
    """An inner archive is a container too, unless it is named like "chest.zip"."""
    names = []
    for part in map(str.strip, parts):
        name = INNER_ARCHIVE.sub("", f"{part}/")[:-1]
        sorts = name.lower() in SPLITS or CONTAINERS.fullmatch(name)
        if name.strip(".") and not sorts and (name == part or is_class_name(name)):
            names.append(name)
    return list(dict.fromkeys(names))


def _hold_classes(depths: list[_Depth], by_patient: bool) -> Iterator[bool]:
    """Each depth is judged by itself, so chest/Doe^Jane and Doe^Jane/chest both give "chest".

    Bare numbers and letters may be grades or patients. They count as classes unless other words
    name the anatomy, they lie below patients, or they are many with few images each.
    """
    doubted = by_patient or any(depth.half(depth.anatomy) for depth in depths)
    for depth in depths:
        few = depth.names <= MOST_SMALL_CLASSES and not doubted
        likely = (few or depth.half(depth.large)) and 2 * depth.plain > depth.names
        classes = depth.half(depth.known) or likely
        doubted |= not classes
        yield classes


def is_class_name(name: str) -> bool:
    """A code, or mostly words that describe radiographs."""
    unknown, words = (sum(len(w) > 1 for w in found(name)) for found in (_unknown_words, _words))
    mostly_known = 2 * unknown < words and not IDENTIFYING.search(name)
    return bool(parse_code(name)) or mostly_known


def _is_personal(name: str) -> bool:
    """Any unknown word could be a surname, and two unknown letters could be initials."""
    unknown = "".join(_unknown_words(name))
    strange = len(unknown) > 1 and not QUALIFIERS.fullmatch(unknown)  # "P.A." is a view.
    return not parse_code(name) and (strange or bool(IDENTIFYING.search(name)))


def _is_anatomy(name: str) -> bool:
    return bool(parse_code(name)) or any(map(ANATOMY.fullmatch, _words(name)))


def _unknown_words(name: str) -> list[str]:
    return [w for w in _words(name) if not (ANATOMY.fullmatch(w) or QUALIFIERS.fullmatch(w))]


def _words(name: str) -> list[str]:
    """Also those of "JaneDoe"."""
    return re.findall(r"[^\W\d_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).casefold())


def _code_in(label: str) -> str | None:
    """A code says it all, whichever folders it is filed under."""
    return next(filter(None, map(parse_code, label.split("/"))), None)
