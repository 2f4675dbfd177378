"""What paths say: classes, splits and patients in their folders, and which files are masks."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

from features.codes import parse_code
from retrieval.archive.label_files import SPLITS
from retrieval.core.tables import Table, TableError
from retrieval.ingest.sources.kinds import INNER_ARCHIVE, wrapping_folders
from retrieval.ingest.tables.roles import SIMPLE, Role, Sheet
from retrieval.ingest.tables.vocabulary import is_anatomy, is_class_name, may_be_personal, words

# Folders that sort files without saying what they show.
CONTAINERS = re.compile(
    r"(images?|imgs?|pictures|bilder|scans|files|data|dataset|export|png|jpe?g|tiff?|dicom|raw"
    r"|originals?|new|old|unlabell?ed|unsorted|part|batch|fold|dis[ck])[-_ ]?\d*",
    re.IGNORECASE,
)
MASK_FOLDER = re.compile(r"(?!.*\b(and|with|no|without)\b).*\b(masks?|(mask|cropped) images)")
MASK_FILE = re.compile(r"[-_. ](mask|seg)([-_]?\d)?\.\w+$", re.IGNORECASE)
NUMBERED = {
    Role.PATIENT: re.compile(r"(patient|pat|subject|sub)[-_ ]?\d+", re.IGNORECASE),
    Role.STUDY: re.compile(r"study[-_ ]?\d+(_\w+)?", re.IGNORECASE),
}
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
        self.plain += not may_be_personal(name)
        self.known += is_class_name(name) and not may_be_personal(name)
        self.anatomy += is_anatomy(name)

    def half(self, count: int) -> bool:
        return 2 * count >= self.names


def folder_labels(
    paths: Sequence[str], trusted: bool, by_patient: bool = False, known_only: bool = False
) -> dict[str, str]:
    """The label of each folder that has one, such as "chest/pa".

    ``trusted`` takes every folder for a class. ``by_patient`` says that the source is of a kind
    that is usually filed so. With ``known_only``, bare numbers and letters never count.
    """
    wrapper = len(wrapping_folders(paths))
    sizes = Counter(path.rpartition("/")[0] for path in paths)
    folders = [(folder, _names(folder.split("/")[wrapper:]), n) for folder, n in sizes.items()]
    depths = _depths((names, files) for _, names, files in folders)
    classes = list(_hold_classes(depths, by_patient))
    if known_only:
        classes = [depth.half(depth.known) for depth in depths]
    labels = {}
    for folder, names, _ in folders:
        kept = (
            n for at, n in enumerate(names) if trusted or (classes[at] and not may_be_personal(n))
        )
        if label := "/".join(kept):
            labels[folder] = _code_in(label) or label
    return labels


def _depths(folders: Iterable[tuple[list[str], int]]) -> list[_Depth]:
    """From each folder's names and its number of files."""
    depths: dict[int, _Depth] = defaultdict(_Depth)
    sizes = Counter[tuple[int, str]]()
    for names, files in folders:
        sizes.update(dict.fromkeys(enumerate(names), files))
    for (at, name), files in sizes.items():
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


def _code_in(label: str) -> str | None:
    """A code says it all, whichever folders it is filed under."""
    return next(filter(None, map(parse_code, label.split("/"))), None)


def masks_among(paths: Sequence[str]) -> set[str]:
    """The files that their folder or their name calls a mask or a crop, unless all are."""
    wrapper = len(wrapping_folders(paths))
    of_masks = {
        folder
        for folder in {path.rpartition("/")[0] for path in paths}
        if any(MASK_FOLDER.fullmatch(" ".join(words(part))) for part in folder.split("/")[wrapper:])
    }
    masks = {p for p in paths if p.rpartition("/")[0] in of_masks or MASK_FILE.search(p)}
    return masks if len(masks) < len(paths) else set()


def folder_splits(paths: Sequence[str]) -> dict[str, str]:
    """The split of each folder that lies in one named "train", "valid" or the like."""
    wrapper, splits = len(wrapping_folders(paths)), {}
    for folder in {path.rpartition("/")[0] for path in paths}:
        named = {SPLITS.get(part.lower(), "") for part in folder.split("/")[wrapper:]} - {""}
        if len(named) == 1:
            splits[folder] = named.pop()
    return splits


def suggested_pattern(paths: Sequence[str]) -> str:
    """For folders that say what they are, as in patient00001/study1/view1.jpg."""
    folders = [folder.split("/") for folder in {path.rpartition("/")[0] for path in paths}]
    parts = ["*"]
    for names in zip(*map(reversed, folders), strict=False):
        roles = (role for role, form in NUMBERED.items() if all(map(form.fullmatch, names)))
        parts.insert(0, next((f"{{{role}}}" for role in roles), "*"))
    return "/".join(parts[parts.index("{patient}") :]) if "{patient}" in parts else ""


def path_sheet(paths: Sequence[str], pattern: str) -> Sheet:
    """The paths that end like the pattern, as a table with a column for each role in it."""
    pieces = re.split(r"\{([^{}]*)\}", pattern.replace("\\", "/").strip("/"))
    if unknown := [name for name in pieces[1::2] if name not in SIMPLE]:
        raise TableError(f"A path has no role {{{unknown[0]}}}. It may have: {', '.join(SIMPLE)}.")
    roles = list(map(Role, pieces[1::2]))
    if any(sum(map(part.count, "*{")) > 5 for part in pattern.split("/")):
        raise TableError("A folder or a name in the pattern may have up to five roles and stars.")
    texts = ("[^/]*?".join(map(re.escape, text.split("*"))) for text in pieces[::2])
    form = re.compile(rf"(?:^|/){'([^/]+?)'.join(texts)}(?:\.[A-Za-z]\w{{0,4}})?$", re.IGNORECASE)
    fitting = {path: found.groups() for path in paths if (found := form.search(path))}
    if not fitting:
        raise TableError(f"No path ends like {pattern}. One of them is {paths[0]}.")
    columns = [list(column) for column in zip(*fitting.values(), strict=True)]
    sheet = Sheet("The paths", Table(list(map(str, roles)), columns, range(1, len(fitting) + 1)))
    sheet.files = {row: [path] for row, path in enumerate(fitting)}
    for column, role in zip(sheet.columns, roles, strict=True):
        column.role, column.chosen = role, True
    return sheet
